"""The loss on a batch of passages with their queries."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from finetune.encoder.batches import BatchBuilder
from finetune.encoder.groups import Group
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.sub_batches import Embedder
from finetune.losses.listwise import IN_BATCH_WEIGHT, distillation_loss
from searchfit_core.models.embedding import uses_cosine

COSINE_SCALE = 20.0
DOT_SCALE = 1.0


class GroupLoss(nn.Module):
    """The symmetric in-batch loss, led by distillation for the queries that a teacher has scored."""

    def __init__(self, embed: Embedder, groups: Sequence[Group], settings: EncoderSettings) -> None:
        super().__init__()
        self.embed = embed
        self.build = BatchBuilder(groups)
        self.cosine = uses_cosine(embed.model)
        self.scale = settings.scale or (COSINE_SCALE if self.cosine else DOT_SCALE)

    def forward(self, groups: Sequence[Group], labels: None = None) -> Tensor:
        batch = self.build(groups)
        targets, weights, related, teacher = (
            torch.as_tensor(array, device=self.embed.model.device)
            for array in (batch.targets, batch.weights, batch.related, batch.teacher)
        )
        in_batch_weights = torch.where(teacher.isnan().all(1), 1.0, IN_BATCH_WEIGHT)
        losses = []
        for queries, passages in self.embed(batch.queries, batch.passages):
            if self.cosine:
                queries, passages = normalize(queries), normalize(passages)
            scores = self.scale * queries @ passages.T
            each = in_batch_weights * symmetric_loss(scores, targets, related)
            if self.build.teacher_scale:
                each = each + distillation_loss(scores, teacher)
            losses.append(each @ weights / weights.sum().clamp(min=1e-12))
        return torch.stack(losses).mean()


def symmetric_loss(scores: Tensor, targets: Tensor, related: Tensor) -> Tensor:
    """Each query's cross-entropy among the passages, plus its passage's among the queries.

    A passage's other queries do not compete with this one. With one query a passage and nothing else
    related, this is the cross-entropy of the rows plus that of the columns.

    Args:
        scores: Scaled similarities, queries by passages.
        targets: The column of each query's own passage.
        related: True where a passage is not a negative for a query, its own passage included.
    """
    own = scores.gather(1, targets[:, None]).squeeze(1)
    # Not -inf, whose gradient is NaN for a query that has no negative at all.
    negatives = scores.masked_fill(related, torch.finfo(scores.dtype).min)
    return softplus(negatives.logsumexp(1) - own) + softplus(negatives.logsumexp(0)[targets] - own)
