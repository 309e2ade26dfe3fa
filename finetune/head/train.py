"""Fitting a head to a corpus: its training queries, and distillation from the teacher."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sentence_transformers.sentence_transformer.modules import Transformer
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from finetune.encoder.losses import symmetric_loss
from finetune.head import in_batch
from finetune.head.initialisation import Lexicon, project, smooth
from finetune.head.model import Encoded, Head
from finetune.head.teacher import SHARPNESS, FusedTeacher, neighbour_means
from searchfit_core.errors import SearchfitError
from searchfit_core.models.cached_encoder import Encoder, Side
from searchfit_core.search.keywords import KeywordIndex

BATCH = 256
MANY_REAL = 0.25
REAL = "real"
"""The kind of a user's query that comes with relevant passages."""

SCALE = 25.0
LINEAR_RATE, TABLE_RATE = 3e-4, 2e-3
# Judgments can take the head further than a teacher can. With many, the rates rise to this multiple.
REAL_RATE = 4.0
LABEL_SHARE = 0.9
SOURCE_WEIGHT = 0.15
LOWEST = torch.finfo(torch.float32).min / 2

# The rest of what synthetic queries teach fits these very passages, and favours documents added later.
SYNTHETIC_SHARE = 0.5
LENGTH_SAMPLE = 500
ENOUGH_TOKENS = 64


@dataclass(frozen=True)
class HeadQueries:
    """The queries that the head trains on. A real query counts once, however many passages it has.

    Attributes:
        table: `query`, `kind`, `weight` and `row`, the position of its first passage, or -1 without one.
        passages: For each query (a row), 1 at each of its passages.
    """

    table: pd.DataFrame
    passages: sparse.csr_array

    @classmethod
    def of(cls, pairs: pd.DataFrame, passages: int) -> "HeadQueries":
        """From a row for each query and passage, with the columns of `table`."""
        pairs = pairs.reset_index(drop=True)
        first = pairs.index.to_series().groupby([pairs["query"], pairs["kind"]]).transform("first")
        kept, entries = np.unique(np.where(pairs["kind"] == REAL, first, pairs.index), return_inverse=True)
        rows = pairs["row"].to_numpy()
        known, shape = rows >= 0, (len(kept), passages)
        marks = sparse.csr_array((np.ones(known.sum(), np.float32), (entries[known], rows[known])), shape)
        return cls(pairs.iloc[kept], marks.sign())

    def __getitem__(self, rows: np.ndarray) -> "HeadQueries":
        return HeadQueries(self.table.iloc[rows], self.passages[rows])

    @property
    def judged(self) -> float:
        """How far training rests on judgments: 0 with none, and 1 once they have MANY_REAL of the weight."""
        weights = self.table["weight"]
        return min(1.0, float(weights[self.table["kind"] == REAL].sum() / weights.sum()) / MANY_REAL)


def draw_batches(weights: pd.Series, steps: int, seed: int, most: int = BATCH) -> np.ndarray:
    """A row of query positions for each step. A query comes up in proportion to its weight, evenly spaced."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights.to_numpy(float)[order])
    size = min(most, len(weights))
    drawn = order[np.searchsorted(ends, np.linspace(0, ends[-1], steps * size, endpoint=False), side="right")]
    return rng.permutation(drawn).reshape(steps, size)


@dataclass(frozen=True)
class Distillation:
    """Teaches a head the teacher's ranking and any real judgments. `corpus` is `passages`, encoded."""

    teacher: FusedTeacher
    corpus: Encoded
    passages: pd.DataFrame
    symmetric_weight: float

    def train(self, head: Head, queries: HeadQueries, encoded: Encoded, batches: np.ndarray) -> list[float]:
        """Train `head` on `queries`, which `encoded` encodes, and return the loss at each step."""
        rate_factor = 1 + (REAL_RATE - 1) * queries.judged
        duplicates = [torch.tensor(self.passages[column].factorize()[0]) for column in ("doc_id", "text")]
        return in_batch.descend(
            head,
            (rate_factor * LINEAR_RATE, rate_factor * TABLE_RATE),
            batches,
            lambda rows: self._loss(head, queries[rows], encoded[rows], duplicates),
        )

    def _loss(self, head: Head, batch: HeadQueries, encoded: Encoded, duplicates: list[Tensor]) -> Tensor:
        """Cross-entropy against the teacher's distribution over the passages, and two lesser terms.

        A synthetic query's source document is left out of that distribution. It would take all of the
        probability for sharing the query's wording, and teach nothing about the rest. A term of its own keeps
        the source ahead of the other documents, so that near-duplicates stay apart.
        """
        own, labels = (
            torch.tensor(batch.table["row"].to_numpy()),
            torch.from_numpy(batch.passages.toarray()),
        )
        real, paired = torch.tensor((batch.table["kind"] == REAL).to_numpy()), own >= 0
        synthetic = paired & ~real
        related = torch.stack([ids[own, None] == ids for ids in duplicates]).any(0) | (labels > 0)
        hidden = related & synthetic[:, None]
        scores = SCALE * head(encoded) @ head(self.corpus).T
        teacher_scores = SHARPNESS * self.teacher.scores(batch.table["query"].tolist(), encoded.vectors)
        targets = teacher_scores.masked_fill(hidden, LOWEST).softmax(1)
        targets[real] = targets[real].lerp(normalize(labels[real], p=1), LABEL_SHARE)
        total = cross_entropy(scores.masked_fill(hidden, LOWEST), targets, reduction="sum")
        candidates = scores.masked_fill(hidden & (labels == 0), LOWEST)
        total += SOURCE_WEIGHT * cross_entropy(candidates[synthetic], own[synthetic], reduction="sum")
        columns, partners = own[paired].unique(return_inverse=True)
        symmetric = symmetric_loss(scores[:, columns][paired], partners, related[:, columns][paired])
        return (total + self.symmetric_weight * symmetric.sum()) / len(own)


