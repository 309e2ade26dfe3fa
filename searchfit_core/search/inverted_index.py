"""BM25 on words or n-grams, from blocks of postings that are held in memory or mapped from disk."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from searchfit_core.cache import cached_folder
from searchfit_core.progress import progress
from searchfit_core.scratch import batched
from searchfit_core.search.keywords import K1, B, count_matrix, idf, tokenizer
from searchfit_core.search.ngrams import CLOSE_BOOST, needed, needed_to_be_close, ngram_counts

logger = logging.getLogger(__name__)

SCORES_AT_ONCE = 2**24
BLOCK_MEGABYTES = 12


class Block(NamedTuple):
    """The postings of a run of documents. A term is a 64-bit hash, so blocks need no common vocabulary."""

    terms: np.ndarray
    """In ascending order."""
    starts: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    lengths: np.ndarray

    def find(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these terms, where its postings start and how many it has."""
        first, last = (self.starts[self.terms.searchsorted(terms, side)] for side in ("left", "right"))
        return first, last - first


@dataclass
class InvertedIndex:
    """The `total` documents that `texts` yields. With `folder`, they need not fit in memory."""

    texts: Callable[[], Iterator[str]]
    total: int
    language: str | None
    ngrams: bool = False
    folder: Path | None = None

    def search(
        self, queries: Sequence[str], depth: int, among: np.ndarray | None = None
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each query's best documents, as positions and scores. N-grams make a hit only where most match.

        `among` marks the documents that may be hits. A term's rarity is still that in all of them.
        """
        scores, found = np.zeros((len(queries), depth), np.float32), np.zeros((len(queries), depth), np.int64)
        terms, asked = self._term_counts(queries, queries=True)
        least = needed(asked.sum(axis=1))[:, None]
        for start, weights in self._weights(terms):
            held = weights.sign() if self.ngrams else None
            for rows in score_blocks(len(queries), weights.shape[1]):
                own = (asked[rows] @ weights).toarray()
                if held is not None:
                    own *= (asked[rows] @ held).toarray() >= least[rows]
                if among is not None:
                    own *= among[start : start + weights.shape[1]]
                both = np.hstack([scores[rows], own])
                best = best_columns(both, depth)
                earlier = np.take_along_axis(found[rows], best.clip(max=depth - 1), 1)
                found[rows] = np.where(best < depth, earlier, start + best - depth)
                scores[rows] = np.take_along_axis(both, best, 1)
        return [(row[own > 0], own[own > 0]) for row, own in zip(found, scores, strict=True)]

    def scores(
        self, queries: Sequence[str], wanted: Sequence[np.ndarray], *, boost_close: bool = False
    ) -> list[np.ndarray]:
        """For each query, the scores of the documents at these positions, hits or not."""
        sizes = [len(one) for one in wanted]
        owners, positions = np.repeat(np.arange(len(queries)), sizes), np.concatenate(wanted).astype(int)
        terms, asked = self._term_counts(queries, queries=True)
        scores, close = np.zeros(len(positions), np.float32), needed_to_be_close(asked.sum(axis=1))
        for start, weights in self._weights(terms):
            inside = np.flatnonzero((positions >= start) & (positions < start + weights.shape[1]))
            columns, places = np.unique(positions[inside] - start, return_inverse=True)
            chosen = weights[:, columns]
            for rows in score_blocks(len(queries), max(len(columns), 1)):
                own = (asked[rows] @ chosen).toarray()
                if boost_close:
                    own *= 1 + CLOSE_BOOST * ((asked[rows] @ chosen.sign()).toarray() >= close[rows, None])
                here = (owners[inside] >= rows.start) & (owners[inside] < rows.stop)
                scores[inside[here]] = own[owners[inside[here]] - rows.start, places[here]]
        return np.split(scores, np.cumsum(sizes)[:-1])

    def _weights(self, terms: np.ndarray) -> Iterator[tuple[int, sparse.csr_array]]:
        """For each block, its first document's position, and what each term (a row) adds to each score."""
        places = [block.find(terms) for block in self._blocks]
        holders = np.sum([sizes for _, sizes in places], axis=0)
        rarity, start = idf(holders, self.total).astype(np.float32), 0
        for block, (firsts, sizes) in zip(self._blocks, places, strict=True):
            ends = np.cumsum(sizes)
            postings = np.arange(sizes.sum()) + (firsts - ends + sizes).repeat(sizes)
            rows, counts = block.rows[postings], block.counts[postings]
            damping = (K1 * (1 - B + B * block.lengths / self._mean_length)).astype(np.float32)
            weights = rarity.repeat(sizes) * counts / (counts + damping[rows])
            shape = len(terms), len(block.lengths)
            yield start, sparse.csr_array((weights, rows, np.append(0, ends)), shape)
            start += len(block.lengths)

    @cached_property
    def _mean_length(self) -> float:
        return float(sum(block.lengths.sum() for block in self._blocks)) / self.total or 1.0

    @cached_property
    def _blocks(self) -> list[Block]:
        if not self.folder:
            return list(self._built())
        try:
            return list(self._stored(self.folder))
        except (ValueError, EOFError, FileNotFoundError):
            logger.warning("%s is damaged, so it is made again.", self.folder)
            shutil.rmtree(self.folder)
            return list(self._stored(self.folder))

    def _stored(self, folder: Path) -> Iterator[Block]:
        def write(draft: Path) -> None:
            start = 0
            with progress("Indexing keywords", self.total) as advance:
                for block in self._built():
                    for name, array in block._asdict().items():
                        np.save(draft / f"{start}-{name}.npy", array)
                    start += len(block.lengths)
                    advance(len(block.lengths))

        folder, start = cached_folder(folder, write), 0
        while start < self.total:
            block = Block(*(np.load(folder / f"{start}-{name}.npy", mmap_mode="r") for name in Block._fields))
            start += len(block.lengths)
            yield block

    def _built(self) -> Iterator[Block]:
        batches = batched((text, len(text)) for text in self.texts())
        while texts := [text for batch in islice(batches, BLOCK_MEGABYTES) for text in batch]:
            terms, counts = self._term_counts(texts, queries=False)
            order = terms.argsort()
            by_term = counts.tocsc()[:, order]
            arrays = by_term.indices, by_term.data, counts.sum(axis=1)
            small = (one.astype(np.min_scalar_type(int(one.max(initial=0)))) for one in arrays)
            yield Block(terms[order], by_term.indptr.astype(np.int64), *small)

    def _term_counts(self, texts: Sequence[str], *, queries: bool) -> tuple[np.ndarray, sparse.csr_array]:
        if self.ngrams:
            terms, counts = ngram_counts(texts, queries=queries)
        else:
            ids, vocabulary = tokenizer(self.language).tokenize(
                list(texts), return_as="tuple", allow_empty=not queries, show_progress=False
            )
            terms, counts = sorted(vocabulary, key=vocabulary.__getitem__), count_matrix(ids, len(vocabulary))
        return pd.util.hash_array(np.array(terms, object), categorize=False), counts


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
