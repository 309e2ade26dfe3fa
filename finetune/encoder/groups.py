"""Training examples as groups, each a passage with all of its queries, and groups laid out as a batch."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Group:
    """A passage and the queries that should find it. The passage is encoded once for all of them.

    Attributes:
        weights: How much each query counts. Empty means 1 each.
        negatives: Passages that these queries should not find, besides the others in the batch.
    """

    passage: str
    queries: tuple[str, ...]
    weights: tuple[float, ...] = ()
    negatives: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.weights) not in (0, len(self.queries)):
            raise SearchfitError("A group needs one weight a query, or none.")
        if not all(0 <= weight < math.inf for weight in self.weights):
            raise SearchfitError(f"Query weights must be finite and not negative, unlike {self.weights}.")

    def split(self, size: int | None) -> list["Group"]:
        """This group in parts of at most `size` queries. A group with no queries has no parts."""
        step = size or len(self.queries) or 1
        parts = [slice(start, start + step) for start in range(0, len(self.queries), step)]
        return [replace(self, queries=self.queries[part], weights=self.weights[part]) for part in parts]


def text_key(text: str) -> str:
    """What duplicates share: the text without its case and spacing."""
    return " ".join(text.casefold().split())


def with_negatives(groups: list[Group], given: Mapping[str, Sequence[str]], count: int) -> list[Group]:
    """Add up to `count` hard negatives to each group, taken from each of its queries in turn."""
    found = [
        dict.fromkeys(filter(None, chain(*zip_longest(*(given.get(query, ()) for query in group.queries)))))
        for group in groups
    ]
    if total := sum(map(len, found)):
        used = sum(min(len(texts), count) for texts in found)
        advice = f" --hard-negatives allows {count} a passage." if used < total else ""
        logger.info("Training with %d of the %d hard negatives given for its queries.%s", used, total, advice)
    return [
        replace(group, negatives=tuple(texts)[:count]) for group, texts in zip(groups, found, strict=True)
    ]


@dataclass(frozen=True)
class Batch:
    """The distinct texts of a step, and arrays with a row for each query.

    Attributes:
        targets: The position of the query's own passage.
        related: For each passage (a column), whether it must not serve as a negative.
    """

    queries: list[str]
    passages: list[str]
    targets: np.ndarray
    weights: np.ndarray
    related: np.ndarray


class BatchBuilder:
    """Lays groups out as a batch. It knows every query's positives, so that none serves as its negative."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.positives: dict[int, list[int]] = defaultdict(list)
        for group in groups:
            passage = _key(group.passage)
            for query in group.queries:
                self.positives[_key(query)].append(passage)

    def __call__(self, groups: Sequence[Group]) -> Batch:
        passages = {_key(text): text for group in groups for text in (*group.negatives, group.passage)}
        column = {key: number for number, key in enumerate(passages)}
        queries = [query for group in groups for query in group.queries]
        related = np.zeros((len(queries), len(passages)), dtype=bool)
        for row, key in enumerate(map(_key, queries)):
            related[row, [column[known] for known in (key, *self.positives[key]) if known in column]] = True
        targets = [column[_key(group.passage)] for group in groups for _ in group.queries]
        weights = [weight for group in groups for weight in group.weights or [1.0] * len(group.queries)]
        return Batch(
            queries, list(passages.values()), np.array(targets), np.array(weights, "float32"), related
        )


def _key(text: str) -> int:
    """A hash of `text_key`, so that no second copy of the corpus is held."""
    return hash(text_key(text))
