"""The documents that stand for a large corpus in an evaluation, so that the rest need not be encoded."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from searchfit.evaluation.query_sets import QuerySet
from searchfit.report.data import Pool
from searchfit_core.search.ranking import Collection

# nDCG@10 needs this many competitors, so a query with real judgments gets them even from a full pool.
FEWEST_CANDIDATES = 10

Rankings = Sequence[Iterable[str]]
"""The documents that searches of the whole corpus rank first for a set's queries."""


def pool_in_words(pool: Pool) -> str:
    judged, candidates, others = pool["judged"], pool["candidates"], pool["others"]
    return (
        f"The systems searched a pool of {judged + candidates + others:,} of the {pool['corpus']:,} "
        f"documents: {judged:,} that the queries are about, {candidates:,} that compete with them by "
        f"keywords in the whole corpus, and a sample of {others:,} others. A pool can flatter a model "
        "against keywords."
    )


def choose_pool(
    corpus: Collection, sets: Sequence[tuple[QuerySet, Rankings]], encoded: pd.Series, most: int
) -> tuple[pd.DataFrame, Pool]:
    """The passages of whole documents. Half of `most` go to candidates, and half to a sample of the rest.

    Each set of queries has an equal share of the candidates. The sample begins with the documents in
    `encoded`, whose vectors cost nothing more.
    """
    judged = corpus.marks({key for asked, _ in sets for grades in asked.qrels.values() for key in grades})
    ranked = corpus.marks({key for _, rankings in sets for ranking in rankings for key in ranking}) & ~judged
    sizes = dict(zip(corpus.names(np.flatnonzero(ranked)), corpus.sizes[ranked].tolist(), strict=True))
    candidates = corpus.marks({key for one in sets for key in _best(*one, sizes, most // 2 // len(sets))})
    chosen, room = judged | candidates, most // 2
    for allowed in (corpus.marks(encoded), np.ones(len(corpus), bool)):
        if room > 0 and len(others := np.flatnonzero(allowed & ~chosen)):
            others = np.random.default_rng(0).permutation(others)
            others = others[np.cumsum(corpus.sizes[others]) <= room]
            chosen[others], room = True, room - corpus.sizes[others].sum()
    counts = [int(marks.sum()) for marks in (judged, candidates, chosen & ~judged & ~candidates)]
    pool = Pool(corpus=len(corpus), judged=counts[0], candidates=counts[1], others=counts[2])
    return corpus.passages_of(chosen), pool


def _best(asked: QuerySet, rankings: Rankings, sizes: Mapping[str, int], room: int) -> set[str]:
    """Every query's first candidate, then every query's second, and so on, up to `room` passages."""
    taken: set[str] = set()
    for rank, keys in enumerate(zip_longest(*rankings)):
        for key in keys:
            if room <= 0 and not (asked.real_grades and rank < FEWEST_CANDIDATES):
                return taken
            if key in sizes and key not in taken:
                taken.add(key)
                room -= sizes[key]
    return taken
