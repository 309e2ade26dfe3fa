"""Identifiers, the floor and the gate, on hits that are written out here."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from deploy.export.manifest import Manifest
from searchfit.evaluation.floor import calibrate
from searchfit.evaluation.identifiers import identifier_judgments
from searchfit.evaluation.standing import standing
from searchfit.evaluation.systems import Runs
from searchfit.evaluation.trials import Trial
from searchfit.evaluation.workbench import workbench_bodies
from searchfit.stages.existing import refuse_a_loss
from searchfit_core.errors import SearchfitError
from searchfit_core.search.ranking import Collection
from searchfit_core.search.served import served
from searchfit_core.search.system import SearchSystem

ALONE, HYBRID, KEYWORDS = (
    SearchSystem.alone("tuned"),
    SearchSystem.hybrid("tuned", 0.3),
    SearchSystem.alone("bm25"),
)


def trial(count=20, **hits):
    keys = list(map(str, range(count)))
    runs = Runs({name: dict.fromkeys(keys, found) for name, found in hits.items()})
    return Trial("nDCG", dict.fromkeys(keys, "some words"), {key: {"right": 1} for key in keys}, runs)


def test_a_code_goes_to_the_keywords_and_their_hits_follow_the_models():
    found = {"bm25": {"exact": 9.0}, "tuned": {"near": 0.8, "far": 0.2}}
    assert list(served(ALONE, "TN-200", found, None)) == ["exact"]
    assert list(served(ALONE, "tent", found, 0.5)) == ["near", "exact"]


def test_only_codes_that_name_one_document_are_asked():
    documents = {
        "a": "Pump (XR-200), 1,200 rpm, 120mm, 10-year WARRANTY. Fits HX550.",
        "b": "hx550 gives e1042",
    }
    asked = identifier_judgments(documents, {"AB 7": ["b"], "GONE-1": ["z"]})
    assert {asked.queries[key]: list(found) for key, found in asked.qrels.items()} == {
        "AB 7": ["b"],
        "XR-200": ["a"],
        "e1042": ["b"],
    }


@pytest.mark.parametrize(("similarity", "floor"), [(0.9, 0.58), (0.51, 0.5), (0.1, None)])
def test_the_floor_is_lowered_until_it_costs_nothing(similarity, floor):
    """Nonsense has cosines from 0.4 to 0.6 with the one document."""
    vectors = {"query": np.tile(np.linspace(0.4, 0.6, 100), 2)[:, None], "document": np.ones((1, 1))}
    model = SimpleNamespace(
        name="tuned",
        model=SimpleNamespace(similarity_fn_name="cosine"),
        for_search=lambda _, side: vectors[side],
    )
    collection = Collection(pd.DataFrame({"doc_id": ["right"], "text": ["text"]}))
    found = calibrate([ALONE], model, collection, [trial(bm25={}, tuned={"right": similarity})])
    assert (found.cosine, found.change.mean) == (floor, 0 if floor else -1)


@pytest.mark.parametrize("name", ["current", "live"])
def test_the_gate_refuses_the_weights_that_lose(name):
    right = {"right": 2.0, "wrong": 1.0}
    deciding = trial(bm25=right, tuned={"wrong": 0.9, "right": 0.1}, **{name: right})
    found = standing(SearchSystem.alone(name), "id", ALONE, [KEYWORDS, HYBRID, ALONE], [deciding], "real")
    manifest, existing = Manifest(existing={name: vars(found)}), SimpleNamespace(identities={name: "id"})
    for weight in (0, 0.1, 0.4):
        refuse_a_loss(existing, manifest, weight)
    with pytest.raises(SearchfitError, match=r"tuned scores 0.631 against 1.000"):
        refuse_a_loss(existing, manifest, 0.9)


def test_the_workbench_gets_grades_as_strings_and_no_query_that_it_refuses():
    graded = Trial(
        "", {"1": "tent", "2": '5" peg'}, {"1": {"a": 50}, "2": {"b": 100}}, Runs(), {"1": ["own"]}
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
    bodies = workbench_bodies(Trial("", queries, {key: {"a": 1, "b": -1} for key in queries}, Runs()), False)
    asked = [one["queryText"] for one in bodies["query-set.json"]["querySetQueries"]]
    assert len(asked) == 1000
    assert asked == [one["query"] for one in bodies["judgments.json"]["judgmentRatings"]]
