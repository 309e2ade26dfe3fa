"""Training the head: it learns the teacher's ranking of the whole corpus, and any real judgments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from finetune.head.lessons import REAL, Lessons
from finetune.head.projection import Encoded, Head
from finetune.head.teacher import FusedTeacher
from finetune.losses.in_batch import symmetric_loss
from searchfit_core.progress import progress

SCALE = 25.0
SHARPNESS = 2.2
LINEAR_RATE, TABLE_RATE = 3e-4, 2e-3
# Judgments can take the head further than a teacher can. With many, the rates rise to this multiple.
REAL_RATE = 4.0
LABEL_SHARE = 0.9
SOURCE_WEIGHT = 0.15
LOWEST = torch.finfo(torch.float32).min / 2


@dataclass(frozen=True)
class Distillation:
    """`corpus` is the table `passages`, encoded."""

    teacher: FusedTeacher
    corpus: Encoded
    passages: pd.DataFrame
    symmetric_weight: float

    def train(self, head: Head, lessons: Lessons, asked: Encoded, batches: np.ndarray) -> list[float]:
        """Train `head` on `lessons`, which `asked` encodes, and return the loss at each step."""
        haste = 1 + (REAL_RATE - 1) * lessons.judged
        rates = ((head.linear, LINEAR_RATE), (head.table, TABLE_RATE))
        optimiser = torch.optim.Adam(
            [{"params": [one], "lr": haste * rate} for one, rate in rates], fused=True
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))
        sameness = [torch.tensor(self.passages[column].factorize()[0]) for column in ("doc_id", "text")]
        losses = []
        with progress("Fitting the head", len(batches)) as advance:
            for rows in batches:
                loss = self._loss(head, lessons[rows], asked[rows], sameness)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
                losses.append(round(loss.item(), 5))
                advance(1)
        return losses

    def _loss(self, head: Head, batch: Lessons, asked: Encoded, sameness: list[Tensor]) -> Tensor:
        """Cross-entropy against the teacher's distribution over the passages, and two lesser terms.

        A synthetic query's source document is left out of that distribution. It would take all of the
        probability for sharing the query's wording, and teach nothing about the rest. A term of its own keeps
        the source ahead of the other documents, so that near-duplicates stay apart.
        """
        own, labels = (
            torch.tensor(batch.queries["row"].to_numpy()),
            torch.from_numpy(batch.passages.toarray()),
        )
        real, paired = torch.tensor((batch.queries["kind"] == REAL).to_numpy()), own >= 0
        synthetic = paired & ~real
        related = torch.stack([ids[own, None] == ids for ids in sameness]).any(0) | (labels > 0)
        hidden = related & synthetic[:, None]
        scores = SCALE * head(asked) @ head(self.corpus).T
        taught = SHARPNESS * self.teacher.scores(batch.queries["query"].tolist(), asked.vectors)
        targets = taught.masked_fill(hidden, LOWEST).softmax(1)
        targets[real] = targets[real].lerp(normalize(labels[real], p=1), LABEL_SHARE)
        total = cross_entropy(scores.masked_fill(hidden, LOWEST), targets, reduction="sum")
        rivals = scores.masked_fill(hidden & (labels == 0), LOWEST)
        total += SOURCE_WEIGHT * cross_entropy(rivals[synthetic], own[synthetic], reduction="sum")
        columns, partners = own[paired].unique(return_inverse=True)
        in_batch = symmetric_loss(scores[:, columns][paired], partners, related[:, columns][paired])
        return (total + self.symmetric_weight * in_batch.sum()) / len(own)
