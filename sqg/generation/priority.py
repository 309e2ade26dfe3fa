"""Which passages matter most, when not all of them can have queries."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from searchfit_core.corpus.sampling import varied_sample
from searchfit_core.search.keywords import KeywordIndex

MOST_SEARCHES = 5000
HITS = 10


def most_wanted(
    passages: pd.DataFrame, count: int | None, searches: Mapping[str, float], language: str, seed: int
) -> pd.DataFrame:
    """At most `count` passages, in order. A larger count only adds to them.

    First come those that users' searches find by keywords, weighted by how often each is made. Then comes
    the opening passage of every document, varied by subject, then the second of each, and so on.
    """
    if count is None or count >= len(passages):
        return passages
    demand = _demand(passages["text"], searches, language)
    chosen = np.zeros(len(passages), bool)
    chosen[np.argsort(-demand, kind="stable")[: min(count, np.count_nonzero(demand))]] = True
    turns = passages.groupby("doc_id").cumcount().to_numpy()
    for turn in range(turns.max() + 1):
        if not (room := count - int(chosen.sum())):
            break
        rows = np.flatnonzero((turns == turn) & ~chosen)
        chosen[rows[varied_sample(passages["text"].iloc[rows], room, seed)]] = True
    return passages[chosen]


def _demand(texts: pd.Series, searches: Mapping[str, float], language: str) -> np.ndarray:
    """For each passage, the sum over searches of their frequency, divided by its rank among their hits."""
    demand = np.zeros(len(texts))
    if not searches:
        return demand
    frequent = sorted(searches, key=lambda text: (-searches[text], text))[:MOST_SEARCHES]
    index = KeywordIndex(texts.tolist(), language)
    terms, weights = index.terms(frequent), index.weights.T.tocsr()
    for number, text in enumerate(frequent):
        scores = terms[[number]] @ weights
        hits = scores.indices[np.lexsort((scores.indices, -scores.data))[:HITS]]
        demand[hits] += searches[text] / np.arange(1, len(hits) + 1)
    return demand
