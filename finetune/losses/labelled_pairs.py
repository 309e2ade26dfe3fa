"""Losses on labelled pairs. The formulas are sentence-transformers'; the encoding is ours."""

from collections.abc import Sequence
from typing import Any

import torch
from sentence_transformers.sentence_transformer import losses
from torch import Tensor, nn

from finetune.encoder.settings import EncoderSettings
from finetune.encoder.sub_batches import Embedder

Pairs = Sequence[tuple[str, str, float]]


class PairLoss(nn.Module):
    """Applies a sentence-transformers loss to the vectors of a batch."""

    def __init__(self, embed: Embedder, formula: Any) -> None:
        super().__init__()
        self.embed, self.formula = embed, formula

    def forward(self, pairs: Pairs, labels: None = None) -> Tensor:
        firsts, seconds, values = zip(*pairs, strict=True)
        wanted = torch.tensor(values, device=self.embed.model.device)
        each = [self.formula.compute_loss_from_embeddings(v, wanted) for v in self.embed(firsts, seconds)]
        return torch.stack(each).mean()


def contrastive(embed: Embedder, _: Pairs, settings: EncoderSettings) -> PairLoss:
    return PairLoss(embed, losses.ContrastiveLoss(embed.model, margin=settings.margin))


def cosine(embed: Embedder, _: Pairs, settings: EncoderSettings) -> PairLoss:
    return PairLoss(embed, losses.CosineSimilarityLoss(embed.model))


def cosent(embed: Embedder, _: Pairs, settings: EncoderSettings) -> PairLoss:
    return PairLoss(embed, losses.CoSENTLoss(embed.model, scale=settings.scale or 20.0))
