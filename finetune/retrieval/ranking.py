"""Ranking documents as OpenSearch will: by their best passage, by keywords, or by a blend of the two."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from finetune.retrieval.keywords import KeywordIndex
from searchfit_core.corpus.documents import documents
from searchfit_core.search_system import SearchSystem

Hits = dict[str, float]
"""Scores by document id, best first."""

DEPTH = 100
SCORES_AT_ONCE = 2**24
LOWEST_NORMALISED_SCORE = 0.001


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
        self.passages = passages
        self.texts: list[str] = passages["text"].tolist()
        self.language = language
        self._starts = np.flatnonzero(~passages["doc_id"].duplicated())
        self.ids: list[str] = passages["doc_id"].iloc[self._starts].tolist()

    @cached_property
    def documents(self) -> dict[str, str]:
        """Each document's whole text."""
        return {document["_id"]: document["text"] for document in documents(self.passages)}

    @cached_property
    def rows(self) -> dict[str, range]:
        """Where each document's passages are."""
        ends = [*self._starts[1:], len(self.texts)]
        return dict(zip(self.ids, map(range, self._starts, ends), strict=True))

    @cached_property
    def passage_keywords(self) -> KeywordIndex:
        return self._keywords if len(self.ids) == len(self.texts) else KeywordIndex(self.texts, self.language)

    @cached_property
    def _keywords(self) -> KeywordIndex:
        return KeywordIndex([self.documents[key] for key in self.ids], self.language)

    def by_vectors(self, queries: np.ndarray, passages: np.ndarray, depth: int = DEPTH) -> list[Hits]:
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
        for rows in score_blocks(count, len(self.texts)):
            scores = score(rows)
            for row, columns in zip(scores, best_columns(scores, depth), strict=True):
                ranked.append({self.ids[column]: float(row[column]) for column in columns})
        return ranked


def fuse(system: SearchSystem, found: Mapping[str, Hits]) -> Hits:
    """A system's hits from its retrievers', by OpenSearch's min_max and arithmetic_mean."""
    if len(system.weights) == 1:
        return found[next(iter(system.weights))]
    blended: Hits = {}
    for retriever, weight in system.weights.items():
        hits = found[retriever]
        low, high = min(hits.values(), default=0), max(hits.values(), default=0)
        for key, score in hits.items():
            scaled = (score - low) / (high - low) if high > low else 1
            blended[key] = blended.get(key, 0) + weight * (scaled or LOWEST_NORMALISED_SCORE)
    return dict(sorted(blended.items(), key=lambda hit: -hit[1]))
