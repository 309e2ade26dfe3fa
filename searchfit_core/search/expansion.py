"""Document expansion: generated queries as keywords beside a passage, and as a part of its vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from searchfit_core.models.cached_encoder import Encoder

BLENDED_LENGTH = 0.92
"""Queries draw a vector towards every query, and add keywords. At this length, and by the inner product, a
passage that has none competes on equal terms."""


@dataclass(frozen=True)
class Expansion:
    """What an expanded system indexes beside the documents."""

    queries: Mapping[str, Sequence[str]]
    """Each passage's generated queries, by its text."""
    share: float
    """Of a passage's vector, how much comes from its queries."""

    def of(self, passages: Sequence[str]) -> list[Sequence[str]]:
        """The queries of each of these passages. One that the run never saw has none."""
        return [self.queries.get(text, ()) for text in passages]

    def blend(self, encoder: "Encoder", vectors: np.ndarray, queries: Sequence[Sequence[str]]) -> np.ndarray:
        """The vectors to index, from the passages' own and their queries. Without any, one is unchanged."""
        counts = np.array([len(own) for own in queries], int)
        if not counts.any():
            return vectors
        rows, blended = np.flatnonzero(counts), vectors.copy()
        asked = encoder.for_search([query for own in queries for query in own], "query")
        means = _unit(np.add.reduceat(asked, (np.cumsum(counts) - counts)[rows]))
        blended[rows] = BLENDED_LENGTH * _unit((1 - self.share) * vectors[rows] + self.share * means)
        return blended


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
