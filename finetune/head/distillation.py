"""The second part of the recipe: the head learns the fused teacher's ranking of the whole corpus."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from finetune.head.projection import Head
from finetune.head.teacher import FusedTeacher
from finetune.losses.in_batch import symmetric_loss
from searchfit_core.progress import progress

BATCH = 256
SCALE = 25.0
SHARPNESS = 2.2
LEARNING_RATE = 1e-3
LABEL_SHARE = 0.5


@dataclass(frozen=True)
class Encoded:
    """Texts as the head takes them. `vectors` are those whose dot product is the encoder's similarity."""

    vectors: Tensor
    terms: sparse.csr_array


def draw_batches(weights: pd.Series, steps: int, seed: int) -> np.ndarray:
    """A row of query positions for each step. A query comes up in proportion to its weight, evenly spaced."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights.to_numpy(float)[order])
    size = min(BATCH, len(weights))
    drawn = order[np.searchsorted(ends, np.linspace(0, ends[-1], steps * size, endpoint=False), side="right")]
    return rng.permutation(drawn).reshape(steps, size)


def distil(
    head: Head,
    teacher: FusedTeacher,
    corpus: Encoded,
    asked: Encoded,
    passages: pd.DataFrame,
    queries: pd.DataFrame,
    batches: np.ndarray,
    symmetric_weight: float,
) -> list[float]:
    """Train `head` and return the loss at each step. A query's `row` is its passage's position."""
    sameness = [torch.tensor(passages[column].factorize()[0]) for column in ("doc_id", "text")]
    optimiser = torch.optim.Adam(head.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, max(1, len(batches)))
    units, losses = normalize(corpus.vectors), []
    with progress("Fitting the head", len(batches)) as advance:
        for rows in batches:
            batch, vectors = queries.iloc[rows], asked.vectors[rows]
            own, real = (
                torch.tensor(batch["row"].to_numpy()),
                torch.tensor((batch["kind"] == "real").to_numpy()),
            )
            related = torch.stack([ids[own, None] == ids for ids in sameness]).any(0)
            scores = SCALE * head(normalize(vectors), asked.terms[rows]) @ head(units, corpus.terms).T
            taught = SHARPNESS * teacher.scores(batch["query"].tolist(), vectors)
            columns, partners = own.unique(return_inverse=True)
            loss = _soft_loss(scores, taught, own, related, real)
            loss += (
                symmetric_weight * symmetric_loss(scores[:, columns], partners, related[:, columns]).mean()
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            losses.append(round(loss.item(), 5))
            advance(1)
    return losses


def _soft_loss(scores: Tensor, taught: Tensor, own: Tensor, related: Tensor, real: Tensor) -> Tensor:
    """Cross-entropy against the teacher's distribution over the passages.

    A synthetic query's own document is left out. It would take all of the probability for sharing the
    query's wording, and teach nothing about the rest. A real query's passage is a label, and gets a share.
    """
    hidden, lowest = related & ~real[:, None], torch.finfo(scores.dtype).min / 2
    targets = taught.masked_fill(hidden, lowest).softmax(1)
    targets[real] = targets[real].lerp(one_hot(own[real], scores.shape[1]).float(), LABEL_SHARE)
    return cross_entropy(scores.masked_fill(hidden, lowest), targets)
