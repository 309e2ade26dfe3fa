"""A classifier whose hidden layer is the new vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from finetune.tuners.base import ClassTuner

# Hundreds of epochs would learn the rows by heart. These keep the hidden layer of use for new ones.
NOISE = 0.4
DROPOUT = 0.1
LABEL_SMOOTHING = 0.1


@dataclass(eq=False, repr=False)
class FeedForwardTuner(ClassTuner):
    """Trains a classifier with one hidden layer on vectors and classes; `transform` gives that layer."""

    hidden_dim: int = 50
    n_epochs: int = 500
    learning_rate: float = 0.01
    batch_size: int = 32
    random_state: Any = 0

    def _build(self, vectors: Tensor) -> nn.Module:
        self.network_ = nn.Sequential(nn.Linear(vectors.shape[1], self.hidden_dim), nn.Sigmoid())
        self.head_ = nn.Linear(self.hidden_dim, len(self.classes_))
        return nn.ModuleList([self.network_, self.head_])

    def _train(self, vectors: Tensor, codes: Tensor) -> None:
        spread = NOISE * vectors.std(0, correction=0)
        for _ in range(self.n_epochs):
            noisy = vectors + spread * torch.from_numpy(self.rng_.standard_normal(vectors.shape, np.float32))
            kept = torch.from_numpy(self.rng_.random((len(vectors), self.head_.in_features)) >= DROPOUT)
            for rows in self._batches(len(vectors), self.batch_size):
                logits = self.head_(self.network_(noisy[rows]) * kept[rows])
                self._step(cross_entropy(logits, codes[rows], label_smoothing=LABEL_SMOOTHING))
