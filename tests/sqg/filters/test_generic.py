import pandas as pd
import pytest

from searchfit_core.corpus.vocabulary import Vocabulary
from sqg.filters.generic import drop_reasons, names_something
from tests.tiny_generators import untitled

WING = "The main purpose of this paper is to measure the lift of swept wings in a slipstream."


@pytest.mark.parametrize(
    ("question", "passage", "telling"),
    [
        ("What is the main purpose of the text?", WING, False),
        ("Which of the following is true, according to the paper?", WING, False),
        ("Who won the cup final?", WING, False),
        ("What is the purpose of a swept wing?", WING, True),
        ("How was it measured?", WING, True),
        ("Wo liegt die Brücke?", "Die Rheinbrücke wurde 1911 gebaut.", True),
        ("长江有多长？", "长江是中国最长的河流。", True),
    ],
)
def test_a_question_must_name_something_in_its_passage(question, passage, telling):
    assert names_something(question, passage, Vocabulary([passage], "en")) == telling


def test_a_word_in_every_passage_names_nothing():
    corpus = [f"acme manual part{n}" for n in range(60)]
    assert not names_something("What is acme?", corpus[0], Vocabulary(corpus, "en"))


@pytest.mark.parametrize(
    ("change", "reason"), [({}, "shared"), ({"doc_id": "one long document"}, ""), ({"text": "copies"}, "")]
)
def test_a_query_of_many_different_documents_is_dropped(change, reason):
    table = untitled([f"page {n}" for n in range(6)]).assign(**change)
    queries = pd.DataFrame({"query": ["All rights reserved"] * 6 + ["own"], "row": [*range(6), 0]})
    reasons = drop_reasons(queries.assign(kind="sentence"), table, Vocabulary(["page"], "en"))
    assert list(reasons) == [reason] * 6 + [""]
