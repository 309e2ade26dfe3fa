"""The loss on a batch of similar passages: the teacher's ranking, and the symmetric in-batch loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from finetune.encoder.neighbourhoods import Neighbourhood
from finetune.encoder.sub_batches import Embedder
from finetune.head.distillation import SHARPNESS
from finetune.losses.in_batch import symmetric_loss
from finetune.losses.listwise import distillation_loss
from searchfit_core.models.embedding import uses_cosine


class NeighbourhoodLoss(nn.Module):
    """As in the head's training, a query's own passage is left out of the ranking that is copied."""

    def __init__(self, embed: Embedder, scale: float) -> None:
        super().__init__()
        self.embed, self.scale = embed, scale

    def forward(self, steps: Sequence[Neighbourhood], labels: None = None) -> Tensor:
        return torch.stack([self._loss(step) for step in steps]).mean()

    def _loss(self, step: Neighbourhood) -> Tensor:
        batch, losses = step.batch, []
        targets, weights, related, taught, claims = (
            torch.as_tensor(array, device=self.embed.model.device)
            for array in (batch.targets, batch.weights, batch.related, step.taught, step.claims)
        )
        ranking = (SHARPNESS * taught).masked_fill(related, torch.nan)
        probably_relevant = related | (taught > taught.gather(1, targets[:, None]))
        for queries, passages in self.embed(batch.queries, batch.passages):
            if uses_cosine(self.embed.model):
                queries, passages = normalize(queries), normalize(passages)
            scores = self.scale * queries @ passages.T
            each = distillation_loss(scores, ranking, temperature=1)
            each = each + claims * symmetric_loss(scores, targets, probably_relevant)
            losses.append(each @ weights / weights.sum().clamp(min=1e-12))
        return torch.stack(losses).mean()
