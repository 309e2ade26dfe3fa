"""The rule, on scores that are drawn from a known truth."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from searchfit.evaluation.defaults import NGRAM_WEIGHTS
from searchfit.evaluation.estimate import Estimate, Evidence
from searchfit.evaluation.query_sets import REAL, QuerySet
from searchfit.evaluation.scoring import Trial
from searchfit.evaluation.unjudged import completed
from searchfit_core.search.system import WEIGHTS, SearchSystem

SYSTEMS = {
    one.name: one
    for one in (
        SearchSystem.weighted(model, weight) for model in ("base", "tuned") for weight in (0, *WEIGHTS)
    )
}
DEFAULT = "tuned+bm25@0.7"
DEFAULTS = [SYSTEMS[DEFAULT], SYSTEMS["base+bm25@0.7"]]
SHARE = np.array([one.model_weight for one in SYSTEMS.values()])
TUNED = SHARE * [one.model == "tuned" for one in SYSTEMS.values()]


def scores(count, keywords=0.0, tuning=0.0, seed=0):
    """Keywords alone lead a model alone by `keywords`, and the tuned model leads its base by `tuning`."""
    rng = np.random.default_rng(seed)
    by_keywords, by_tuning = rng.normal([keywords, tuning], [0.25, 0.12], (count, 2)).T
    own = rng.normal(0, 0.04, (count, len(SYSTEMS)))
    return pd.DataFrame(
        0.5 + np.outer(by_keywords, 1 - SHARE) + np.outer(by_tuning, TUNED) + own, columns=SYSTEMS
    )


def estimate(*evidence):
    return Estimate(SYSTEMS, DEFAULTS, evidence)


def test_with_no_evidence_or_worthless_evidence_the_default_stands():
    assert estimate().best(SYSTEMS) == DEFAULT
    weak = estimate(Evidence(scores(200, keywords=0.1), error=10))
    assert weak.best(SYSTEMS) == DEFAULT
    assert weak.change(DEFAULT, "bm25")["low"] < 0 < weak.change(DEFAULT, "bm25")["high"]


@pytest.mark.parametrize(
    ("truth", "best"), [({"keywords": 0.2}, "bm25"), ({"keywords": -0.1, "tuning": -0.1}, "base")]
)
def test_judgments_override_the_default_and_a_judge_that_disagrees(truth, best):
    judge = Evidence(scores(200, tuning=0.05, seed=1), error=1)
    assert estimate(Evidence(scores(200, **truth)), judge).best(SYSTEMS) == best


def test_what_whole_words_show_of_keywords_steadies_the_weight_of_ngrams():
    """Keywords are worth as much in either form, and the n-grams' scores have more luck in them."""
    grams = [SearchSystem.with_ngrams("tuned", weight) for weight in NGRAM_WEIGHTS]
    systems, wrong = SYSTEMS | {one.name: one for one in grams}, 0
    for seed in range(100):
        drawn, rng = scores(50, keywords=0.08, seed=seed), np.random.default_rng([seed, 1])
        keywords = drawn["bm25"] - drawn["base"] + rng.normal(0, 0.6, 50)
        for one in grams:
            drawn[one.name] = drawn["tuned"] + keywords * (1 - one.model_weight)
        found = Estimate(systems, [SearchSystem.with_ngrams("tuned", 0.6), DEFAULTS[1]], [Evidence(drawn)])
        wrong += systems[found.best(one.name for one in grams)].model_weight > 0.6
    assert wrong <= 5


def test_the_interval_of_the_chosen_system_holds_its_real_gain():
    """No system is better, so every lead is luck."""
    drawn = (estimate(Evidence(scores(30, seed=seed))) for seed in range(100))
    changes = [one.change("base+bm25", one.best(SYSTEMS)) for one in drawn]
    assert sum(not one["low"] <= 0 <= one["high"] for one in changes) <= 5


def test_the_interval_holds_the_large_gain_that_good_queries_can_give():
    taught = SearchSystem.with_ngrams("tuned", 0.6, expanded=True)
    held = 0
    for seed in range(100):
        drawn = scores(30, tuning=0.25, seed=seed)
        drawn[taught.name] = drawn["tuned"]
        found = Estimate(SYSTEMS | {taught.name: taught}, [taught, DEFAULTS[1]], [Evidence(drawn)])
        change = found.change("base", "tuned")
        held += change["low"] <= 0.25 <= change["high"]
    assert held >= 90


