"""Putting one set of queries to every search system, and scoring what each finds."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from searchfit.evaluation.metrics import Qrels, Run, per_query
from searchfit.evaluation.systems import Runs
from searchfit.evaluation.verdict import Evidence
from searchfit_core.search.system import BASE, TUNED, SearchSystem


@dataclass(frozen=True)
class Trial:
    """Queries, what the retrievers found for them, and the grades that the hits are scored by.

    Every system is scored as it is served, with the rule for identifiers and its model's floor.

    Attributes:
        floors: The similarity floor of each model that has one.
        hidden: For a query, the documents that are taken out of its hits, such as the one it was written for.
    """

    measure: str
    queries: Mapping[str, str]
    qrels: Qrels
    runs: Runs
    hidden: Mapping[str, Collection[str]] = field(default_factory=dict)
    depth: int = 10
    floors: Mapping[str, float | None] = field(default_factory=dict)
    _scores: dict[str, pd.Series] = field(default_factory=dict, init=False, compare=False)

    def hits(self, system: SearchSystem) -> Run:
        run = self.runs.of(system, self.queries, self.floors.get(system.model) if system.model else None)
        return {
            query: {key: score for key, score in hits.items() if key not in self.hidden.get(query, ())}
            for query, hits in run.items()
        }

    def score(self, system: SearchSystem) -> pd.Series:
        """nDCG for each query."""
        if (key := repr(system.weights)) not in self._scores:
            self._scores[key] = per_query(self.hits(system), self.qrels, "ndcg", self.depth)
        return self._scores[key]

    def scores(self, systems: Iterable[SearchSystem]) -> pd.DataFrame:
        return pd.DataFrame({system.name: self.score(system) for system in systems})

    def compare(self, before: SearchSystem, after: SearchSystem) -> Evidence:
        return Evidence.of(self.measure, self.score(before), self.score(after))

    def evidence(self, model: str = TUNED) -> Evidence:
        """A tuned model against its base, each alone."""
        return self.compare(SearchSystem.alone(BASE), SearchSystem.alone(model))
