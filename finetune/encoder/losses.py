"""The losses that --loss can name: the symmetric in-batch loss, and three for labelled pairs."""

from collections.abc import Sequence
from typing import Any

import torch
from sentence_transformers.sentence_transformer import losses
from torch import Tensor, nn
from torch.nn.functional import softplus

from finetune.encoder.forward import BatchEncoder
from finetune.encoder.groups import BatchBuilder, Group
from finetune.encoder.settings import EncoderSettings
from searchfit_core.models.embedding import uses_cosine

COSINE_SCALE = 20.0
DOT_SCALE = 1.0

Pairs = Sequence[tuple[str, str, float]]


class GroupLoss(nn.Module):
    """The symmetric in-batch loss on passages with their queries."""

    def __init__(self, embed: BatchEncoder, groups: Sequence[Group], settings: EncoderSettings) -> None:
        super().__init__()
        self.embed = embed
        self.build = BatchBuilder(groups)
        self.scale = settings.scale or (COSINE_SCALE if uses_cosine(embed.model) else DOT_SCALE)

    def forward(self, groups: Sequence[Group], labels: None = None) -> Tensor:
        batch = self.build(groups)
        targets, weights, related = self.embed.tensors(batch.targets, batch.weights, batch.related)
        losses = [
            weighted_mean(symmetric_loss(scores, targets, related), weights)
            for scores in self.embed.scores(batch.queries, batch.passages, self.scale)
        ]
        return torch.stack(losses).mean()


def weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    return losses @ weights / weights.sum().clamp(min=1e-12)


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


class PairLoss(nn.Module):
    """Applies a sentence-transformers loss to the vectors of a batch."""

    def __init__(self, embed: BatchEncoder, formula: Any) -> None:
        super().__init__()
        self.embed, self.formula = embed, formula

    def forward(self, pairs: Pairs, labels: None = None) -> Tensor:
        firsts, seconds, values = zip(*pairs, strict=True)
        wanted = torch.tensor(values, device=self.embed.model.device)
        each = [self.formula.compute_loss_from_embeddings(v, wanted) for v in self.embed(firsts, seconds)]
        return torch.stack(each).mean()


def contrastive(embed: BatchEncoder, _: Pairs, settings: EncoderSettings) -> PairLoss:
    return PairLoss(embed, losses.ContrastiveLoss(embed.model, margin=settings.margin))


def cosine(embed: BatchEncoder, _: Pairs, settings: EncoderSettings) -> PairLoss:
    return PairLoss(embed, losses.CosineSimilarityLoss(embed.model))


def cosent(embed: BatchEncoder, _: Pairs, settings: EncoderSettings) -> PairLoss:
    return PairLoss(embed, losses.CoSENTLoss(embed.model, scale=settings.scale or COSINE_SCALE))
