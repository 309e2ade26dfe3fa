import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from searchfit.evaluation.checks import AGREED, consensus
from searchfit.evaluation.metrics import compare, interval, summarise
from searchfit.evaluation.query_sets import REAL, answered_by, check_judgments
from searchfit_core.errors import SearchfitError
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.decision import verdict_of
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from tests import tiny


def evidence(shift, count=100):
    rng = np.random.default_rng(0)
    base, noise = pd.Series(rng.uniform(0.1, 0.9, count)), rng.normal(0, 0.05, count)
    return compare("measure", base, base + shift + noise - noise.mean())


def test_metrics_match_their_definitions_and_a_query_with_no_hits_scores_zero():
    run = {"q": {"x": 3.0, "b": 2.0, "a": 2.0}, "empty": {}}
    found = summarise(run, {"q": {"a": 2, "b": 1, "c": 1}, "empty": {"a": 1}})
    ndcg = (1 / math.log2(3) + 2 / 2) / (2 + 1 / math.log2(3) + 1 / 2)
    expected = {"ndcg@10": ndcg / 2, "recall@10": 1 / 3, "mrr@10": 1 / 4}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_the_interval_is_that_of_a_paired_t_test():
    base, tuned = pd.Series([0.1, 0.5, 0.3, 0.9]), pd.Series([0.2, 0.5, 0.45, 0.95])
    found = interval(tuned - base)
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_rel(tuned, base).confidence_interval(), abs=1e-4
    )


@pytest.mark.parametrize(
    ("shift", "count", "verdict"),
    [(0.03, 100, "better"), (-0.03, 100, "worse"), (0.005, 100, "same"), (0.3, 5, "same")],
)
def test_a_verdict_needs_a_clear_change_over_enough_queries(shift, count, verdict):
    assert verdict_of(evidence(shift, count)) == verdict


def test_a_weighted_mean_is_that_of_the_repeated_queries_but_less_sure():
    values, weights = pd.Series([0.9, 0.1, 0.3, 0.2, 0.4] * 4), dict.fromkeys(range(20), 1) | {0: 10}
    weighted, repeated = interval(values, weights), interval(values.repeat(list(weights.values())))
    assert weighted["mean"] == repeated["mean"]
    assert weighted["low"] < repeated["low"]


def test_the_consensus_is_on_the_querys_topic_and_leaves_out_its_own_document(tiny_encoder, tmp_path):
    search = LocalSearch(
        Collection(tiny.pairs(72).passages), lambda _: Encoder(str(tiny_encoder), tmp_path, "cpu")
    )
    asked = answered_by(REAL, {tiny.TOPICS["baking"]: ["d0"]})
    (agreed,) = consensus(replace(asked, hidden=asked.qrels), search).values()
    assert len(agreed) == AGREED
    assert set(agreed) <= {one["id"] for one in tiny.documents(72)[1:] if one["title"].startswith("baking")}


def test_judgments_for_another_corpus_are_refused_and_a_partial_match_is_reported():
    judgments = Judgments({"q": "text"}, {"q": {"a": 1, "b": 1}})
    with pytest.raises(SearchfitError, match="--id-field"):
        check_judgments(judgments, pd.Series(["0", "1"]))
    assert "1 of 2" in check_judgments(judgments, pd.Series(["a"]))[0]
