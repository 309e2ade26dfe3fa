"""Training a head on queries that a person might type, with the symmetric in-batch loss."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from finetune.encoder.losses import symmetric_loss
from finetune.head.model import Encoded, Head
from searchfit_core.progress import progress

BATCH = 512
SCALE = 15.0
LINEAR_RATE, TABLE_RATE = 5e-4, 1.5e-3


def descend(
    head: Head, rates: Sequence[float], batches: np.ndarray, loss_of: Callable[[np.ndarray], Tensor]
) -> list[float]:
    """Train the head's linear map and its table at these rates, and return the loss at each step."""
    groups = [
        {"params": [one], "lr": rate} for one, rate in zip((head.linear, head.table), rates, strict=True)
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))
    losses = []
    with progress("Fitting the head", len(batches)) as advance:
        for rows in batches:
            loss = loss_of(rows)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            losses.append(round(loss.item(), 5))
            advance(1)
    return losses


def train_in_batch(
    head: Head,
    corpus: Encoded,
    passages: pd.DataFrame,
    queries: pd.DataFrame,
    encoded: Encoded,
    batches: np.ndarray,
) -> list[float]:
    """`corpus` encodes `passages`, and `encoded` the `queries`, each of which has its passage's `row`.

    No document that has a query is a negative for it, since a broad query is written for many.
    """
    rows, documents = queries["row"].to_numpy(), passages["doc_id"].factorize()[0]
    wordings = queries["query"].str.casefold().factorize()[0]
    answers = sparse.csr_array(
        (np.ones(len(rows)), (wordings, documents[rows])), (wordings.max() + 1, documents.max() + 1)
    )

    def loss_of(batch: np.ndarray) -> Tensor:
        columns, targets = np.unique(rows[batch], return_inverse=True)
        related = answers[wordings[batch]][:, documents[columns]].toarray() > 0
        scores = SCALE * head(encoded[batch]) @ head(corpus[columns]).T
        return symmetric_loss(scores, torch.from_numpy(targets), torch.from_numpy(related)).mean()

    return descend(head, (LINEAR_RATE, TABLE_RATE), batches, loss_of)
