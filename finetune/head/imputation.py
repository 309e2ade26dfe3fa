"""Vectors for the passages that a time budget leaves unencoded, guessed from their words."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize


def with_guesses(vectors: np.ndarray, encoded: np.ndarray, words: sparse.sparray) -> np.ndarray:
    """A vector for every row of `words`, given the `vectors` of the rows that `encoded` marks.

    A guess leaves the mean towards the encoded passages that share its words, and goes as far as they do.
    """
    words, mean = normalize(words).tocsr(), vectors.mean(axis=0)
    spread = np.linalg.norm(vectors - mean, axis=1).mean()
    guesses = mean + spread * normalize(words @ (words[encoded].T @ (vectors - mean)))
    guesses[encoded] = vectors
    return guesses.astype(np.float32)
