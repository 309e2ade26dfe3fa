"""A projection that gathers each class."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from finetune.labels.data import draw_partners
from finetune.tuners.base import ClassTuner, UnitLength, principal_projection

BATCH = 64
SCALE = 10.0


@dataclass(eq=False, repr=False)
class ContrastiveTuner(ClassTuner):
    """Learns a projection from pairs: for each vector and epoch, one of its class and `n_neg` of others.

    Each vector is then to pick out its own class among all the partners drawn for its batch.
    """

    hidden_dim: int = 50
    n_neg: int = 3
    epochs: int = 20
    learning_rate: float = 0.001
    random_state: Any = 0

    def _build(self, vectors: Tensor) -> nn.Module:
        self.network_ = nn.Sequential(principal_projection(vectors, self.hidden_dim), UnitLength())
        return self.network_

    def _train(self, vectors: Tensor, codes: Tensor) -> None:
        if len(codes.unique()) < 2:
            raise ValueError("y holds only one class, so there are no pairs across classes. Mix in another.")
        for _ in range(self.epochs):
            drawn = draw_partners(codes.numpy(), 1, self.n_neg, self.rng_)
            partners = torch.cat([torch.from_numpy(part) for part in drawn], dim=1)
            for rows in self._batches(len(vectors), BATCH):
                others = partners[rows].flatten()
                scores = SCALE * self.network_(vectors[rows]) @ self.network_(vectors[others]).T
                own_class = scores.masked_fill(codes[rows, None] != codes[others], -torch.inf)
                self._step((scores.logsumexp(1) - own_class.logsumexp(1)).mean())
