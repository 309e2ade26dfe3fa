"""The five systems that a report compares, and the hybrid weight of the tuned one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from finetune.evaluation.metrics import Interval, Run
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import EQUAL_WEIGHT, Collection, hybrid

# A model with a lexical component already does part of BM25's work, so it starts with the larger share.
LEXICAL_MODEL_WEIGHT = 0.6
WEIGHTS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Runs:
    """What BM25, the base model and the tuned model each find for the same queries."""

    bm25: Run
    base: Run
    tuned: Run

    @classmethod
    def search(
        cls, queries: Mapping[str, str], collection: Collection, base: Encoder, tuned: Encoder
    ) -> "Runs":
        texts = list(queries.values())
        neural = (
            collection.by_vectors(
                model.for_search(texts, "query"), model.for_search(collection.texts, "document")
            )
            for model in (base, tuned)
        )
        return cls(
            *(dict(zip(queries, hits, strict=True)) for hits in (collection.by_keywords(texts), *neural))
        )

    def blend(self, neural: Run, weight: float) -> Run:
        return {query: hybrid(hits, self.bm25[query], weight) for query, hits in neural.items()}

    def systems(self, weights: Mapping[str, float]) -> dict[str, Run]:
        """All five, given the tuned hybrid's weight for each query."""
        return {
            "bm25": self.bm25,
            "base": self.base,
            "tuned": self.tuned,
            "base+bm25": self.blend(self.base, EQUAL_WEIGHT),
            "tuned+bm25": {
                key: hybrid(hits, self.bm25[key], weights[key]) for key, hits in self.tuned.items()
            },
        }


def choose_weight(
    runs: Runs, score: Callable[[Run], pd.Series], default: float
) -> tuple[float, dict[str, float]]:
    """The neural weight to deploy, and a weight for each query that was chosen without that query.

    Reporting each half of the queries at the other half's weight keeps the choice from flattering the figure.
    """
    scores = pd.DataFrame({weight: score(runs.blend(runs.tuned, weight)) for weight in WEIGHTS})
    even, odd = scores.iloc[::2], scores.iloc[1::2]
    crossed = dict.fromkeys(even.index, _best(odd, default)) | dict.fromkeys(odd.index, _best(even, default))
    return _best(scores, default), crossed


def _best(scores: pd.DataFrame, default: float) -> float:
    """The best of the weights that clearly beat the default, if any does."""
    if scores.empty:
        return default
    gains = {weight: Interval.of(scores[weight] - scores[default]) for weight in WEIGHTS}
    return max((w for w in WEIGHTS if gains[w].low > 0), key=lambda w: gains[w].mean, default=default)
