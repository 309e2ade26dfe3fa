"""Listwise distillation: the model learns how a teacher ranks each query's candidates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div

from searchfit_core.errors import SearchfitError

TEACHER_TEMPERATURE = 0.3
IN_BATCH_WEIGHT = 0.1
# On the teacher's 0 to 1 scale, a candidate this close to the positive is probably relevant too.
FALSE_NEGATIVE_MARGIN = 0.1


@dataclass(frozen=True)
class TeacherScale:
    """Maps a teacher's logits to 0..1, so that one temperature suits every teacher."""

    low: float
    high: float

    @classmethod
    def fit(cls, rows: Iterable[Sequence[float]]) -> "TeacherScale":
        """Take the range from all the scores but the outliers, and refuse scores that teach nothing."""
        scores = np.fromiter(chain.from_iterable(rows), dtype=float)
        if not np.isfinite(scores).all():
            raise SearchfitError("The teacher gave NaN or infinite scores. Choose another teacher model.")
        low, high = np.percentile(scores, [1, 99])
        if high - low < 1e-6:
            raise SearchfitError("The teacher gave every pair the same score. Choose another teacher model.")
        if scores.min() >= 0 and scores.max() <= 1:
            raise SearchfitError(
                "The teacher's scores all lie between 0 and 1, so they are probabilities. "
                "Distillation needs raw logits: score without the final sigmoid."
            )
        return cls(float(low), float(high))

    def __call__(self, logits: Sequence[float]) -> np.ndarray:
        return np.clip((np.asarray(logits) - self.low) / (self.high - self.low), 0, 1)


def distillation_loss(scores: Tensor, teacher: Tensor, temperature: float = TEACHER_TEMPERATURE) -> Tensor:
    """Each query's KL divergence from the teacher, over the passages that the teacher scored for it.

    Args:
        scores: The model's scaled similarities, queries by passages.
        teacher: Scores in the same shape, NaN where there is none. A row of NaN costs 0.
        temperature: Divides those scores. The default suits scores from 0 to 1.
    """
    unscored, lowest = teacher.isnan(), torch.finfo(scores.dtype).min
    wanted = (teacher / temperature).masked_fill(unscored, lowest).softmax(1)
    given = scores.masked_fill(unscored, lowest).log_softmax(1)
    return kl_div(given, wanted, reduction="none").masked_fill(unscored, 0).sum(1)
