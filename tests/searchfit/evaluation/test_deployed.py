"""Identifiers, the floor and the gate, on hits that are written out here."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from searchfit.evaluation.defaults import candidates
from searchfit.evaluation.examples import workbench_bodies
from searchfit.evaluation.floors import calibrate_floor
from searchfit.evaluation.gate import refusal
from searchfit.evaluation.query_sets import QuerySet, code_queries
from searchfit.evaluation.scoring import Trial
from searchfit_core.pairs import Pairs
from searchfit_core.search.decision import Decision
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import SearchSystem

SYSTEMS = candidates(user_query=False)
KEYS = list(map(str, range(20)))


def search_of(texts, query_vectors):
    """The model's vector for a query is its cosine with each document."""

    def vectors(asked, side):
        return np.eye(len(texts)) if side == "document" else query_vectors(asked)

    return LocalSearch(
        Collection(Pairs.of_texts(texts).passages), lambda _: SimpleNamespace(for_search=vectors)
    )


def trial_of(search, **answered):
    """Twenty times the same query, for the first document."""
    asked = QuerySet("", dict.fromkeys(KEYS, "tent"), {key: {"0": 1} for key in KEYS})
    return Trial(
        "nDCG", asked, search, SYSTEMS, {name: dict.fromkeys(KEYS, hits) for name, hits in answered.items()}
    )


def test_a_code_goes_to_the_keywords_and_their_hits_follow_the_models():
    search = search_of(
        ["tent TN-200", "near", "far"], lambda asked: np.tile([0.1, 0.8, 0.2], (len(asked), 1))
    )
    code, word = search.search(SearchSystem.weighted("tuned", 1, floor=0.5), ["TN-200", "tent"])
    assert (list(code.scores), list(word.scores)) == (["0"], ["1", "0"])


def test_only_codes_that_name_one_document_are_asked():
    documents = {
        "a": "Pump (XR-200), 1,200 rpm, 120mm, 10-year WARRANTY. Fits HX550.",
        "b": "hx550 gives e1042",
    }
    asked = code_queries(documents, {"AB 7": ["b"], "GONE-1": ["z"]})
    assert {asked.queries[key]: list(found) for key, found in asked.qrels.items()} == {
        "AB 7": ["b"],
        "XR-200": ["a"],
        "e1042": ["b"],
    }


@pytest.mark.parametrize(("similarity", "floor"), [(0.9, 0.58), (0.51, 0.5), (0.1, None)])
def test_the_floor_is_lowered_until_it_costs_nothing(similarity, floor):
    """Nonsense has cosines from 0.4 to 0.6 with the one document."""

    def cosines(asked):
        return np.array([similarity] * 20 if asked[0] == "tent" else np.tile(np.linspace(0.4, 0.6, 100), 2))[
            :, None
        ]

    found = calibrate_floor("tuned", ["tuned"], [trial_of(search_of(["text"], cosines))])
    assert (found["cosine"], found["change"]["mean"]) == (floor, 0 if floor else -1)


@pytest.mark.parametrize("name", ["current", "live"])
def test_the_gate_refuses_the_weights_that_lose(name):
    search = search_of(["tent tent", "tent peg"], lambda asked: np.tile([0.1, 0.9], (len(asked), 1)))
    trial = trial_of(search, **{name: {"0": 2.0, "1": 1.0}})
    comparisons = {one: [trial.compare(name, one)] for one in SYSTEMS}
    standing = {"identity": "id", "comparison": comparisons["tuned"][0], "comparisons": comparisons}
    decision = Decision(
        verdict="same", model_verdict="same", judged_by="real", recommended="tuned", definitions=SYSTEMS
    )
    compared = replace(decision, existing={name: standing})

    def reason(decision, weight, identity="id"):
        return refusal(decision, SearchSystem.weighted("tuned", weight), {name: identity})

    assert [reason(compared, weight) for weight in (0, 0.1, 0.35)] == [None] * 3
    assert "tuned scores 0.631 against 1.000" in reason(compared, 0.95)
    for unmeasured in (reason(decision, 0.1), reason(compared, 0.1, "another"), reason(None, 0.1)):
        assert bool(unmeasured) == (name == "current")


def test_the_workbench_gets_grades_as_strings_and_no_query_that_it_refuses():
    graded = QuerySet(
        "", {"1": "tent", "2": '5" peg'}, {"1": {"a": 50}, "2": {"b": 100}}, hidden={"1": ["own"]}
    )
    bodies = workbench_bodies(graded, model_labelled=True)
    assert bodies["query-set.json"]["querySetQueries"] == [{"queryText": "tent"}]
    assert "model-labelled" in bodies["judgments.json"]["name"]
    (judged,) = bodies["judgments.json"]["judgmentRatings"]
    assert judged["query"] == "tent"
    assert {type(one["rating"]) for one in judged["ratings"]} == {str}
    gains = {one["docId"]: 2 ** float(one["rating"]) - 1 for one in judged["ratings"]}
    assert gains == pytest.approx({"a": 0.5, "own": 1}, abs=1e-5)


def test_the_workbench_gets_no_more_queries_than_it_takes():
    queries = {str(number): f"query {number}" for number in range(1200)}
    bodies = workbench_bodies(QuerySet("", queries, {key: {"a": 1, "b": -1} for key in queries}), False)
    asked = [one["queryText"] for one in bodies["query-set.json"]["querySetQueries"]]
    assert len(asked) == 1000
    assert asked == [one["query"] for one in bodies["judgments.json"]["judgmentRatings"]]
