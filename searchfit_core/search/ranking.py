"""Ranking documents as OpenSearch will: by their best passage, or by keywords."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from searchfit_core.corpus.documents import documents
from searchfit_core.files import fingerprint, table_hash
from searchfit_core.search.inverted_index import InvertedIndex, best_columns, score_blocks
from searchfit_core.search.keywords import KeywordIndex
from searchfit_core.search.system import DEPTH, Hits

Generated = Mapping[str, Sequence[str]]
"""Each passage's generated queries, by its text."""

# Raise this when a change to the code alters a text's terms.
REVISION = 2


@dataclass(eq=False)
class Collection:
    """The documents behind a table of passages, in which each document's passages are adjacent."""

    passages: pd.DataFrame
    language: str | None = None
    cache: Path | None = None
    """Where the keyword index is kept, for a corpus that is too large for memory."""
    generated: Generated = field(default_factory=dict)
    whole: "Collection | None" = None

    def __post_init__(self) -> None:
        self._starts = np.flatnonzero(~self.passages["doc_id"].duplicated())
        self._ids = self.passages["doc_id"].iloc[self._starts]
        self._indexes: dict[bool, InvertedIndex] = {}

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

    def part(self, passages: pd.DataFrame) -> "Collection":
        """Some of these documents, with the keyword scores that they have in the whole."""
        return (
            self if len(passages) == len(self.passages) else Collection(passages, self.language, whole=self)
        )

    def expanded(self, generated: Generated) -> "Collection":
        """The same documents, which keywords find by these queries too."""
        return replace(self, generated=generated, whole=self.whole and self.whole.expanded(generated))

    def by_keywords(self, queries: Sequence[str], depth: int = DEPTH, *, ngrams: bool = False) -> list[Hits]:
        whole = self.whole or self
        found = whole._index(ngrams).search(queries, min(depth, len(self)), self._among)
        return [dict(zip(whole.names(rows), scores.tolist(), strict=True)) for rows, scores in found]

    def keyword_scores(
        self,
        queries: Sequence[str],
        wanted: Sequence[Sequence[str]],
        *,
        ngrams: bool = False,
        boost_close: bool = False,
    ) -> list[Hits]:
        """For each query, the scores of these documents, wherever they rank. Those of 0 are left out."""
        whole = self.whole or self
        positions = [whole._positions.get_indexer(keys) for keys in wanted]
        found = whole._index(ngrams).scores(queries, positions, boost_close=boost_close)
        return [
            {key: score for key, score in zip(keys, scores.tolist(), strict=True) if score}
            for keys, scores in zip(wanted, found, strict=True)
        ]

    @cached_property
    def _positions(self) -> pd.Index:
        return pd.Index(self._ids, dtype=object)

    @cached_property
    def _among(self) -> np.ndarray | None:
        return self.whole.marks(self.ids) if self.whole else None

    def _index(self, ngrams: bool) -> InvertedIndex:
        if ngrams not in self._indexes:
            folder = None
            if self.cache:
                texts = table_hash(self.passages[["doc_id", "text"]])
                key = fingerprint(REVISION, texts, self.language, self.generated, ngrams)
                folder = self.cache / "search" / f"keywords-{key}"
            self._indexes[ngrams] = InvertedIndex(
                self._keyword_texts, len(self), self.language, ngrams, folder
            )
        return self._indexes[ngrams]

    def _keyword_texts(self) -> Iterator[str]:
        """What keywords search in each document: its text, and any generated queries."""
        texts = iter(self.passages["text"])
        for document, size in zip(documents(self.passages), self.sizes, strict=True):
            own = islice(texts, size) if self.generated else ()
            yield " ".join([document["text"], *(one for text in own for one in self.generated.get(text, ()))])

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
        return KeywordIndex(self.texts, self.language)

    def by_vectors(self, queries: np.ndarray, passages: np.ndarray, depth: int = DEPTH) -> list[Hits]:
        if len(queries) == 1:  # `@` would wake BLAS's threads, which go on spinning and starve torch's.
            return self.by_passages(1, lambda _: np.einsum("qd,pd->qp", queries, passages), depth)
        return self.by_passages(len(queries), lambda rows: queries[rows] @ passages.T, depth)

    def by_passages(self, count: int, score: Callable[[slice], np.ndarray], depth: int) -> list[Hits]:
        """`score` gives every passage's score for a run of the `count` queries."""
        ranked = []
        for rows in score_blocks(count, len(self.passages)):
            scores = np.maximum.reduceat(score(rows), self._starts, axis=1)
            for row, columns in zip(scores, best_columns(scores, depth), strict=True):
                ranked.append(dict(zip(self.names(columns), row[columns].tolist(), strict=True)))
        return ranked
