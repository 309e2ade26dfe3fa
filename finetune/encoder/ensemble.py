"""The teacher for the encoder: one or more embedding models, added up and smoothed over neighbours."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import normalize

from finetune.head.neighbours import neighbour_means
from finetune.head.teacher import FusedTeacher
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.search.keywords import KeywordIndex

NEIGHBOUR_WEIGHT = 0.2
SPREAD_SAMPLE = 500


class Ensemble:
    """Ranks `passages` for any of `queries`.

    Attributes:
        passages: Every model's vectors side by side, centred and of unit length.
        spreads: For each model, the standard deviation of a query's scores.
    """

    def __init__(
        self, models: Sequence[Encoder], passages: list[str], queries: Sequence[str], language: str | None
    ) -> None:
        self._rows = {query: row for row, query in enumerate(dict.fromkeys(queries))}
        asked = [torch.from_numpy(model.for_search(list(self._rows), "query")) for model in models]
        held = [torch.from_numpy(model.for_search(passages, "document")) for model in models]
        step = len(self._rows) // SPREAD_SAMPLE + 1
        self.spreads = [
            float((one[::step] @ other.T).std(1).mean().clamp(min=1e-6))
            for one, other in zip(asked, held, strict=True)
        ]
        self._queries = torch.cat([one / spread for one, spread in zip(asked, self.spreads, strict=True)], 1)
        self.passages = normalize(torch.cat([normalize(one - one.mean(0)) for one in held], 1))
        keywords = KeywordIndex(passages, language)
        neighbours = neighbour_means(self.passages, keywords.weights)
        self._fused = FusedTeacher(torch.cat(held, 1), keywords, neighbours, NEIGHBOUR_WEIGHT)

    def scores(self, queries: list[str]) -> np.ndarray:
        """Standardised, with a row for each query."""
        return self._fused.scores(queries, self._queries[[self._rows[query] for query in queries]]).numpy()
