"""The search systems that a report compares."""

from collections.abc import Iterable, Mapping

from searchfit.evaluation.metrics import Run
from searchfit_core.existing_search import CURRENT, LIVE
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.search.ranking import Collection
from searchfit_core.search.served import served
from searchfit_core.search.system import BASE, BM25, EQUAL_WEIGHT, SearchSystem

WEIGHTS = (0.3, EQUAL_WEIGHT, 0.6, 0.7, 0.85, 1.0)
"""The shares of the score that each model is tried with. BM25 has the rest."""
UNTUNED_HYBRID = SearchSystem.hybrid(BASE)
"""What a user can have for nothing, and so what the recommended system is compared with."""


def candidates(models: Iterable[str]) -> list[SearchSystem]:
    """Every system that may be recommended."""
    return [
        SearchSystem.alone(BM25),
        *(SearchSystem.weighted(m, w) for m in models for w in reversed(WEIGHTS)),
    ]


class Runs(dict[str, Run]):
    """What each retriever finds for the same queries."""

    @classmethod
    def search(
        cls, queries: Mapping[str, str], collection: Collection, models: Mapping[str, Encoder]
    ) -> "Runs":
        texts = list(queries.values())
        found = {BM25: collection.by_keywords(texts)} | {
            name: collection.by_vectors(model.for_search(texts, "query"), collection.vectors(model))
            for name, model in models.items()
        }
        return cls({name: dict(zip(queries, hits, strict=True)) for name, hits in found.items()})

    def of(self, system: SearchSystem, queries: Mapping[str, str], floor: float | None) -> Run:
        """A system's hits as they are served. Those of a cluster's own search are as it gave them."""
        if system.name in (CURRENT, LIVE):
            return self[system.name]
        return {
            key: served(system, text, {name: run[key] for name, run in self.items()}, floor)
            for key, text in queries.items()
        }
