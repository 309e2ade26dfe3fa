"""Retrieval metrics for each query, and intervals for their means."""

import math
from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd
from scipy import stats

from searchfit_core.search.decision import Comparison, Interval
from searchfit_core.search.system import Hits

Qrels = dict[str, dict[str, float]]
Run = dict[str, Hits]
"""One system's hits, by query id."""
Weights = Mapping[str, float]
"""How much each query counts, such as how often it is asked."""

NDCG = "ndcg@10"
# Our name: the measure, and the depth at which the hits are cut for it.
MEASURES = {
    NDCG: ("ndcg", 10),
    "recall@10": ("recall", 10),
    "recall@100": ("recall", 100),
    "mrr@10": ("mrr", 10),
}


def shares(index: pd.Index, weights: Weights | None) -> np.ndarray:
    """Each query's share of a mean. Without weights, they are equal."""
    values = np.array([weights[key] for key in index], float) if weights else np.ones(len(index))
    return values / values.sum()


def interval(values: pd.Series, weights: Weights | None = None) -> Interval:
    """Student's interval of a mean, kept within -1 to 1, where every metric and difference of two lies.

    With weights, the variance is the HC2 sandwich, and the degrees of freedom are Kish's effective count's.
    """
    share = shares(values.index, weights)
    mean, margin = float(share @ values), 2.0
    if len(values) > 1:
        variance = (share**2 / (1 - share)) @ (values - mean) ** 2
        margin = float(stats.t.ppf(0.975, max(1, 1 / (share @ share) - 1)) * np.sqrt(variance))
    return around(mean, margin)


def around(mean: float, margin: float) -> Interval:
    mean, low, high = (round(one, 4) for one in np.clip([mean, mean - margin, mean + margin], -1, 1).tolist())
    return Interval(mean=mean, low=low, high=high)


def compare(
    measure: str, baseline: pd.Series, system: pd.Series, weights: Weights | None = None
) -> Comparison:
    """A paired comparison of two systems' scores for each query. Each series has its system's name."""
    return Comparison(
        baseline=str(baseline.name),
        system=str(system.name),
        measure=measure,
        count=len(baseline),
        base=interval(baseline, weights)["mean"],
        tuned=interval(system, weights)["mean"],
        change=interval(system - baseline, weights),
    )


def per_query(run: Run, qrels: Qrels, measure: str = "ndcg", depth: int = 10) -> pd.Series:
    """One measure for every judged query. A query with no hits scores 0."""
    scores = {}
    for query, grades in qrels.items():
        gains = [max(grades.get(document, 0), 0) for document in islice(run.get(query, ()), depth)]
        ideal = sorted((grade for grade in grades.values() if grade > 0), reverse=True)
        scores[query] = _score(measure, gains, ideal, depth) if any(gains) else 0.0
    return pd.Series(scores, dtype=float)


def _score(measure: str, gains: list[float], ideal: list[float], depth: int) -> float:
    """As trec_eval defines them, with the grade itself as the gain, but a grade may be a fraction."""
    if measure == "ndcg":
        found, best = (
            sum(gain / math.log2(rank) for rank, gain in enumerate(one, 2)) for one in (gains, ideal[:depth])
        )
        return found / best
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
    return {"recall": len(ranks) / len(ideal), "mrr": 1 / ranks[0]}[measure]


def summarise(run: Run, qrels: Qrels, weights: Weights | None = None) -> dict[str, float]:
    """The mean of every measure, and the interval of nDCG@10."""
    found = {name: interval(per_query(run, qrels, *measure), weights) for name, measure in MEASURES.items()}
    means = {name: one["mean"] for name, one in found.items()}
    return means | {f"{NDCG}_low": max(0.0, found[NDCG]["low"]), f"{NDCG}_high": found[NDCG]["high"]}
