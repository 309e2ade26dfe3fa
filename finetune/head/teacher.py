"""A teacher that costs almost nothing: the base model, BM25 and latent semantic analysis, fused."""

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn.functional import embedding_bag

from finetune.retrieval.keywords import KeywordIndex
from finetune.retrieval.ranking import score_blocks
from searchfit_core.errors import SearchfitError

NEURAL, KEYWORD, LATENT = 2.0, 1.0, 0.4
LATENT_DIMENSIONS = 200
NEIGHBOURS = 5


def standardise(scores: Tensor) -> Tensor:
    """Each row with mean 0 and deviation 1, or all 0 if it is constant."""
    deviation, mean = torch.std_mean(scores, dim=1, keepdim=True)
    return (scores - mean) / (deviation + 1e-6)


class FusedTeacher:
    """Scores every passage for a batch of queries at a time, so no matrix of all queries is ever held."""

    def __init__(
        self, vectors: np.ndarray, keywords: KeywordIndex, neighbour_weight: float, seed: int
    ) -> None:
        if not np.isfinite(vectors).all() or np.ptp(vectors, axis=0).max() < 1e-6:
            raise SearchfitError(
                "The base model gives every passage the same vector, or vectors that are not numbers, so it "
                "cannot teach. Check that the passages differ, or choose another --base."
            )
        self._vectors, self._keywords = torch.from_numpy(vectors), keywords
        self._neighbour_weight = neighbour_weight
        weights = normalize(keywords.weights)
        topics = randomized_svd(weights, min(LATENT_DIMENSIONS, *weights.shape), n_iter=3, random_state=seed)[
            2
        ].T
        self._latent = torch.from_numpy(normalize(weights @ topics))
        self._term_topics = topics * rarity(keywords.weights)[:, None]
        if neighbour_weight:
            blocks = score_blocks(len(vectors), len(vectors))
            self._neighbours = torch.cat([self._nearest(rows) for rows in blocks])

    def scores(self, queries: list[str], vectors: Tensor) -> Tensor:
        """Standardised, so that the scale of no part matters."""
        terms = self._keywords.terms(queries)
        fused = (
            NEURAL * standardise(vectors @ self._vectors.T)
            + KEYWORD * standardise(torch.from_numpy(self._keywords.scores(terms)))
            + LATENT * standardise(torch.from_numpy(terms @ self._term_topics) @ self._latent.T)
        )
        if self._neighbour_weight:
            around = embedding_bag(self._neighbours, fused.T.contiguous(), mode="mean").T
            fused = fused.lerp(around, self._neighbour_weight)
        return standardise(fused)

    def _nearest(self, rows: slice) -> Tensor:
        close = NEURAL * standardise(self._vectors[rows] @ self._vectors.T)
        close += standardise(self._latent[rows] @ self._latent.T)
        close.diagonal(rows.start).fill_(-torch.inf)
        return close.topk(min(NEIGHBOURS, len(self._vectors) - 1)).indices


def rarity(counts: sparse.sparray) -> np.ndarray:
    """BM25's inverse document frequency of each column."""
    holders = (counts > 0).sum(axis=0)
    return np.log1p((counts.shape[0] - holders + 0.5) / (holders + 0.5)).astype(np.float32)
