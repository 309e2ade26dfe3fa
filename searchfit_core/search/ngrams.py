"""Character n-grams of words, which match compounds, inflections, typing errors and codes however spelled.

`deploy.index.keywords` builds the cluster's analyser from the same patterns, so Java must read them alike.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import regex
from scipy import sparse

from searchfit_core.search.keywords import count_matrix

SIZE = 4
EDGE = "¦"
"""Marks where a word begins and ends."""
DROPPED = r"\p{M}+|-(?:(?=[A-Za-z-]{0,20}[0-9])|(?<=[0-9][A-Za-z-]{0,20}-))"
"""Combining marks, and the hyphens of a word with a digit, so that KX-TS108 is KXTS108."""
DOUBLED = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
"""Chinese, Japanese and Korean words are about two characters long, so each character counts as two."""
WORD = r"[\p{L}\p{Nd}]+"
MOST_IN_QUERY = 256
"""OpenSearch refuses a search of over 1,024 clauses."""
ALL_NEEDED, MISSING_PERCENT = 3, 40
MINIMUM_SHOULD_MATCH = f"{ALL_NEEDED}<-{MISSING_PERCENT}%"
CLOSE_MISSING_PERCENT, CLOSE_BOOST = 20, 0.5
"""A document that lacks no more of a query's n-grams is a close match, and scores that much more."""

_DROPPED, _DOUBLED, _WORD = map(regex.compile, (DROPPED, DOUBLED, WORD))


def ngrams(text: str) -> list[str]:
    return [gram for word in _words(text) for gram in _of_word(word)]


def needed(counts: np.ndarray) -> np.ndarray:
    """Of so many n-grams in a query, how many a document must have to be a hit: MINIMUM_SHOULD_MATCH."""
    return np.where(counts <= ALL_NEEDED, counts, counts - counts * MISSING_PERCENT // 100)


def needed_to_be_close(counts: np.ndarray) -> np.ndarray:
    return counts - counts * CLOSE_MISSING_PERCENT // 100


def ngram_counts(texts: Sequence[str], *, queries: bool) -> tuple[list[str], sparse.csr_array]:
    """The n-grams of these texts, and how often each text (a row) has each."""
    grams: dict[str, int] = {}

    def count(rows: Sequence[Sequence[str]], known: dict[str, int]) -> sparse.csr_array:
        ids = [[known.setdefault(one, len(known)) for one in row] for row in rows]
        return count_matrix(ids or [[]], len(known))[: len(ids)]

    if queries:
        counts = count([ngrams(text)[:MOST_IN_QUERY] for text in texts], grams)
    else:  # A corpus repeats its words, so each is cut only once.
        words: dict[str, int] = {}
        counts = count([_words(text) for text in texts], words) @ count(list(map(_of_word, words)), grams)
    return list(grams), counts


def _words(text: str) -> list[str]:
    text = _DROPPED.sub("", text)
    return _WORD.findall((text if text.isascii() else _DOUBLED.sub(r"\g<0>\g<0>", text)).lower())


@lru_cache(maxsize=4096)
def _of_word(word: str) -> list[str]:
    marked = f"{EDGE}{word}{EDGE}"
    return [marked[start : start + SIZE] for start in range(len(marked) - SIZE + 1)]
