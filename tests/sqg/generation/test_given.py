import pandas as pd
import pytest

import searchfit
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from sqg.generation.given import placed, read_given
from tests.tiny_generators import untitled

DOCUMENTS = [{"id": "007", "text": "An anchor holds a boat."}, {"id": "8", "text": "Yeast raises dough."}]


def questions(tmp_path, source, **settings):
    settings = {"toxicity_filter": False} | settings
    made = searchfit.generate(DOCUMENTS, tmp_path / "run", synthetic_queries=source, **settings)
    kept = load_pairs(made.path).kept().query("kind == 'question'")
    return list(zip(kept["passage_id"], kept["query"], strict=True))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "doc_id,query\n007,stop a ship drifting\n"),
        ("q.tsv", "007\tstop a ship drifting\n"),
        ("q.jsonl", '{"passage_id": "007", "query": "stop a ship\\ndrifting"}\n'),
        ("q.json", '[{"doc_id": "007", "queries": ["stop a ship drifting", "Stop a ship drifting!"]}]'),
    ],
)
def test_a_table_of_queries_takes_the_place_of_a_generator(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert questions(tmp_path, tmp_path / name) == [("007", "stop a ship drifting")]


def test_a_presets_generator_does_not_run_beside_given_queries(tmp_path):
    assert questions(tmp_path, [("8", "bread")], preset="classic") == [("8", "bread")]


def test_a_changed_file_is_read_again_and_unknown_ids_are_counted(tmp_path, caplog):
    file = tmp_path / "q.csv"
    file.write_text("doc_id,query\n8,bread\n")
    questions(tmp_path, file)
    file.write_text("doc_id,query\n8,baking\n9,gone\n")
    assert questions(tmp_path, file) == [("8", "baking")]
    assert "1 of the 2 queries" in caplog.text


def test_given_queries_are_scored_for_toxicity(tmp_path, tiny_toxicity):
    source, scored = pd.DataFrame({"doc_id": [8], "query": ["bread"]}), {"toxicity_model": tiny_toxicity}
    for cutoff, kept in ((1, [("8", "bread")]), (0, [])):
        assert questions(tmp_path, source, toxicity_filter=True, toxic_cutoff=cutoff, **scored) == kept


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"doc_id": "7", "query": "x"}, "'7'.*'007'.*--id-field"),
        ({"_id": "8", "query": "x"}, "'doc_id'.*'_id'"),
    ],
)
def test_a_table_that_names_no_document_is_refused(tmp_path, row, message):
    with pytest.raises(SearchfitError, match=message):
        questions(tmp_path, [row])


def test_a_documents_query_goes_to_the_passage_that_fits_it_and_has_room():
    passages = untitled(["Boats: the hull", "Boats: anchoring in sand", "Boats: the mast"]).assign(doc_id="d")
    asked = ["how to anchor boats", "sailing", "tall masts", "anchor for the sandy bay"]
    given = read_given([{"doc_id": "d", "query": query} for query in asked])
    assert list(placed(given, passages, 10)["passage_id"]) == ["1", "0", "2", "1"]
    assert list(placed(given[:2].assign(query=["mast", "masts mast"]), passages, 1)["passage_id"]) == [
        "2",
        "0",
    ]


def test_passages_outside_a_large_corpuss_sample_keep_their_given_queries(tmp_path, monkeypatch):
    monkeypatch.setattr("searchfit.stages.generation.SAMPLE_PASSAGES", 1)
    rows = [("007", "mooring"), ("8", "bread")]
    assert questions(tmp_path, rows) == rows
    assert load_pairs(tmp_path / "run").queries.query("kind != 'question'")["passage_id"].nunique() == 1
