"""The rule: start from the defaults, and weigh each piece of evidence by its error.

The systems' true scores have a joint normal prior, in which systems that are alike score alike. Evidence
observes their differences, with the noise of its sample and the error of its kind. `benchmarks/verdicts.py`
measures those errors, and checks the result.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from searchfit.evaluation.metrics import Weights, around, shares
from searchfit_core.search.decision import Interval
from searchfit_core.search.system import BASE, BM25, NGRAMS, TUNED, SearchSystem

# What a system is expected to lose against the default, in nDCG@10.
OTHER_WEIGHT, OTHER_MODEL, OTHER_KIND, NOT_EXPANDED = 0.12, 0.005, 0.025, 0.03
USUAL_WEIGHT = 0.7
# How much collections differ in what each part of a system is worth, as standard deviations.
KEYWORDS, WEIGHT, KIND, TUNING, EXPANSION, UNKNOWN = 0.11, 0.012, 0.006, 0.03, 0.035, 0.1
ALIKE_WEIGHTS = 0.35
# Systems that differ more from query to query also differ more on average. This is the ratio of variances.
SPREAD = 0.008
# A few queries often miss the rare large differences, so a few imaginary ones with this deviation are added.
IMAGINARY_QUERIES, IMAGINARY_DEVIATION = 3, 0.2
UNJUDGED = 0.2
"""The error in the score of a system whose hits all have estimated grades."""
SMALLEST_GAIN = 0.01
"""No more judgments are asked for in order to tell a smaller change from none."""
SETTLING = 2.8
"""A change of this many standard errors is seen four times in five."""


@dataclass(frozen=True)
class Evidence:
    """Each system's score (a column) for each query (a row).

    Attributes:
        error: How wrong such evidence remains with any number of queries, as a multiple of the prior's
            standard deviation. It is 0 for people's judgments.
        bias: By how much it flatters a model alone against keywords alone.
        unjudged: For a system, the share of its hits whose grades were estimated.
    """

    scores: pd.DataFrame
    weights: Weights = field(default_factory=dict)
    error: float = 0.0
    bias: float = 0.0
    unjudged: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def _shares(self) -> np.ndarray:
        return shares(self.scores.index, self.weights)

    @property
    def count(self) -> float:
        """The number of equally weighted queries that would be as telling."""
        return float(1 / (self._shares @ self._shares))

    @property
    def means(self) -> np.ndarray:
        return self._shares @ self.scores.to_numpy()

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the scores of one query."""
        return np.cov(self.scores.to_numpy(), rowvar=False)


class Estimate:
    """The systems' scores in the light of all evidence, which has the same columns as `systems` has names.

    A system of None is one whose parts are unknown, such as the search that is live. `defaults` has one
    system for each model, the preferred one first.
    """

    def __init__(
        self,
        systems: Mapping[str, SearchSystem | None],
        defaults: Sequence[SearchSystem],
        evidence: Sequence[Evidence],
    ) -> None:
        self._names, self._evidence = pd.Index(systems), evidence
        mean, covariance, imaginary = _prior(list(systems.values()), defaults)
        if evidence:
            covariance = covariance + SPREAD * evidence[0].covariance
        weights = np.array([one.model_weight if one else USUAL_WEIGHT for one in systems.values()])
        self._queries = [
            (len(one.scores) * one.covariance + IMAGINARY_QUERIES * imaginary)
            / (len(one.scores) + IMAGINARY_QUERIES)
            for one in evidence
        ]
        alike = imaginary / np.sqrt(np.outer(imaginary.diagonal(), imaginary.diagonal()))
        self._noises = []
        for one, query in zip(evidence, self._queries, strict=True):
            guessed = UNJUDGED * np.array([one.unjudged.get(name, 0) for name in systems])
            flattered = one.bias / 2 * weights
            errors = (
                one.error**2 * covariance
                + np.outer(guessed, guessed) * alike
                + np.outer(flattered, flattered)
            )
            self._noises.append(query / one.count + errors)
        differences = np.diff(np.eye(len(systems)), axis=0)
        self._seen = [one.means - one.bias * weights for one in evidence]
        for seen, noise in zip(self._seen, self._noises, strict=True):
            both = differences @ (covariance + noise) @ differences.T
            gain = np.linalg.solve(both, differences @ covariance).T @ differences
            mean = mean + gain @ (seen - mean)
            covariance = covariance - gain @ covariance
        self._means = pd.Series(mean, self._names)

    def best(self, names: Iterable[str]) -> str:
        return str(self._means[list(names)].idxmax())

    def change(self, baseline: str, system: str) -> Interval:
        """What `system` gains, with a 95% interval. There must be evidence.

        The prior draws the estimate in, which undoes the luck of the best of many. A collection may be unlike
        any that the prior knows, so it does that by at most a standard error, and never narrows the interval.
        """
        contrast = self._contrast(baseline, system)
        if not contrast.any():
            return around(0.0, 0.0)
        precisions = [1 / (contrast @ noise @ contrast) for noise in self._noises]
        seen = np.average([contrast @ one for one in self._seen], weights=precisions)
        error = 1 / math.sqrt(sum(precisions))
        mean = np.clip(contrast @ self._means, seen - error, seen + error)
        freedom = max(1, sum(one.count for one in self._evidence) - 1)
        return around(float(mean), stats.t.ppf(0.975, freedom) * error)

    def queries_to_settle(self, baseline: str, system: str) -> int:
        """About how many judged queries in all would show the change, if it is as large as it seems."""
        contrast = self._contrast(baseline, system)
        size = max(abs(self.change(baseline, system)["mean"]), SMALLEST_GAIN)
        return math.ceil(contrast @ self._queries[0] @ contrast * (SETTLING / size) ** 2)

    def _contrast(self, baseline: str, system: str) -> np.ndarray:
        return (self._names == system).astype(float) - (self._names == baseline)


