"""Comparisons of search systems, and the decision that an evaluation passes on to a deployment."""

from dataclasses import dataclass, field
from typing import Literal

from typing_extensions import TypedDict

from searchfit_core.errors import SearchfitError
from searchfit_core.search.system import SearchSystem

Verdict = Literal["better", "same", "worse"]
JudgedBy = Literal["real", "synthetic"]

FEWEST_QUERIES = 10


class Interval(TypedDict):
    """A mean, with its 95% confidence interval."""

    mean: float
    low: float
    high: float


class Comparison(TypedDict):
    """Two systems on the same `count` cases: `baseline` scores `base`, and `system` scores `tuned`."""

    baseline: str
    system: str
    measure: str
    count: int
    base: float
    tuned: float
    change: Interval


class Standing(TypedDict):
    """How the new systems compare with one search that a cluster has."""

    identity: str | None
    """Tells this search from another. None for the run's own deployment, which bars nothing."""
    comparison: Comparison
    """Of the best new system, by the deciding measure."""
    comparisons: dict[str, list[Comparison]]
    """Of each new system, by every measure that the gate reads."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The part of a report that chooses a system and gates it. An export carries a copy."""

    verdict: Verdict
    """On the best new system, as it is served, against the best search that the user has without it."""
    model_verdict: Verdict
    """On the tuned model against its base, each alone and with no floor, which can hide a bad one."""
    judged_by: JudgedBy
    recommended: str
    definitions: dict[str, SearchSystem]
    """Every system that was scored, by name."""
    existing: dict[str, Standing] = field(default_factory=dict)
    candidate: str | None = None
    """The best new system, if a cluster was asked. Where it is worse, `recommended` is the cluster's."""
    current_queries: dict[str, str] = field(default_factory=dict)
    """The application's search body in that comparison, by the index or alias that it searched."""

    def system(self, name: str | None = None) -> SearchSystem:
        """The system of this name, or else the best new one."""
        name = name or self.candidate or self.recommended
        if name not in self.definitions:
            known = ", ".join(self.definitions)
            raise SearchfitError(f"The report has no system '{name}'. Give --system one of these: {known}.")
        return self.definitions[name]


def verdict_of(comparison: Comparison) -> Verdict:
    """Whether the change is clear: its interval leaves out zero, over enough cases."""
    change = comparison["change"]
    if comparison["count"] < FEWEST_QUERIES:
        return "same"
    return "better" if change["low"] > 0 else "worse" if change["high"] < 0 else "same"
