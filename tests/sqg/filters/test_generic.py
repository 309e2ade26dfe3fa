import pandas as pd
import pytest

from sqg.filters.bounds import bounded
from sqg.filters.generic import drop_reasons
from tests.tiny_generators import untitled


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("What is the main purpose of the text?", "generic"),
        ("Which of the following is true, according to the paper?", "generic"),
        ("What does the text say about wings?", ""),
        ("why do planes stay up", ""),
        ("what type of paper is best", ""),
        ("Wie entsteht Auftrieb?", ""),
    ],
)
def test_only_a_question_that_fits_any_text_is_generic(question, reason):
    queries = pd.DataFrame({"query": [question], "row": 0, "kind": "question"})
    assert list(drop_reasons(queries, untitled(["The lift of swept wings."]))) == [reason]


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("sentence", {}, "shared"),
        ("sentence", {"doc_id": "one long document"}, ""),
        ("sentence", {"text": "copies"}, ""),
        ("question", {}, ""),
    ],
)
def test_text_that_was_cut_from_many_different_documents_is_dropped(kind, change, reason):
    table = untitled([f"page {n}" for n in range(6)]).assign(**change)
    queries = pd.DataFrame({"query": ["emergency lights"] * 6 + ["own"], "row": [*range(6), 0]})
    assert list(drop_reasons(queries.assign(kind=kind), table)) == [reason] * 6 + [""]


def test_a_passage_and_a_document_keep_a_bounded_amount_of_generated_text(monkeypatch):
    monkeypatch.setattr("sqg.filters.bounds.PASSAGES_IN_DOCUMENT", 2)
    table = untitled(["text"] * 5).assign(doc_id=["book"] * 4 + ["note"])
    rows = [(row, f"query {n}") for row in range(5) for n in range(30)]
    queries = pd.DataFrame([(4, "buy " * 100), *rows], columns=["row", "query"]).assign(
        kind="question", dropped=""
    )
    reasons = bounded(queries, table, 10, 32)
    assert reasons[0] == "long"
    assert queries["row"][reasons == ""].value_counts().to_dict() == {0: 5, 1: 5, 2: 5, 3: 5, 4: 10}
    more = bounded(queries, table, 25, 32)
    assert ((queries["row"] == 4) & (more == "")).sum() == 25
