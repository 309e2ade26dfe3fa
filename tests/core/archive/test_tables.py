"""Pairs in the forms that public sets and other trainers use."""

from pathlib import Path

import pandas as pd
import pytest

from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import write_archive
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.errors import SearchfitError

SAMPLES = Path(__file__).parents[2] / "samples"
TENT, KETTLE = "shelter for two campers", "boil water outdoors"


def linked(pairs, table, column="text"):
    values = table["passage_id"].map(pairs.passages.set_index("id")[column])
    return list(zip(table["query"], values, strict=True))


@pytest.mark.parametrize(
    ("name", "counts", "first"),
    [
        ("grade-unknown-name-pairs.csv", (2, 3, 2), "Sleeps two"),
        ("grades-0-to-2.csv", (12, 12, 12), "Sleeps two"),
        ("squad.json", (4, 3, 0), "Tents The ridge tent"),
        ("llamaindex.json", (3, 4, 0), "Sleeps two"),
        ("triples.tsv", (4, 8, 4), "Ridge tent. Sleeps two"),
        ("dpr.json", (3, 6, 3), "Ridge tent Sleeps two"),
    ],
)
def test_each_form_is_trained_for_retrieval_with_its_pairs_passages_and_negatives(name, counts, first):
    pairs = load_pairs(SAMPLES / name)
    assert (len(pairs.queries), len(pairs.passages), len(pairs.negatives)) == counts
    assert linked(pairs, pairs.queries)[0][1].startswith(first)
    assert read_labelled(SAMPLES / name, LabelSettings()) is None


def test_a_result_that_was_not_clicked_is_no_pair_and_no_negative(caplog):
    pairs = load_pairs(SAMPLES / "clicked-zero.csv")
    assert linked(pairs, pairs.queries, "doc_id") == [(TENT, "p1"), (KETTLE, "p2")]
    assert pairs.negatives.empty
    assert "Skipped 2 (labelled as not relevant)" in caplog.text


@pytest.mark.parametrize(
    "row",
    [
        {"anchor": "q q", "positive": "right one", "negative": "wrong one"},
        {"query": "q q", "pos": ["right one"], "neg": ["wrong one", "right one"]},
        {"query": "q q", "passage": "right one", "Negative 1": "wrong one", "Negative 2": ""},
        {
            "query": "q q",
            "positive_passages": [{"text": "right one"}],
            "negative_passages": [{"text": "wrong one"}],
        },
        {"query": "q q", "passages": {"is_selected": [0, 1], "passage_text": ["wrong one", "right one"]}},
        ("q q", "right one", "wrong one"),
    ],
)
def test_hard_negatives_are_kept_in_any_form(row):
    pairs = load_pairs([row])
    assert linked(pairs, pairs.queries) == [("q q", "right one")]
    assert linked(pairs, pairs.negatives) == [("q q", "wrong one")]


def test_nested_passages_are_read_from_a_dataframe_of_arrays(tmp_path):
    pd.read_json(SAMPLES / "dpr.json").to_parquet(tmp_path / "dpr.parquet")
    assert len(load_pairs(pd.read_parquet(tmp_path / "dpr.parquet")).negatives) == 3


def test_hard_negatives_come_back_from_an_archive(tmp_path):
    write_archive(load_pairs(SAMPLES / "dpr.json"), tmp_path / "pairs.zip")
    pairs = load_pairs(tmp_path)
    assert linked(pairs, pairs.negatives, "doc_id")[:2] == [(TENT, "p4"), (KETTLE, "p5")]


def test_ids_are_found_in_a_corpus_and_without_one_the_message_says_how_to_give_it(caplog):
    corpus = read_corpus(SAMPLES / "catalog.jsonl").passages
    pairs = load_pairs(SAMPLES / "clicks-by-id.csv", corpus)
    assert (
        pairs.passages[["doc_id", "text"]].values.tolist() == corpus[["doc_id", "text"]][:4].values.tolist()
    )
    assert linked(pairs, pairs.queries, "doc_id")[1] == (KETTLE, "p2")
    assert len(load_pairs(SAMPLES / "clicks-by-id.csv", corpus[1:]).queries) == 3
    assert "Skipped 1 (its document is not in the corpus)" in caplog.text
    assert set(load_pairs(SAMPLES / "clicked-zero.csv", corpus).passages["text"]) < set(corpus["text"])
    assert read_labelled(SAMPLES / "grades-fractional.csv", LabelSettings(label_column="grade")) is None
    with pytest.raises(SearchfitError, match="searchfit run CORPUS --real-pairs"):
        load_pairs(SAMPLES / "clicks-by-id.csv")


def test_a_corpus_with_no_header_is_not_taken_for_pairs():
    with pytest.raises(SearchfitError, match="holds no pairs"):
        load_pairs(SAMPLES / "no-header.tsv")


def test_a_column_of_grades_can_be_named():
    rows = [{"query": "q", "passage": text, "Ann": grade} for text, grade in [("a", 2), ("b", 0)]]
    assert len(load_pairs(rows, grade_column="ann").queries) == 1
    assert read_labelled(rows, LabelSettings(label_column="Ann")) is None
    assert read_labelled(rows, LabelSettings(label_column="Ann", label_kind="scored")).kind == "scored"
