"""Query logs, and the reports of search terms that analytics tools export."""

import pytest

from searchfit_core.readers.queries import read_query_counts


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.txt", "tent\nkettle\n" + "tent\n" * 1203),
        ("log.csv", 'query,count\ntent,"1,200"\nkettle,\ntent,4\n'),
        ("log.csv", "Search term;Total users;Event count\ntent;7;1.204\nkettle;0;0\n"),
        ("log.jsonl", '{"query": "tent", "frequency": 1204}\n{"query": "kettle", "hits": 30}\n'),
    ],
)
def test_a_log_says_how_often_each_query_was_asked(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert list(read_query_counts(tmp_path / name).items()) == [("tent", 1204), ("kettle", 1)]
