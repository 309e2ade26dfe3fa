"""A teacher that costs almost nothing: the base model and BM25, fused and smoothed over neighbours."""

import torch
from scipy import sparse
from torch import Tensor

from finetune.head.arithmetic import times
from searchfit_core.search.fusion import standardise
from searchfit_core.search.keywords import KeywordIndex

# Beside the base's 1. It is low because a hybrid adds BM25 again, and paraphrases share few words.
KEYWORD_WEIGHT = 0.2


class FusedTeacher:
    """Scores every passage for a batch of queries at a time, so no matrix of all queries is ever held."""

    def __init__(
        self, vectors: Tensor, keywords: KeywordIndex, neighbours: sparse.csr_array, neighbour_weight: float
    ) -> None:
        self._vectors, self._keywords = vectors, keywords
        self._neighbours, self._neighbour_weight = neighbours, neighbour_weight

    def scores(self, queries: list[str], vectors: Tensor) -> Tensor:
        """Standardised, so that the scale of no part matters."""
        by_keywords = torch.from_numpy(self._keywords.scores(self._keywords.terms(queries)))
        fused = standardise(vectors @ self._vectors.T) + KEYWORD_WEIGHT * standardise(by_keywords)
        return standardise(fused.lerp(times(self._neighbours, fused.T).T, self._neighbour_weight))
