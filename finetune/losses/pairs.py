"""Losses on labelled pairs. The formulas are sentence-transformers'; the encoding is ours."""

from collections.abc import Sequence

import torch
from sentence_transformers.sentence_transformer import losses
from torch import Tensor, nn

from finetune.encoder.embedding import Embedder
from finetune.encoder.settings import EncoderSettings


class PairLoss(nn.Module):
    """The cosine contrastive loss, squared error on the cosine, or CoSENT, as the settings say."""

    def __init__(self, embed: Embedder, settings: EncoderSettings) -> None:
        super().__init__()
        self.embed = embed
        if settings.loss == "contrastive":
            self.formula = losses.ContrastiveLoss(embed.model, margin=settings.margin)
        elif settings.loss == "cosent":
            self.formula = losses.CoSENTLoss(embed.model, scale=settings.scale or 20.0)
        else:
            self.formula = losses.CosineSimilarityLoss(embed.model)

    def forward(self, pairs: Sequence[tuple[str, str, float]], labels: None = None) -> Tensor:
        firsts, seconds, values = zip(*pairs, strict=True)
        wanted = torch.tensor(values, device=self.embed.model.device)
        each = [self.formula.compute_loss_from_embeddings(v, wanted) for v in self.embed(firsts, seconds)]
        return torch.stack(each).mean()
