"""BM25, with OpenSearch's formula and default parameters."""

import logging
from collections.abc import Sequence
from functools import lru_cache

import bm25s
import numpy as np
import Stemmer
from scipy import sparse

from searchfit_core.corpus.words import words

# bm25s sets its own logger to DEBUG, which would write to the handlers of any application that has some.
logging.getLogger("bm25s").setLevel(logging.NOTSET)

K1, B = 1.2, 0.75


def stemmer(language: str | None) -> Stemmer.Stemmer | None:
    """Snowball's stemmer for a language code, where it has one. No code is taken as English."""
    try:
        return Stemmer.Stemmer(language or "en")
    except KeyError:
        return None


def tokenizer(language: str | None) -> bm25s.tokenization.Tokenizer:
    return bm25s.tokenization.Tokenizer(
        splitter=lambda text: words(text.replace("’", "'")),  # Stemmers know only the plain apostrophe.
        stopwords="en" if language in (None, "en") else None,
        stemmer=stemmer(language),
    )


@lru_cache(maxsize=1)
def _indexed(
    texts: tuple[str, ...], language: str | None
) -> tuple[bm25s.tokenization.Tokenizer, sparse.csc_array]:
    """Kept, because evaluation indexes the texts that training just did."""
    splitter, index = tokenizer(language), bm25s.BM25(k1=K1, b=B, method="lucene")
    index.index(splitter.tokenize(list(texts), return_as="tuple", show_progress=False), show_progress=False)
    stored = index.scores
    shape = (len(texts), len(stored["indptr"]) - 1)
    return splitter, sparse.csc_array((stored["data"], stored["indices"], stored["indptr"]), shape=shape)


class KeywordIndex:
    """Stemmed BM25 over `texts`.

    Attributes:
        weights: What each term (a column) adds to the score of each text (a row).
    """

    def __init__(self, texts: Sequence[str], language: str | None) -> None:
        self._tokenizer, self.weights = _indexed(tuple(texts), language)

    def terms(self, queries: Sequence[str]) -> sparse.csr_array:
        """How often each query (a row) has each term."""
        ids = self._tokenizer.tokenize(
            list(queries), update_vocab=False, allow_empty=False, show_progress=False
        )
        return count_matrix(ids, self.weights.shape[1])

    def scores(self, terms: sparse.csr_array) -> np.ndarray:
        return (terms @ self.weights.T).toarray()


def count_matrix(rows: Sequence[Sequence[int]] | Sequence[np.ndarray], width: int) -> sparse.csr_array:
    """How often each row holds each id."""
    ends = np.cumsum([0, *map(len, rows)])
    ids = np.concatenate([np.asarray(row, dtype=np.int32) for row in rows])
    counts = sparse.csr_array((np.ones(len(ids), np.float32), ids, ends), shape=(len(rows), width))
    counts.sum_duplicates()
    return counts


def idf(holders: np.ndarray, total: int) -> np.ndarray:
    """BM25's inverse document frequency of terms that so many of `total` texts hold."""
    return np.log1p((total - holders + 0.5) / (holders + 0.5))


def rarity(counts: sparse.sparray) -> np.ndarray:
    """The inverse document frequency of each column."""
    return idf((counts > 0).sum(axis=0), counts.shape[0]).astype(np.float32)
