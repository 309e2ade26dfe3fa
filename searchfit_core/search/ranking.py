"""Ranking documents as OpenSearch will: by their best passage, or by keywords."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from searchfit_core.corpus.documents import documents
from searchfit_core.search.keywords import KeywordIndex
from searchfit_core.search.system import DEPTH, Hits

SCORES_AT_ONCE = 2**24


def score_blocks(queries: int, width: int) -> Iterator[slice]:
    """Runs of queries whose scores against `width` texts fit in a fixed amount of memory."""
    step = max(1, SCORES_AT_ONCE // width)
    return (slice(start, start + step) for start in range(0, queries, step))


def best_columns(scores: np.ndarray, depth: int) -> np.ndarray:
    """For each row, the columns of its highest scores, best first."""
    depth = min(depth, scores.shape[1])
    top = np.argpartition(-scores, depth - 1, axis=1)[:, :depth]
    order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1, kind="stable")
    return np.take_along_axis(top, order, 1)


class Collection:
    """The documents behind a table of passages, in which each document's passages are adjacent."""

    def __init__(self, passages: pd.DataFrame, language: str | None = None) -> None:
        self.passages, self.language = passages, language
        self._starts = np.flatnonzero(~passages["doc_id"].duplicated())
        self._ids = passages["doc_id"].iloc[self._starts]

    def __len__(self) -> int:
        return len(self._starts)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many passages each document has."""
        return np.diff(self._starts, append=len(self.passages))

    def names(self, positions: np.ndarray) -> list[str]:
        """The ids of the documents at these positions."""
        return self._ids.array.take(positions).to_numpy(object).tolist()

    def marks(self, ids: Iterable[str]) -> np.ndarray:
        """For each document, whether it is one of these."""
        return self._ids.isin(set(ids)).to_numpy()

    def passages_of(self, marks: np.ndarray) -> pd.DataFrame:
        return self.passages[marks.repeat(self.sizes)]

    # What follows holds every text or vector in memory, except for `by_passages`.

    @cached_property
    def texts(self) -> list[str]:
        return self.passages["text"].tolist()

    @cached_property
    def ids(self) -> list[str]:
        return self._ids.tolist()

    @cached_property
    def documents(self) -> dict[str, str]:
        """Each document's whole text."""
        return {document["_id"]: document["text"] for document in documents(self.passages)}

    @cached_property
    def rows(self) -> dict[str, range]:
        """Where each document's passages are."""
        ends = [*self._starts[1:], len(self.texts)]
        return dict(zip(self.ids, map(range, self._starts, ends), strict=True))

    def among(self, hits: Hits) -> Hits:
        """Those of a cluster's hits that are documents of this collection."""
        return {key: score for key, score in hits.items() if key in self.rows}

    @cached_property
    def passage_keywords(self) -> KeywordIndex:
        return self._keywords if len(self.ids) == len(self.texts) else KeywordIndex(self.texts, self.language)

    @cached_property
    def _keywords(self) -> KeywordIndex:
        return KeywordIndex([self.documents[key] for key in self.ids], self.language)

    def by_vectors(self, queries: np.ndarray, passages: np.ndarray, depth: int = DEPTH) -> list[Hits]:
        if len(queries) == 1:  # `@` would wake BLAS's threads, which go on spinning and starve torch's.
            return self.by_passages(1, lambda _: np.einsum("qd,pd->qp", queries, passages), depth)
        return self.by_passages(len(queries), lambda rows: queries[rows] @ passages.T, depth)

    def by_passages(self, count: int, score: Callable[[slice], np.ndarray], depth: int) -> list[Hits]:
        """`score` gives every passage's score for a run of the `count` queries."""
        return self._rank(count, lambda rows: np.maximum.reduceat(score(rows), self._starts, axis=1), depth)

    def by_keywords(self, queries: Sequence[str], depth: int = DEPTH) -> list[Hits]:
        terms = self._keywords.terms(queries)
        ranked = self._rank(len(queries), lambda rows: self._keywords.scores(terms[rows]), depth)
        return [{key: score for key, score in hits.items() if score > 0} for hits in ranked]

    def _rank(self, count: int, score: Callable[[slice], np.ndarray], depth: int) -> list[Hits]:
        ranked = []
        for rows in score_blocks(count, len(self.passages)):
            scores = score(rows)
            for row, columns in zip(scores, best_columns(scores, depth), strict=True):
                ranked.append(dict(zip(self.names(columns), row[columns].tolist(), strict=True)))
        return ranked
