"""What an evaluation finds, and what report.json holds."""

from dataclasses import dataclass, field
from typing import Any, Literal

from searchfit.evaluation.floor import Floor
from searchfit.evaluation.identifiers import Identifiers
from searchfit.evaluation.pool import Pool
from searchfit.evaluation.standing import Standing
from searchfit.evaluation.trials import Trial
from searchfit.evaluation.verdict import Evidence, Verdict
from searchfit_core.search.system import SearchSystem

Systems = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Finding:
    """What one kind of evidence shows. `trial` has the queries and grades that decided."""

    trial: Trial
    evidence: list[Evidence]
    verdict: Verdict
    recommended: SearchSystem
    judged_by: Literal["real", "synthetic"]
    basis: str
    floors: dict[str, Floor]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Evaluation:
    """The recommended search system, and the tuned model against its base.

    Attributes:
        verdict: On the tuned model against its base, each alone and with no floor, which can hide a bad one.
        recommended: The key in `systems` of what `deploy` serves.
        comparison: `recommended` (as `tuned`) against the system `baseline` (as `base`).
        weights: Each system's retrievers, and their shares of its score.
        scores: Each system's score by the measure that decided.
        basis: In a sentence or two, the kind of evidence that the verdict rests on.
        evidence: The paired comparisons behind the verdict, the deciding one first.
        systems: Metrics on the real queries if there were any, and otherwise on the held-out ones.
        synthetic_systems: Metrics for finding the passage that each held-out query was written for.
        neural_weight: The model's share of a hybrid score; BM25 has the rest. None without a corpus.
        wins: The queries that gained most, with their hits before and after. `losses` likewise.
        existing: How `candidate` stands against each search that the cluster has, if it was asked.
        candidate: The best new system then. `recommended` names the cluster's search where this is worse.
        floors: Each model's similarity floor, with which its systems were scored, and what that costs.
        pool: The documents that were searched, if the corpus was too large to search whole.
        workbench: Files for the Search Relevance Workbench, which are kept beside the report.
    """

    verdict: Verdict
    judged_by: Literal["real", "synthetic"]
    basis: str
    recommendation: str
    base: str
    evidence: list[Evidence]
    systems: Systems
    recommended: str
    baseline: str
    comparison: Evidence
    weights: dict[str, dict[str, float]] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    synthetic_systems: Systems = field(default_factory=dict)
    neural_weight: float | None = None
    wins: list[dict[str, Any]] = field(default_factory=list)
    losses: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    existing: dict[str, Standing] = field(default_factory=dict)
    candidate: str | None = None
    identifiers: Identifiers | None = None
    floors: dict[str, Floor] = field(default_factory=dict)
    pool: Pool | None = None
    workbench: dict[str, dict[str, Any]] = field(default_factory=dict)
