"""The systems that a report compares, and the hybrid weight of the tuned one."""

from collections.abc import Callable, Mapping

import pandas as pd

from finetune.evaluation.metrics import Interval, Run
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import Collection, fuse
from searchfit_core.search_system import BASE, BM25, TUNED, SearchSystem

# A model with a lexical component already does part of BM25's work, so it starts with the larger share.
LEXICAL_MODEL_WEIGHT = 0.6
WEIGHTS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

SYSTEMS = (
    SearchSystem.alone(BM25),
    SearchSystem.alone(BASE),
    SearchSystem.alone(TUNED),
    SearchSystem.hybrid(BASE),
)


class Runs(dict[str, Run]):
    """What each retriever finds for the same queries."""

    @classmethod
    def search(
        cls, queries: Mapping[str, str], collection: Collection, models: Mapping[str, Encoder]
    ) -> "Runs":
        texts = list(queries.values())
        found = {BM25: collection.by_keywords(texts)} | {
            name: collection.by_vectors(
                model.for_search(texts, "query"), model.for_search(collection.texts, "document")
            )
            for name, model in models.items()
        }
        return cls({name: dict(zip(queries, hits, strict=True)) for name, hits in found.items()})

    def of(self, system: SearchSystem) -> Run:
        return {query: fuse(system, {name: self[name][query] for name in self}) for query in self[BM25]}


def choose_weight(runs: Runs, score: Callable[[Run], pd.Series], default: float) -> tuple[float, Run]:
    """The neural weight to deploy, and each query's hits at a weight that was chosen without that query.

    Reporting each half of the queries at the other half's weight keeps the choice from flattering the figure.
    """
    hybrids = {weight: runs.of(SearchSystem.hybrid(TUNED, weight)) for weight in WEIGHTS}
    scores = pd.DataFrame({weight: score(run) for weight, run in hybrids.items()})
    even, odd = scores.iloc[::2], scores.iloc[1::2]
    crossed = dict.fromkeys(even.index, _best(odd, default)) | dict.fromkeys(odd.index, _best(even, default))
    return _best(scores, default), {query: hybrids[weight][query] for query, weight in crossed.items()}


def _best(scores: pd.DataFrame, default: float) -> float:
    """The best of the weights that clearly beat the default, if any does."""
    if scores.empty:
        return default
    gains = {weight: Interval.of(scores[weight] - scores[default]) for weight in WEIGHTS}
    return max((w for w in WEIGHTS if gains[w].low > 0), key=lambda w: gains[w].mean, default=default)
