import pandas as pd
import pytest

from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError

ROWS = [("lift", "Wings lift."), ("NA", "Heat flows."), ("wings", "Wings lift.")]


def joined(pairs):
    texts = pairs.passages.set_index("id")["text"]
    return list(zip(pairs.queries["query"], pairs.queries["passage_id"].map(texts), strict=True))


@pytest.mark.parametrize("columns", [("query", "passage"), ("Question", "Answer"), ("anchor", "positive")])
def test_a_table_of_pairs_shares_one_id_among_identical_passages(tmp_path, columns):
    frame = pd.DataFrame(ROWS, columns=columns)
    frame.to_csv(tmp_path / "pairs.csv", sep=";", encoding="utf-16")
    frame.to_csv(tmp_path / "pairs.csv.zip")
    for source in (frame, tmp_path / "pairs.csv", tmp_path / "pairs.csv.zip", ROWS):
        pairs = load_pairs(source)
        assert joined(pairs) == ROWS
        assert (len(pairs.passages), set(pairs.kept()["kind"])) == (2, {"real"})


@pytest.mark.parametrize(
    ("given", "kept"), [(["b", "007", "b"], ["b", "b", "007"]), (["1", "", ""], list("012"))]
)
def test_document_ids_are_kept_when_every_passage_has_one(given, kept):
    pairs = load_pairs(pd.DataFrame({"query": list("pqr"), "passage": list("xyz"), "Doc ID": given}))
    assert pairs.passages["doc_id"].tolist() == kept
    assert joined(pairs) == [("p", "x"), ("q", "y"), ("r", "z")]


def test_a_list_in_a_cell_gives_a_pair_for_each_item():
    assert joined(load_pairs([{"query": "q", "pos": ["one", "two"]}])) == [("q", "one"), ("q", "two")]


def test_half_pairs_and_negatives_are_counted_and_their_passages_kept(caplog):
    pairs = load_pairs(
        pd.DataFrame({"query": ["a", None, "c"], "passage": ["x", "y", "z"], "label": [1, 1, 0]})
    )
    assert (joined(pairs), len(pairs.passages)) == ([("a", "x")], 3)
    assert "Skipped 1 (no query or no passage), such as row 2" in caplog.text
    assert "Skipped 1 (labelled as not relevant), such as row 3" in caplog.text


def test_a_corpus_is_not_pairs():
    with pytest.raises(SearchfitError, match=r"'_id', 'text'.*searchfit generate"):
        load_pairs([{"_id": "1", "text": "Wings lift."}])
