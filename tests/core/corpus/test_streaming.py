"""A corpus larger than any block or batch reads as a small one does, and is not held in memory."""

import errno
import gzip
import io
import json
import os
import tempfile
import tracemalloc
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchfit_core import scratch
from searchfit_core.corpus import spooling
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.errors import SearchfitError
from searchfit_core.readers import file as files
from searchfit_core.readers import json_files, limits
from searchfit_core.readers.inputs import read_rows

TEXT = "word é😀 " + "filling" * 700


def records(count):
    return ({"sku": f"s{number}", "text": f"{number} {TEXT}"} for number in range(count))


def save(path, count):
    frame = pd.DataFrame(records(count))
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif ".csv" in path.name:
        frame.to_csv(path, index=False, compression={"method": "infer", "compresslevel": 0})
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("part.parquet", frame.to_parquet())
    else:
        frame.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    return path


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.csv.gz", "a.parquet", "a.zip", None])
def test_a_large_corpus_is_not_held_in_memory_and_leaves_no_file(name, tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(scratch, "scratch_folder", lambda: str(folder))
    source = save(tmp_path / name, 2_000) if name else records(2_000)
    in_arrow = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        corpus = read_corpus(source)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30e6  # The texts are 40 MB as Python strings.
    assert pa.total_allocated_bytes() - in_arrow < 1e6
    texts = corpus.passages["text"]
    assert texts.dtype == "str"
    assert texts.array.__arrow_array__().num_chunks == 1
    assert texts.tolist() == [f"s{number} {number} {TEXT}" for number in range(2_000)]
    del corpus, texts
    assert not list(folder.iterdir())


def test_repeats_are_found_however_far_apart():
    rows = [{"id": number, "text": f"{number} {TEXT}"} for number in range(600)]
    summary = read_corpus([*rows, {"text": ""}, rows[0], rows[1] | {"id": "new"}]).summary
    assert [str(one) for one in (*summary.skipped, *summary.notes)] == [
        "1 (no text), such as item 601",
        "1 (the same id and text as an earlier row), such as item 602",
        "1 (the same text as an earlier document), such as item 603",
    ]
    with pytest.raises(SearchfitError, match="'1' is repeated: item 2 and item 601"):
        read_corpus([*rows, {"id": 1, "text": "other"}])


def test_ids_that_only_share_a_hash_are_both_kept(monkeypatch):
    monkeypatch.setattr(spooling, "hash", lambda one: 0 if one in ("a", "b") else hash(one), raising=False)
    assert read_corpus({"a": "one", "b": "two"}).passages["id"].tolist() == ["a", "b"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\\né😀'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("k", max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(
    values=st.lists(VALUES, max_size=6),
    block=st.sampled_from([4, 6, 16]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    escaped=st.booleans(),
)
def test_a_block_may_end_anywhere(values, block, encoding, escaped):
    lines = [json.dumps(value, ensure_ascii=escaped) + "\n" for value in values]
    file = files.File("a", lambda: io.BytesIO("".join(lines).replace("\n", "\r\n").encode(encoding)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK", block)
        assert list(file.lines()) == lines
        assert list(json_files.json_values("a", file)) == list(files.numbered("a line", values))


@pytest.mark.parametrize("one_line", [False, True])
def test_a_fault_far_into_a_json_array_is_placed_exactly(tmp_path, one_line):
    text = json.dumps([*records(1_000), {"text": "end"}], indent=None if one_line else 1)
    (path := tmp_path / "a.json").write_text(text := text.replace('"end"', "end"))
    with pytest.raises(json.JSONDecodeError) as whole:
        json.loads(text)
    with pytest.raises(SearchfitError, match=f"line {whole.value.lineno} column {whole.value.colno}\\)"):
        read_corpus(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[{"text": "a"}]\n[]\n[{"text": "b"}]', [{"text": "a"}, {"text": "b"}]),
        (json.dumps([TEXT] * 1_000), [{"text": TEXT}] * 1_000),
        ('["1", "a"]\n["2", "b"]', [{"column 1": "1", "column 2": "a"}, {"column 1": "2", "column 2": "b"}]),
    ],
    ids=["joined pages", "many strings", "a row a line"],
)
def test_an_array_is_a_list_of_records_or_one_row(tmp_path, text, expected):
    (tmp_path / "a.json").write_text(text)
    assert [row.values for row in read_rows(tmp_path / "a.json")] == expected


def test_only_what_must_be_read_whole_has_a_limit_on_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 200_000)
    monkeypatch.setattr(limits, "MAX_WHOLE_BYTES", 300_000)
    for name in ("a.json", "a.jsonl", "a.csv"):
        assert read_corpus(save(tmp_path / name, 200)).summary.documents == 200
    for name in ("wrapped.json", "a.pdf", "a.xlsx"):
        (tmp_path / name).write_text(json.dumps({"data": list(records(200))}))
        with pytest.raises(SearchfitError, match="must be read whole, and passes the limit of 300,000"):
            read_corpus(tmp_path / name)
    (tmp_path / "a.csv").write_text("text\n" + "a," * 200_000)
    with pytest.raises(SearchfitError, match="line 2: this record passes the limit"):
        read_corpus(tmp_path / "a.csv")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/fd")
def test_a_pipe_is_read():
    reading, writing = os.pipe()
    with open(reading, "rb"):  # noqa: PTH123
        os.write(writing, gzip.compress(b"id,text\n7,A tent\n"))
        os.close(writing)
        assert read_corpus(f"/dev/fd/{reading}").passages["id"].tolist() == ["7"]


def test_temporary_files_go_to_the_cache_folder_unless_tmpdir_is_set(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch.platformdirs, "user_cache_dir", lambda name, ensure_exists: str(tmp_path))
    monkeypatch.delenv("TMPDIR", raising=False)
    assert scratch.scratch_folder() == str(tmp_path)
    monkeypatch.setenv("TMPDIR", tempfile.gettempdir())
    assert scratch.scratch_folder() == tempfile.gettempdir()


def test_a_full_disk_is_named_with_the_way_out(monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(scratch, "scratch_file", Full)
    with pytest.raises(SearchfitError, match=r"No space left on device\. Make room there, or set TMPDIR"):
        read_corpus(["A tent"])
