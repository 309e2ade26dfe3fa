"""The order in which queries are graded, and the weights that correct a comparison for that order.

This is priority sampling (Duffield, Lund and Thorup, 2007). Any number of queries from the start of the order
is a sample in which each query's chance is known, so grading can stop and go on at any point.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from searchfit_core.files import fingerprint

DEPTH = 5
"""How many hits of each search are graded."""
# A query that is seldom picked weighs much when it is, so the chances are kept within this ratio.
LEAST_DIFFERENCE = 0.3


@dataclass(frozen=True)
class Draw:
    """A query's place in the order. Its chance of an early one is in proportion to `size`."""

    query: str
    frequency: float
    size: float
    priority: float


def difference(first: Sequence[str], second: Sequence[str]) -> float:
    """From 0 for the same first hits in the same order, to 1 for none in common.

    It is the spread that the change in DCG would have if grades were random.
    """
    one, other = ({key: _discount(rank) for rank, key in enumerate(hits[:DEPTH])} for hits in (first, second))
    moved = sum((one.get(key, 0) - other.get(key, 0)) ** 2 for key in sorted({*one, *other}))
    return math.sqrt(moved / sum(2 * _discount(rank) ** 2 for rank in range(DEPTH)))


def grading_order(frequencies: Mapping[str, float], differences: Mapping[str, float]) -> list[Draw]:
    """Frequent queries, and those on which the searches differ much, tend to come first.

    A query on which they agree is a tie that takes no one's time, so it has an ordinary chance.
    """
    leaning = {query: max(one, LEAST_DIFFERENCE) for query, one in differences.items() if one}
    ordinary = fmean(leaning.values()) if leaning else 1.0
    sizes = {query: count * leaning.get(query, ordinary) for query, count in frequencies.items()}
    return _ordered(frequencies, sizes, "grading")


def weights(order: Sequence[Draw], taken: int) -> dict[str, float]:
    """For each of the first `taken` queries, its frequency over its chance of being among them."""
    threshold = order[taken].priority if taken < len(order) else 0.0
    return {one.query: one.frequency * max(1.0, threshold / one.size) for one in order[:taken]}


def thinned(frequencies: Mapping[str, float], most: int) -> dict[str, float]:
    """At most this many queries. The frequent ones are all kept, and each rare one stands for several."""
    return weights(_ordered(frequencies, frequencies, "thinning"), most)


def _ordered(frequencies: Mapping[str, float], sizes: Mapping[str, float], salt: str) -> list[Draw]:
    draws = (
        Draw(query, frequencies[query], size, size / _uniform(salt, query))
        for query, size in sizes.items()
        if size > 0
    )
    return sorted(draws, key=lambda one: -one.priority)


def _uniform(*values: str) -> float:
    """As good as random in (0, 1], and the same after a restart."""
    return (int(fingerprint(*values)[:12], 16) + 1) / 16**12


def _discount(rank: int) -> float:
    return 1 / math.log2(rank + 2)
