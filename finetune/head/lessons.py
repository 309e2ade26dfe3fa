"""The queries that the head trains on, and the order in which it meets them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

BATCH = 256
MANY_REAL = 0.25
REAL, LOGGED = "real", "logged"
"""The kinds of a user's query that comes with relevant passages, and of one that comes with none."""


@dataclass(frozen=True)
class Lessons:
    """One entry for each query. A real query counts once, however many passages are relevant to it.

    Attributes:
        queries: `query`, `kind`, `weight` and `row`, the position of its first passage, or -1 without one.
        passages: For each query (a row), 1 at each of its passages.
    """

    queries: pd.DataFrame
    passages: sparse.csr_array

    @classmethod
    def of(cls, pairs: pd.DataFrame, passages: int) -> "Lessons":
        """From a row for each query and passage, with the columns of `queries`."""
        pairs = pairs.reset_index(drop=True)
        first = pairs.index.to_series().groupby([pairs["query"], pairs["kind"]]).transform("first")
        kept, entries = np.unique(np.where(pairs["kind"] == REAL, first, pairs.index), return_inverse=True)
        rows = pairs["row"].to_numpy()
        known, shape = rows >= 0, (len(kept), passages)
        marks = sparse.csr_array((np.ones(known.sum(), np.float32), (entries[known], rows[known])), shape)
        return cls(pairs.iloc[kept], marks.sign())

    def __getitem__(self, rows: np.ndarray) -> "Lessons":
        return Lessons(self.queries.iloc[rows], self.passages[rows])

    @property
    def judged(self) -> float:
        """How far training rests on judgments: 0 with none, and 1 once they have MANY_REAL of the weight."""
        weights = self.queries["weight"]
        return min(1.0, float(weights[self.queries["kind"] == REAL].sum() / weights.sum()) / MANY_REAL)


def draw_batches(weights: pd.Series, steps: int, seed: int) -> np.ndarray:
    """A row of query positions for each step. A query comes up in proportion to its weight, evenly spaced."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights.to_numpy(float)[order])
    size = min(BATCH, len(weights))
    drawn = order[np.searchsorted(ends, np.linspace(0, ends[-1], steps * size, endpoint=False), side="right")]
    return rng.permutation(drawn).reshape(steps, size)
