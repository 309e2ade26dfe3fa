import json
import math
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import read_made_with, write_archive
from searchfit_core.corpus.documents import documents
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import PASSAGE_COLUMNS, QUERY_COLUMNS, Pairs
from searchfit_core.readers import limits

VERSION_1 = Path(__file__).with_name("version-1.zip")  # Never write it again: it stands for users' archives.


def changed(folder, member, old, new):
    with zipfile.ZipFile(VERSION_1) as source, zipfile.ZipFile(folder / "changed.zip", "w") as copy:
        for name in source.namelist():
            text = source.read(name).decode()
            copy.writestr(name, text.replace(old, new) if name == member else text)
    return folder / "changed.zip"


def test_a_version_1_archive_opens():
    pairs = load_pairs(VERSION_1)
    assert pairs.kept()["query"].tolist() == ["why do wings lift"]
    assert pairs.drop_reasons().tolist() == ["", "toxic", "duplicate"]
    assert [document["text"] for document in documents(pairs.passages)] == [
        "Wings They lift a plane.",
        "Café",
    ]


def test_how_pairs_were_made_is_read_without_their_tables(tmp_path):
    damaged = changed(tmp_path, "passages.jsonl", "{", "[")
    assert read_made_with(damaged) == load_pairs(VERSION_1).manifest


def test_the_same_content_gives_the_same_bytes(tmp_path):
    pairs = load_pairs(VERSION_1)
    reordered = Pairs(pairs.passages.astype(object), pairs.queries, dict(reversed(pairs.manifest.items())))
    write_archive(pairs, tmp_path / "a.zip")
    write_archive(reordered, tmp_path / "b.zip")
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()
    assert {member.date_time[0] for member in zipfile.ZipFile(tmp_path / "a.zip").infolist()} == {1980}


def test_a_run_folder_means_its_archive(tmp_path):
    write_archive(load_pairs(VERSION_1), tmp_path / "pairs.zip")
    assert len(load_pairs(tmp_path).queries) == 3


def test_a_failed_write_leaves_the_old_archive(tmp_path):
    pairs, path = load_pairs(VERSION_1), tmp_path / "pairs.zip"
    write_archive(pairs, path)
    before = path.read_bytes()
    with pytest.raises(KeyError):
        write_archive(Pairs(pairs.passages, pairs.queries.drop(columns="kind")), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_someone_elses_file_is_not_replaced(tmp_path):
    (path := tmp_path / "pairs.zip").write_text("mine")
    with pytest.raises(SearchfitError, match="did not write it"):
        write_archive(load_pairs(VERSION_1), path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("manifest.json", '"format_version": 1', '"format_version": 2', "version 2.*Upgrade searchfit"),
        ("manifest.json", "searchfit-pairs", "other", "not searchfit's"),
        ("manifest.json", '"queries": 3', '"queries": 4', "counts"),
        ("manifest.json", "0.5", '"high"', "made_with"),
        ("queries.jsonl", '"007#1"', '"gone"', "'gone', which is not there"),
        ("queries.jsonl", "0.99", '"high"', "queries.jsonl line 2.*'toxicity'"),
        ("passages.jsonl", '"id": "NA"', '"id": "007#1"', "two passages"),
        ("passages.jsonl", '"Café"', "", "passages.jsonl line 3: not valid JSON"),
    ],
)
def test_a_newer_or_altered_archive_is_refused(tmp_path, member, old, new, message):
    with pytest.raises(SearchfitError, match=message):
        load_pairs(changed(tmp_path, member, old, new))


def test_an_archive_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(SearchfitError, match="unpacks to more than 100 bytes"):
        load_pairs(VERSION_1)


SCORES = st.floats(0, 1) | st.just(math.nan)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(
    texts=st.dictionaries(st.text(), st.text(), min_size=1, max_size=4),
    rows=st.lists(st.tuples(st.text(), st.text(), SCORES, SCORES, st.text()), max_size=4),
    settings=JSON,
)
def test_any_pairs_come_back_as_they_were(tmp_path_factory, texts, rows, settings):
    passages = pd.DataFrame([(key, key, "", text) for key, text in texts.items()], columns=PASSAGE_COLUMNS)
    queries = pd.DataFrame([(query, min(texts), *rest) for query, *rest in rows], columns=QUERY_COLUMNS)
    write_archive(
        Pairs(passages, queries, {"any": settings}), path := tmp_path_factory.getbasetemp() / "any.zip"
    )
    loaded = load_pairs(path)
    pd.testing.assert_frame_equal(loaded.passages, passages)
    pd.testing.assert_frame_equal(loaded.queries, queries, check_dtype=bool(rows), check_exact=True)
    assert loaded.manifest == json.loads(json.dumps({"any": settings}))


@given(place=st.integers(0, VERSION_1.stat().st_size - 1), byte=st.integers(0, 255))
def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path_factory, place, byte):
    data = bytearray(VERSION_1.read_bytes())
    data[place] = byte
    (path := tmp_path_factory.getbasetemp() / "flipped.zip").write_bytes(data)
    try:
        loaded = load_pairs(path)
    except SearchfitError:
        return
    assert loaded.queries.equals(load_pairs(VERSION_1).queries)
    assert loaded.passages.equals(load_pairs(VERSION_1).passages)


def test_an_archive_is_read_once_and_an_edit_to_it_stays_with_its_maker(monkeypatch):
    first = load_pairs(VERSION_1)
    text, manifest = first.passages["text"][0], dict(first.manifest)
    first.passages.loc[0, "text"] = first.manifest["edited"] = "edited"
    monkeypatch.setattr("searchfit_core.archive.loading.read_archive", None)
    second = load_pairs(VERSION_1)
    assert (second.passages["text"][0], second.manifest) == (text, manifest)


def test_a_large_archives_text_stays_on_disk(tmp_path):
    pairs = Pairs.of_texts([f"{number} {'word ' * 200}" for number in range(5000)])
    write_archive(pairs, tmp_path / "pairs.zip")
    before = pa.total_allocated_bytes()
    loaded = load_pairs(tmp_path / "pairs.zip")
    assert pa.total_allocated_bytes() - before < 100_000
    assert loaded.passages.equals(pairs.passages)
    assert [one["text"] for one in documents(loaded.passages)] == pairs.passages["text"].tolist()