def _prior(
    systems: Sequence[SearchSystem | None], defaults: Sequence[SearchSystem]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and covariance of the systems' scores, and the covariance of an imaginary query's."""
    known = [one or defaults[-1] for one in systems]
    parts = pd.DataFrame([one.weights for one in known]).fillna(0)
    weights, expanded = np.array([(one.model_weight, one.expanded) for one in known], float).T
    kinds = np.array([_kind(one) if one else "" for one in systems])
    same_kind, apart = kinds[:, None] == kinds, abs(weights[:, None] - weights)
    # Good queries can move a model as far from its base as any other model is.
    spreads = {TUNED: UNKNOWN if defaults[0].expanded else TUNING}
    # N-grams have no effect of their own: a collection that wants more of BM25 wants more of them too.
    effects = [
        KEYWORDS * (1 - weights),
        KEYWORDS * (1 - weights) ** 2,
        EXPANSION * expanded,
        EXPANSION * expanded * (1 - weights),
        UNKNOWN * (kinds == ""),
        *(spreads.get(name, UNKNOWN) * parts[name] for name in parts if name not in (BASE, BM25, NGRAMS)),
    ]
    smooth = np.exp(-((apart / ALIKE_WEIGHTS) ** 2) / 2) * (WEIGHT**2 + KIND**2 * same_kind)
    imaginary = np.exp(-apart) + same_kind * np.outer(weights, weights) / 2 + np.eye(len(known)) / 50
    return (
        -np.array([_expected_loss(one, defaults) for one in known]),
        smooth + sum(np.outer(one, one) for one in effects),
        IMAGINARY_DEVIATION**2 * imaginary,
    )


def _kind(system: SearchSystem) -> str:
    """The same for systems that differ only in their weights. A model alone is the end of a min-max line."""
    return repr((sorted(one.name for one in system.retrievers), _blend(system), system.expanded))


def _blend(system: SearchSystem) -> str:
    return "min_max" if system.fusion == "fallback" else system.fusion


def _expected_loss(system: SearchSystem, defaults: Sequence[SearchSystem]) -> float:
    own = next((one for one in defaults if one.model == system.model), defaults[-1])
    best_weight = own.model_weight if _blend(own) == _blend(system) else USUAL_WEIGHT
    return (
        OTHER_WEIGHT * (system.model_weight - best_weight) ** 2
        + OTHER_MODEL * (system.model != defaults[0].model)
        + OTHER_KIND * (_kind(system) != _kind(own))
        + NOT_EXPANDED * (defaults[0].expanded and not system.expanded)
    )
