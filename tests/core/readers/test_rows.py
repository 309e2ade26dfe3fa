import csv
import gzip
import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.inputs import read_rows


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")

    def values(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [row.values for row in read_rows(folder / name)]

    return values


def test_rows_are_named_by_the_line_on_which_they_start(tmp_path):
    (tmp_path / "a.csv").write_text('query,passage\n\na,"two\nlines"\nb,c\n')
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n\n{"a": 2}\n')
    assert [row.where for row in read_rows(tmp_path / "a.csv")] == ["a.csv line 3", "a.csv line 5"]
    assert [row.where for row in read_rows(tmp_path / "a.jsonl")] == ["a.jsonl line 1", "a.jsonl line 3"]


def test_a_column_is_found_whatever_its_case_or_spaces():
    [row] = read_rows([{"Is Duplicate": 1, "_id": "a", "id": "b"}])
    assert (row.get("label", "is_duplicate"), row.get("ID"), row.get("_id"), row.get("x")) == (
        1,
        "b",
        "a",
        None,
    )


def test_nested_fields_have_dotted_names():
    record = {"a": {"b": "x"}, "parts": [{"t": "one"}, {"t": "two"}], "v": np.ones(2), "gap": pd.NA}
    [row] = read_rows([record])
    assert row.values == {"a.b": "x", "parts.t": ["one", "two"], "v": [1.0, 1.0], "gap": None}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "Liste\n\nSatz;Note\neins, zwei;4,5\n", [{"Satz": "eins, zwei", "Note": "4,5"}]),
        ("a.csv", "text\none, two\nthree, four\n", [{"text": "one, two"}, {"text": "three, four"}]),
        ("a.csv", "Export\ntext\none\n", [{"text": "one"}]),
        ("a.csv", 'id, text\n1, "one, two"\n', [{"id": "1", "text": "one, two"}]),
        ("a.csv", "id,text\n1\n", [{"id": "1", "text": ""}]),
        ("a.tsv", 'id\ttext\n1\t"Yes," he said\n', [{"id": "1", "text": '"Yes," he said'}]),
        ("a.tsv", "5\tno header, here\n", [{"column 1": "5", "column 2": "no header, here"}]),
        ("a.jsonl", '{"text": "half \\ud83d"}', [{"text": "half \ufffd"}]),
        ("a.jsonl", '{"index": {"page": 3}}', [{"index.page": 3}]),
    ],
)
def test_untidy_files_are_read_as_meant(read, name, content, expected):
    assert read(name, content) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,fine\n2,one, two\n", "a.csv line 3: 3 cells"),
        ("a.csv", 'id,text\n1,fine\n2,"open\n3,next\n', "a.csv line 3: a double quote"),
        ("a.csv", "text,text\na,b\n", "2 columns are named 'text'"),
        ("a.jsonl", '{"a": 1}\n{"a": \n{"a": 3}\n', "a.jsonl line 2: not valid JSON"),
        ("a.jsonl", '{"index": {}}\n{"a": 1}\n{"delete": {"_id": "1"}}\n', "line 3: a bulk 'delete'"),
        ("a.jsonl", '{"index": {}}\n{"index": {}}\n', "line 1: no document follows"),
        ("a.json", '{"hits": {"hits": [{"_id": "1"}]}}', "hit 1 has no _source"),
        ("a.jsonl", '{"a":' * 60 + "1" + "}" * 60, "50 nested levels"),
        pytest.param("a.json", "[" * 200_000, "50 nested levels", id="brackets"),
        ("a.csv.gz", gzip.compress(b"id,text\n" * 99, mtime=0)[:-12], "damaged"),
        ("a.parquet", "not Parquet", "damaged"),
        ("a.xlsx", "not a workbook", "damaged"),
        ("a.xls", "old", "save it as"),
    ],
)
def test_bad_files_are_refused_with_the_place_and_the_cause(read, name, content, message):
    with pytest.raises(SearchfitError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    "source", ["missing.csv", "", "a text, not a path " * 99, 7, [object()], "hf://name"]
)
def test_what_is_no_source_is_refused(source):
    with pytest.raises(SearchfitError):
        list(read_rows(source))


@pytest.mark.parametrize(
    ("name", "form"), [("a.jsonl", '{"text": "%s"}'), ("a.csv", "text\n%s"), ("a.md", "%s")]
)
def test_a_record_past_the_limit_is_refused(read, name, form):
    assert len(read(name, form % ("x" * 200_000))) == 1
    with pytest.raises(SearchfitError, match="limit of 20,000,000 characters"):
        read(name, form % ("x" * (limits.MAX_RECORD_CHARACTERS + 1)))


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 10_000)
    with pytest.raises(SearchfitError, match="unpacks to more than"):
        read("a.csv.gz", gzip.compress(b"text\n" * 1_000_000))
    with pytest.raises(SearchfitError, match="unpacks to more than"):
        read("a.parquet", pd.DataFrame({"text": ["x" * 5_000] * 500}).to_parquet())


CELLS = st.text(st.sampled_from("ab1 ,;\t|\"'\né中\u2028"), max_size=12).map(lambda text: f"{text}.".strip())


@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_csv_writes_is_read_back(tmp_path_factory, rows, separator, encoding):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *rows])
    try:
        found = [tuple(row.values.values()) for row in read_rows(path)]
    except SearchfitError as error:
        found = str(error)
    may_be_rows = separator == "\t" and any("\t" in cell and "\n" in cell for row in rows for cell in row)
    assert found == rows or (may_be_rows and "several rows that have stray quotes" in found)


def test_a_tsv_cell_with_a_tab_and_a_line_break_is_read_whole_or_refused(read):
    table = 'id\ttext\n%s\t"Sizes\nS\t36"\np2\tA lamp\n'
    assert read("a.tsv", table % "p1") == [
        {"id": "p1", "text": "Sizes\nS\t36"},
        {"id": "p2", "text": "A lamp"},
    ]
    with pytest.raises(SearchfitError, match=r"a\.tsv line 3 ends a cell .* Save the file as CSV"):
        read("a.tsv", table % "boots")


@given(records=st.lists(st.fixed_dictionaries({"id": st.integers() | st.text(), "text": st.text()})))
def test_whatever_json_writes_is_read_back(read, records):
    assert read("a.json", json.dumps(records)) == records
    assert read("a.jsonl", "\n".join(json.dumps(record, ensure_ascii=False) for record in records)) == records


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt", "a.html", "a.md", "a.zip"])
@given(content=st.binary(max_size=60) | st.text('{}[]":,\t\n <>!&-#idtex1', max_size=60))
def test_any_bytes_give_rows_or_an_error_of_ours(read, name, content):
    with suppress(SearchfitError):
        assert all(isinstance(key, str) for values in read(name, content) for key in values)
