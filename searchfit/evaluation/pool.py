"""The documents that stand for a large corpus in an evaluation, so that the rest need not be encoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd

from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.ranking import Collection

# nDCG@10 needs this many competitors, so a query with real judgments gets them even from a full pool.
FEWEST_CANDIDATES = 10


@dataclass(frozen=True)
class Rivals:
    """One set of queries, and the documents that searches of the whole corpus rank first for them."""

    judgments: Judgments
    rankings: Sequence[Iterable[str]]
    real: bool


@dataclass(frozen=True)
class Pool:
    """How many documents were searched, and why each was.

    Attributes:
        corpus: All the documents that there are.
        judged: Those that a judgment names, or that a held-out query was written for.
        candidates: Those that compete with them.
        others: A sample of the rest.
    """

    corpus: int
    judged: int
    candidates: int
    others: int

    def in_words(self) -> str:
        return (
            f"The systems searched a pool of {self.judged + self.candidates + self.others:,} of the "
            f"{self.corpus:,} documents: {self.judged:,} that the queries are about, {self.candidates:,} "
            "that compete with them by keywords in the whole corpus, and a sample of "
            f"{self.others:,} others. A pool can flatter a model against keywords."
        )


def choose_pool(
    corpus: Collection, sets: Sequence[Rivals], encoded: pd.Series, most: int
) -> tuple[pd.DataFrame, Pool]:
    """The passages of whole documents. Half of `most` go to candidates, and half to a sample of the rest.

    Each set of queries has an equal share of the candidates. The sample begins with the documents in
    `encoded`, whose vectors cost nothing more.
    """
    judged = corpus.marks({key for one in sets for grades in one.judgments.qrels.values() for key in grades})
    ranked = corpus.marks({key for one in sets for ranking in one.rankings for key in ranking}) & ~judged
    sizes = dict(zip(corpus.names(np.flatnonzero(ranked)), corpus.sizes[ranked].tolist(), strict=True))
    candidates = corpus.marks({key for one in sets for key in _best(one, sizes, most // 2 // len(sets))})
    chosen, room = judged | candidates, most // 2
    for allowed in (corpus.marks(encoded), np.ones(len(corpus), bool)):
        if room > 0 and len(others := np.flatnonzero(allowed & ~chosen)):
            others = np.random.default_rng(0).permutation(others)
            others = others[np.cumsum(corpus.sizes[others]) <= room]
            chosen[others], room = True, room - corpus.sizes[others].sum()
    counts = (int(marks.sum()) for marks in (judged, candidates, chosen & ~judged & ~candidates))
    return corpus.passages_of(chosen), Pool(len(corpus), *counts)


def _best(rivals: Rivals, sizes: Mapping[str, int], room: int) -> set[str]:
    """Every query's first candidate, then every query's second, and so on, up to `room` passages."""
    taken: set[str] = set()
    for rank, keys in enumerate(zip_longest(*rivals.rankings)):
        for key in keys:
            if room <= 0 and not (rivals.real and rank < FEWEST_CANDIDATES):
                return taken
            if key in sizes and key not in taken:
                taken.add(key)
                room -= sizes[key]
    return taken
