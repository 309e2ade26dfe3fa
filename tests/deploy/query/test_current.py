import json

import pytest

from deploy.query.current import CurrentQuery, read_current_query
from searchfit_core.errors import SearchfitError

BODY = {"query": {"match": {"café": "%SearchText%"}}, "size": 5}
TEXT = json.dumps(BODY, indent=2, ensure_ascii=False)
CONFIGURATION = {"name": "shop", "index": "products", "query": TEXT, "searchPipeline": "own"}
NAMED = CurrentQuery(BODY | {"search_pipeline": "own"}, "products")


def read(tmp_path, content, encoding="utf-8"):
    path = tmp_path / "query.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
    return read_current_query(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_read_as_any_editor_saves_it(tmp_path, encoding):
    assert (
        read(tmp_path, TEXT.replace("\n", "\r\n"), encoding) == read_current_query(BODY) == CurrentQuery(BODY)
    )


@pytest.mark.parametrize(
    "content",
    [
        CONFIGURATION,
        CONFIGURATION | {"query": TEXT.replace("%SearchText%", "{{queryText}}")},
        {"took": 1, "hits": {"hits": [{"_id": "1", "_source": CONFIGURATION}]}},
        f"GET /products/_search?search_pipeline=own\n{TEXT}",
    ],
)
def test_a_configuration_or_a_request_names_its_index_and_pipeline(tmp_path, content):
    assert read(tmp_path, content) == NAMED


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (" " * 1_000_001, "over 1,000,000 bytes"),
        ([BODY], "not a JSON object"),
        (BODY["query"], "no 'query' object"),
        ({"query": {"match": {"a": "%searchtext%"}}}, "has no %SearchText%"),
        ({"query": BODY["query"] | {"term": {"a": 1}}}, "exactly one query type"),
        (BODY | {"size": float("inf")}, "must be numbers"),
        ({"hits": {"hits": [{"_source": CONFIGURATION}] * 2}}, "2 search configurations"),
        ({"query": {"query_string": {"query": "a:(%SearchText%) AND shop:7"}}}, "filter of a bool"),
        ({"query": {"neural": {"searchfit_vectors.knn": {"query_text": "%SearchText%"}}}}, "built around"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_search_body_gets_its_cause(tmp_path, content, words):
    with pytest.raises(SearchfitError, match=words):
        read(tmp_path, content)
