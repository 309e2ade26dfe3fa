"""The report. It is what `evaluate` returns and report.json holds, so nested values are plain dicts."""

from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Literal

from typing_extensions import TypedDict

from searchfit_core.migrations import FORMAT
from searchfit_core.search.decision import Comparison, Decision, Interval

Metrics = dict[str, dict[str, float]]
"""Each system's value of each measure."""
UNSTORED = ("path", "cluster", "cost")
GradedBy = Literal["people", "language model", "small judge"]


class Floor(TypedDict):
    """The similarity below which a model's hits are dropped, so that nonsense finds little or nothing."""

    cosine: float | None
    """None if even the lowest floor cost too much. The other figures are then of that one."""
    measure: str
    change: Interval
    """What it does to the nDCG of the queries that it costs most, which `measure` names."""
    silenced: float
    """The share of further nonsense queries that get no hit from the model."""
    nonsense_hits: float
    """How many of its hits such a query has on a first page, on average."""


class Identifiers(TypedDict):
    """The share of queries for a code that have its document first, by system and by the model's own hits."""

    count: int
    examples: list[str]
    first: dict[str, float]
    model_alone: float


class Pool(TypedDict):
    """How many documents a large corpus has, and how many of them were searched for each reason."""

    corpus: int
    judged: int
    candidates: int
    others: int


class Cost(TypedDict):
    """What serving the best new system's model takes."""

    query_ms: float
    """The median time to embed a query, on the machine that evaluated it."""
    model_bytes: int
    passages: int
    vector_bytes: int
    """Of the passages' vectors and their graph, by OpenSearch's formula."""


@dataclass(frozen=True, kw_only=True)
class _Findings(Decision):
    format: int = FORMAT
    path: str = ""
    """Of report.html."""
    recommendation: str
    basis: str
    """In a sentence or two, the kind of evidence that the verdict rests on."""
    graded_by: GradedBy | None
    """What graded the results that decided. None if nothing could be measured."""
    base: str
    evidence: list[Comparison]
    """The comparisons behind `model_verdict`, the most telling one first."""
    systems: Metrics
    """On the real queries or rows if there were any, and otherwise on the held-out ones."""
    weights: dict[str, dict[str, float]]
    baseline: str
    comparison: Comparison | None
    """Of the best new system with `baseline`, if anything was measured. Its change is the rule's estimate."""
    warnings: list[str] = field(default_factory=list)

    def stored(self) -> dict[str, Any]:
        """The contents of report.json, which hold wherever the folder is moved."""
        return {key: value for key, value in asdict(self).items() if key not in UNSTORED}

    def _repr_html_(self) -> str:
        page = escape(Path(self.path).read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" title="Report" width="100%" height="720"></iframe>'


@dataclass(frozen=True, kw_only=True)
class LabelReport(_Findings):
    """A model that was trained on a labelled table against its base, on rows that chose nothing."""


@dataclass(frozen=True, kw_only=True)
class Report(_Findings):
    """The recommended search system, and the tuned model against its base."""

    neural_weight: float
    """The model's share in the recommended system if that is a hybrid, and else in the tuned model's."""
    scores: dict[str, float] = field(default_factory=dict)
    """By the measure that decided."""
    more_judgments: int | None = None
    """About how many more judged queries would settle a verdict that is still open."""
    synthetic_systems: Metrics
    """For finding the passage that each held-out query was written for."""
    identifiers: Identifiers | None = None
    floors: dict[str, Floor] = field(default_factory=dict)
    pool: Pool | None = None
    wins: list[dict[str, Any]] = field(repr=False)
    """The queries that gain most over `baseline`, with their hits before and after. `losses` likewise."""
    losses: list[dict[str, Any]] = field(repr=False)
    frequent: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The frequent searches that change most, like `wins`, with how often each is asked (`count`) and the
    share of its first ten hits that is `replaced`."""
    queries: dict[str, Any] = field(repr=False)
    cluster: Metrics = field(default_factory=dict)
    """Of the deployed index's searches, by `--mode`, if a cluster was asked."""
    cost: Cost | None = field(default=None, compare=False)
    """It is in run.json, so that no timing keeps report.json from being the same for the same inputs."""
