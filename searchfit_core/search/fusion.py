"""What untrained methods agree on: the base model, BM25 and latent semantic analysis, fused."""

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from searchfit_core.search.keywords import KeywordIndex

NEURAL, KEYWORD, LATENT = 2.0, 1.0, 0.4
LATENT_DIMENSIONS = 200


def standardise(scores: Tensor) -> Tensor:
    """Each row with mean 0 and deviation 1, or all 0 if it is constant."""
    deviation, mean = torch.std_mean(scores, dim=1, keepdim=True)
    return (scores - mean) / (deviation + 1e-6)


class Fusion:
    """Scores every passage for a batch of queries at a time, so no matrix of all queries is ever held."""

    def __init__(self, vectors: np.ndarray, keywords: KeywordIndex) -> None:
        self._vectors, self._keywords = torch.from_numpy(vectors), keywords
        weights = normalize(keywords.weights)
        topics = randomized_svd(weights, min(LATENT_DIMENSIONS, *weights.shape), n_iter=3, random_state=0)[
            2
        ].T
        self._latent = torch.from_numpy(normalize(weights @ topics))
        self._term_topics = topics * rarity(keywords.weights)[:, None]

    def scores(self, queries: list[str], vectors: np.ndarray) -> np.ndarray:
        terms = self._keywords.terms(queries)
        return (
            NEURAL * standardise(torch.from_numpy(vectors) @ self._vectors.T)
            + KEYWORD * standardise(torch.from_numpy(self._keywords.scores(terms)))
            + LATENT * standardise(torch.from_numpy(terms @ self._term_topics) @ self._latent.T)
        ).numpy()


def rarity(counts: sparse.sparray) -> np.ndarray:
    """BM25's inverse document frequency of each column."""
    holders = (counts > 0).sum(axis=0)
    return np.log1p((counts.shape[0] - holders + 0.5) / (holders + 0.5)).astype(np.float32)