@dataclass(frozen=True)
class FittedHead:
    """A head, the terms that it reads if it has a lexical component, and its loss at each step."""

    head: Head
    terms: sparse.csr_array | None
    losses: list[float]


def fit_head(
    encoder: Encoder,
    passages: pd.DataFrame,
    queries: pd.DataFrame,
    language: str,
    *,
    steps: int,
    lexical_weight: float,
    neighbour_weight: float,
    symmetric_weight: float,
    seed: int,
    distil: bool = True,
) -> FittedHead:
    """Initialise a head from the passages, and train it on `queries`, a table for `HeadQueries.of`.

    Queries that are like people's need no teacher: without `distil`, each is taught to find its passage.
    """
    texts = passages["text"].tolist()
    lexical = lexical_weight and isinstance(encoder.model[0], Transformer)
    lexicon = Lexicon(encoder, texts, language) if lexical else None
    keywords, corpus = KeywordIndex(texts, language), _encode(encoder, lexicon, texts, "document")
    if np.ptp(corpus.vectors.numpy(), axis=0).max() < 1e-6:
        raise SearchfitError(
            "The base model gives every passage the same vector, so it cannot teach. "
            "Check that the passages differ, or choose another --base."
        )
    neighbours = neighbour_means(corpus.vectors, keywords.weights)
    projected = project(corpus, neighbours, lexical_weight, seed)
    start = smooth(projected, corpus, neighbours, neighbour_weight)
    terms = lexicon.terms if lexicon else None
    if not steps:
        return FittedHead(start, terms, [])

    if not distil:
        drawn = draw_batches(queries["weight"], steps, seed, in_batch.BATCH)
        used, batches = np.unique(drawn, return_inverse=True)
        encoded = _encode(encoder, lexicon, queries["query"].iloc[used].tolist(), "query")
        losses = in_batch.train_in_batch(start, corpus, passages, queries.iloc[used], encoded, batches)
        return FittedHead(start, terms, losses)

    examples = HeadQueries.of(queries, len(passages))
    drawn = draw_batches(examples.table["weight"], steps, seed)
    used, batches = np.unique(drawn, return_inverse=True)
    encoded = _encode(encoder, lexicon, examples[used].table["query"].tolist(), "query")
    teacher = FusedTeacher(corpus.vectors, keywords, neighbours, neighbour_weight)
    trained = deepcopy(start)
    losses = Distillation(teacher, corpus, passages, symmetric_weight).train(
        trained, examples[used], encoded, batches
    )
    kept = share_to_keep(encoder, texts, examples.judged, SYNTHETIC_SHARE)
    return FittedHead(start.towards(trained, kept), terms, losses)


def share_to_keep(encoder: Encoder, texts: list[str], judged: float, most: float) -> float:
    """How much to keep of what training changed: `most` for synthetic queries, and all as `judged` nears 1.

    A query cut from a short passage is little more than a copy of it, and teaches only to match words.
    """
    sample = texts[:: len(texts) // LENGTH_SAMPLE + 1]
    tokens = float(np.median([len(ids) for ids in encoder.token_ids(sample, "document")]))
    synthetic = most * min(1.0, tokens / ENOUGH_TOKENS)
    return synthetic + (1 - synthetic) * judged


def _encode(encoder: Encoder, lexicon: Lexicon | None, texts: list[str], side: Side) -> Encoded:
    return Encoded(torch.from_numpy(encoder.for_search(texts, side)), _terms(lexicon, texts, side))


def _terms(lexicon: Lexicon | None, texts: list[str], side: Side) -> sparse.csr_array:
    return lexicon.features(texts, side) if lexicon else sparse.csr_array((len(texts), 0), dtype=np.float32)
