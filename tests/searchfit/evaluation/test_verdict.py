import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from searchfit.evaluation.metrics import compare, interval, summarise
from searchfit.evaluation.query_sets import check_judgments
from searchfit.evaluation.selection import choose, does_no_harm, verdict_without_labels
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.decision import verdict_of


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


@pytest.mark.parametrize(
    ("judged", "own", "verdict"),
    [
        (0.05, 0, "better"),
        (0, 0.2, "same"),
        (-0.05, 0.2, "worse"),
        (0, -0.1, "worse"),
        (0.05, -0.1, "worse"),
        (0.1, -0.05, "same"),
    ],
)
def test_a_check_that_training_raises_counts_only_against_a_model(judged, own, verdict):
    assert verdict_without_labels(evidence(judged), evidence(0.1), evidence(own)) == verdict


@pytest.mark.parametrize(
    ("judged", "check", "harmless"),
    [
        (evidence(0), evidence(0), True),
        (evidence(0, count=12), evidence(0), False),
        (evidence(0.3, count=5), evidence(0), False),
        (evidence(-0.02), evidence(0.1), False),
        (evidence(0), evidence(-0.05), False),
    ],
)
def test_a_model_is_harmless_only_if_the_evidence_rules_out_a_loss(judged, check, harmless):
    assert does_no_harm(judged, check) is harmless


@pytest.mark.parametrize(
    ("first", "second", "rival", "chosen"),
    [(0, 0, 0.005, "first"), (-0.04, 0, 0.005, "second"), (0, 0, 0.04, "rival"), (0.04, 0, 0.03, "first")],
)
def test_a_preferred_system_gives_way_only_to_one_that_clearly_beats_it(first, second, rival, chosen):
    noise = pd.DataFrame(
        np.random.default_rng(0).normal(0, 0.05, (100, 3)), columns=["first", "second", "rival"]
    )
    assert choose(0.5 + noise - noise.mean() + [first, second, rival], "first", "second") == chosen


def test_judgments_for_another_corpus_are_refused_and_a_partial_match_is_reported():
    judgments = Judgments({"q": "text"}, {"q": {"a": 1, "b": 1}})
    with pytest.raises(SearchfitError, match="--id-field"):
        check_judgments(judgments, pd.Series(["0", "1"]))
    assert "1 of 2" in check_judgments(judgments, pd.Series(["a"]))[0]
