"""Ranking documents as OpenSearch will: by their best passage, or by keywords in memory or on disk."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import sparse

from searchfit_core.cache import cached_folder
from searchfit_core.corpus.documents import documents
from searchfit_core.files import fingerprint, table_hash
from searchfit_core.progress import progress
from searchfit_core.scratch import batched
from searchfit_core.search.keywords import K1, B, KeywordIndex, count_matrix, idf, tokenizer
from searchfit_core.search.system import DEPTH, Hits

Generated = Mapping[str, Sequence[str]]
"""Each passage's generated queries, by its text."""

SCORES_AT_ONCE = 2**24
logger = logging.getLogger(__name__)

BLOCK_MEGABYTES = 12
# Raise this when a change to the code alters a text's terms.
REVISION = 1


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

    def __init__(
        self, passages: pd.DataFrame, language: str | None = None, generated: Generated | None = None
    ) -> None:
        self.passages, self.language, self.generated = passages, language, generated or {}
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

    def expanded(self, generated: Generated) -> "Collection":
        """The same documents, which keywords find by these queries too."""
        return Collection(self.passages, self.language, generated)

    def keyword_texts(self) -> Iterator[str]:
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
        alike = len(self.ids) == len(self.texts) and not self.generated
        return self._keywords if alike else KeywordIndex(self.texts, self.language)

    @cached_property
    def _keywords(self) -> KeywordIndex:
        return KeywordIndex(list(self.keyword_texts()), self.language)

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


class StoredKeywords:
    """The scores of `KeywordIndex` for a corpus too large for memory, from term counts in blocks on disk."""

    def __init__(self, corpus: Collection, cache: Path) -> None:
        self.corpus, self._cache = corpus, cache

    def expanded(self, generated: Generated) -> "StoredKeywords":
        return StoredKeywords(self.corpus.expanded(generated), self._cache)

    def search(self, queries: Sequence[str], depth: int, among: np.ndarray | None = None) -> list[Hits]:
        """`among` marks the documents that may be hits. A term's rarity is still that in all of them."""
        try:
            return self._search(queries, depth, among)
        except (BadZipFile, EOFError, FileNotFoundError):
            logger.warning("%s is damaged, so it is made again.", self._folder)
            shutil.rmtree(self._folder)
            return self._search(queries, depth, among)

    @cached_property
    def _folder(self) -> Path:
        texts = table_hash(self.corpus.passages[["doc_id", "text"]])
        key = fingerprint(REVISION, texts, self.corpus.language, self.corpus.generated)
        return self._cache / "search" / f"keywords-{key}"

    def _search(self, queries: Sequence[str], depth: int, among: np.ndarray | None) -> list[Hits]:
        terms, asked = _term_counts(queries, self.corpus.language, allow_empty=False)
        scores, found = np.zeros((2, len(queries), depth), np.float32)
        found = found.astype(np.int64)
        for positions, weights in self._weights(terms, among):
            for rows in score_blocks(len(queries), len(positions)):
                both = np.hstack([scores[rows], (asked[rows] @ weights).toarray()])
                best = best_columns(both, depth)
                earlier = np.take_along_axis(found[rows], best.clip(max=depth - 1), 1)
                found[rows] = np.where(best < depth, earlier, positions[(best - depth).clip(min=0)])
                scores[rows] = np.take_along_axis(both, best, 1)
        return [
            dict(zip(self.corpus.names(row[own > 0]), own[own > 0].tolist(), strict=True))
            for row, own in zip(found, scores, strict=True)
        ]

    def _weights(
        self, terms: np.ndarray, among: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        """For each block, its documents' positions, and what each term (a row) adds to their scores."""
        holders, words, total = np.zeros(len(terms)), 0, len(self.corpus)
        for block, ours, theirs in self._blocks(terms):
            holders[ours] += np.diff(block["starts"])[theirs]
            words += block["lengths"].sum()
        rarity, start = idf(holders, total), 0
        for block, ours, theirs in self._blocks(terms):
            lengths, starts = block["lengths"], block["starts"]
            positions, start = np.arange(start, start + len(lengths)), start + len(lengths)
            kept = np.arange(len(lengths)) if among is None else np.flatnonzero(among[positions])
            counts = sparse.csr_array(
                (block["counts"], block["rows"], starts), (len(starts) - 1, len(lengths))
            )
            hits = counts[theirs][:, kept].tocoo()
            damping = K1 * (1 - B + B * lengths[kept][hits.col] * total / words)
            weights = (rarity[ours[hits.row]] * hits.data / (hits.data + damping)).astype(np.float32)
            if hits.nnz:
                shape = len(terms), len(kept)
                yield positions[kept], sparse.csr_array((weights, (ours[hits.row], hits.col)), shape)

    def _blocks(self, terms: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """Each block, and where the terms that it has are among `terms` and among its own."""
        folder, start = cached_folder(self._folder, self._write), 0
        while start < len(self.corpus):
            with (folder / f"{start}.npz").open("rb") as file, np.lib.npyio.NpzFile(file) as block:
                yield block, *np.intersect1d(terms, block["terms"], return_indices=True)[1:]
                start += len(block["lengths"])

    def _write(self, folder: Path) -> None:
        batches = batched((text, len(text)) for text in self.corpus.keyword_texts())
        start = 0
        with progress("Indexing keywords", len(self.corpus)) as advance:
            while texts := [text for batch in islice(batches, BLOCK_MEGABYTES) for text in batch]:
                terms, counts = _term_counts(texts, self.corpus.language, allow_empty=True)
                by_term = counts.tocsc()
                arrays = {"counts": by_term.data, "rows": by_term.indices, "lengths": counts.sum(axis=1)}
                small = {name: one.astype(np.min_scalar_type(int(one.max()))) for name, one in arrays.items()}
                np.savez(folder / f"{start}.npz", terms=terms, starts=by_term.indptr, **small)
                start += len(texts)
                advance(len(texts))


class StoredCollection(Collection):
    """Some or all of a large corpus's documents, with the keyword scores that they have in the whole."""

    def __init__(self, passages: pd.DataFrame, keywords: StoredKeywords) -> None:
        super().__init__(passages, keywords.corpus.language)
        self._stored = keywords
        self._among = None if len(self) == len(keywords.corpus) else keywords.corpus.marks(self.ids)

    def expanded(self, generated: Generated) -> Collection:
        return StoredCollection(self.passages, self._stored.expanded(generated))

    def by_keywords(self, queries: Sequence[str], depth: int = DEPTH) -> list[Hits]:
        return self._stored.search(queries, min(depth, len(self)), self._among)


def _term_counts(
    texts: Sequence[str], language: str | None, *, allow_empty: bool
) -> tuple[np.ndarray, sparse.csr_array]:
    """A 64-bit hash of each term, so that blocks need no common vocabulary, and its count in each text."""
    ids, vocabulary = tokenizer(language).tokenize(
        list(texts), return_as="tuple", allow_empty=allow_empty, show_progress=False
    )
    terms = np.array(sorted(vocabulary, key=vocabulary.__getitem__), object)
    return pd.util.hash_array(terms, categorize=False), count_matrix(ids, len(terms))
