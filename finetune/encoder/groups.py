"""A passage with all of its queries: the unit of training, so that the passage is encoded once."""

import math
from dataclasses import dataclass, replace

from searchfit_core.errors import SearchfitError


@dataclass(frozen=True)
class Group:
    """A passage and the queries that should find it.

    Attributes:
        weights: How much each query counts. Empty means 1 each.
        negatives: Passages that these queries should not find, besides the others in the batch.
        teacher: For each query, a cross-encoder's raw logits against `(passage, *negatives)`.
    """

    passage: str
    queries: tuple[str, ...]
    weights: tuple[float, ...] = ()
    negatives: tuple[str, ...] = ()
    teacher: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        if len(self.weights) not in (0, len(self.queries)) or len(self.teacher) not in (0, len(self.queries)):
            raise SearchfitError("A group needs one weight and one row of teacher scores a query, or none.")
        if not all(0 <= weight < math.inf for weight in self.weights):
            raise SearchfitError(f"Query weights must be finite and not negative, unlike {self.weights}.")
        if any(len(row) != 1 + len(self.negatives) for row in self.teacher):
            raise SearchfitError("A row of teacher scores needs one for the passage and one a negative.")

    def split(self, size: int | None) -> list["Group"]:
        """This group in parts of at most `size` queries. A group with no queries has no parts."""
        step = size or len(self.queries) or 1
        parts = [slice(start, start + step) for start in range(0, len(self.queries), step)]
        return [
            replace(self, queries=self.queries[part], weights=self.weights[part], teacher=self.teacher[part])
            for part in parts
        ]


def text_key(text: str) -> str:
    """What duplicates share: the text without its case and spacing."""
    return " ".join(text.casefold().split())