@pytest.mark.parametrize("sign", [1, -1])
def test_a_change_that_the_prior_never_expected_is_not_explained_away(sign):
    drawn = pd.DataFrame(1.0, range(20), list(SYSTEMS))
    drawn.loc[::2, "base+bm25" if sign > 0 else DEFAULT] = 0
    change = estimate(Evidence(drawn)).change("base+bm25", DEFAULT)
    assert change["low"] < sign / 2 < change["high"]
    assert change["low"] * change["high"] > 0


def test_a_gain_of_five_points_is_seen_with_the_number_of_queries_that_is_asked_for():
    wanted = estimate(Evidence(scores(2000, tuning=0.05))).queries_to_settle("base", "tuned")
    changes = [
        estimate(Evidence(scores(wanted, tuning=0.05, seed=n))).change("base", "tuned") for n in range(50)
    ]
    assert 30 < wanted < 80
    assert 30 <= sum(one["low"] > 0 for one in changes) < 50


def test_frequent_queries_count_for_more():
    both = pd.concat([scores(50, keywords=0.3), scores(150, keywords=-0.3)], ignore_index=True)
    weights = {key: 30 if key < 50 else 1 for key in both.index}
    assert SYSTEMS[estimate(Evidence(both)).best(SYSTEMS)].model_weight == 1
    assert estimate(Evidence(both, weights)).best(SYSTEMS) == "bm25"


def test_what_a_pool_adds_to_a_model_is_taken_off():
    plain, pooled = (estimate(Evidence(scores(500), bias=bias)).change("bm25", "base") for bias in (0, 0.02))
    assert pooled["mean"] == pytest.approx(plain["mean"] - 0.02, abs=0.004)
    assert pooled["high"] - pooled["low"] > plain["high"] - plain["low"]


def test_a_sample_of_a_log_keeps_its_frequent_queries_and_their_share():
    queries = {str(n): f"query {n}" for n in range(2000)}
    log = QuerySet(REAL, queries, {key: {} for key in queries}).weighted_by({"query 7": 1500, "query 9": 500})
    weights = log.sample(200).weights
    assert (len(weights), weights["7"], weights["9"]) == (200, 1500, 500)
    assert sum(weights.values()) == pytest.approx(4000, rel=0.1)


@pytest.mark.parametrize("keeps_zeros", [True, False])
def test_hits_that_the_raters_never_saw_are_not_taken_for_irrelevant(keeps_zeros):
    """The model sees relevance through less noise than BM25, but only BM25's hits are judged."""
    rng, keys = np.random.default_rng(0), list(map(str, range(60)))
    relevance = rng.normal(size=(len(keys), 200))
    runs = {
        name: {
            key: dict.fromkeys(map(str, np.argsort(-row - rng.normal(0, noise, 200))[:100]), 1.0)
            for key, row in zip(keys, relevance, strict=True)
        }
        for name, noise in (("bm25", 1.2), ("base", 0.9))
    }
    seen = {
        key: {doc: int(relevance[int(key), int(doc)] > 1.3) for doc in list(runs["bm25"][key])[:10]}
        for key in keys
    }
    qrels = {key: {doc: one for doc, one in own.items() if one or keeps_zeros} for key, own in seen.items()}
    trial = Trial("", QuerySet(REAL, dict.fromkeys(keys, ""), qrels), SimpleNamespace(), {}, runs)
    filled, estimated = completed(trial)
    assert trial.compare("bm25", "base")["change"]["high"] < -0.1
    assert filled.compare("bm25", "base")["change"]["mean"] > -0.05
    assert estimated["base"] > 0.3 > estimated["bm25"]
    whole = {
        key: dict.fromkeys(map(str, np.flatnonzero(row > 1.3)), 1)
        for key, row in zip(keys, relevance, strict=True)
    }
    assert completed(trial.on(QuerySet(REAL, trial.asked.queries, whole))) is None
