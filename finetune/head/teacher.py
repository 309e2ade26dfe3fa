"""The teacher for distillation: the base model and BM25, fused and smoothed over nearest neighbours."""

import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor
from torch.nn import functional

from finetune.head.model import times
from searchfit_core.search.inverted_index import score_blocks
from searchfit_core.search.keywords import KeywordIndex

NEIGHBOURS = 3
NEIGHBOUR_KEYWORD_WEIGHT = 0.7

# Beside the base's 1. It is low because a hybrid adds BM25 again, and paraphrases share few words.
KEYWORD_WEIGHT = 0.2
# Multiplies the teacher's standardised scores before the softmax that a student learns.
SHARPNESS = 2.2


def standardise(scores: Tensor) -> Tensor:
    """Each row with mean 0 and deviation 1, or all 0 if it is constant."""
    deviation, mean = torch.std_mean(scores, dim=1, keepdim=True)
    return (scores - mean) / (deviation + 1e-6)


def neighbour_means(vectors: Tensor, words: sparse.sparray) -> sparse.csr_array:
    """A square matrix whose product with a row for each passage gives the mean of its neighbours' rows.

    Neighbours are near in both the passages' `vectors` and their weighted `words`.
    """
    centred, words = functional.normalize(vectors - vectors.mean(0)), sparse.csr_array(normalize(words))
    size, count = len(vectors), min(NEIGHBOURS, len(vectors) - 1)
    nearest = []
    for rows in score_blocks(size, max(words.shape)):
        shared = times(words, torch.from_numpy(words[rows].T.toarray())).T
        close = standardise(centred[rows] @ centred.T) + NEIGHBOUR_KEYWORD_WEIGHT * standardise(shared)
        close.diagonal(rows.start).fill_(-torch.inf)
        nearest.append(close.topk(count).indices)
    columns = torch.cat(nearest).ravel().numpy()
    shares = torch.full(columns.shape, 1 / count).numpy()
    return sparse.csr_array((shares, columns, range(0, len(columns) + 1, count)), shape=(size, size))


class FusedTeacher:
    """Scores every passage for a batch of queries, so no matrix of all queries is ever held."""

    def __init__(
        self, vectors: Tensor, keywords: KeywordIndex, neighbours: sparse.csr_array, neighbour_weight: float
    ) -> None:
        self._vectors, self._keywords = vectors, keywords
        self._neighbours, self._neighbour_weight = neighbours, neighbour_weight

    def scores(self, queries: list[str], vectors: Tensor) -> Tensor:
        """Standardised scores, with a row for each query. `vectors` are the queries' own."""
        by_keywords = torch.from_numpy(self._keywords.scores(self._keywords.terms(queries)))
        fused = standardise(vectors @ self._vectors.T) + KEYWORD_WEIGHT * standardise(by_keywords)
        return standardise(fused.lerp(times(self._neighbours, fused.T).T, self._neighbour_weight))
