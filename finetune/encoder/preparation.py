"""Setting a model up for training, and putting it back afterwards."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer
from torch import nn

from finetune.encoder.settings import EncoderSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import prefixes

logger = logging.getLogger(__name__)

LENGTH_SAMPLE = 2000


def set_pooling(model: SentenceTransformer, pooling: str) -> None:
    """Make a plain encoder pool by `mean` or `cls`. A model trained on `both` serves the mean."""
    after_encoder = [type(module) for module in model][1:]
    if after_encoder not in ([Pooling], [Pooling, Normalize]) or not isinstance(model[1].pooling_mode, str):
        raise SearchfitError("--pooling is for plain encoders, and this model has a head. Leave it out.")
    model[1].pooling_mode = "cls" if pooling == "cls" else "mean"


def training_length(
    model: SentenceTransformer, queries: Sequence[str], passages: Sequence[str], settings: EncoderSettings
) -> int:
    """The percentile of token counts, on whichever side is longer, within the limits."""
    lengths = []
    for texts, prompt in zip((queries, passages), prefixes(model), strict=True):
        sample = list(texts[:: math.ceil(len(texts) / LENGTH_SAMPLE)])
        counts = model.preprocess(sample, prompt=prompt or None)["attention_mask"].sum(1)
        lengths.append(math.ceil(np.percentile(counts.numpy(), settings.percentile or 100)))
    wanted = model.max_seq_length if settings.percentile == 100 else max(lengths)
    return min(wanted, settings.max_length or wanted)


def lower_weights(model: SentenceTransformer, share: float) -> list[nn.Parameter]:
    """The transformer's trainable weights outside its top `share` of layers."""
    if share == 1:
        return []
    encoder, count = model[0].model, model[0].config.num_hidden_layers
    stacks = (one for one in encoder.modules() if isinstance(one, nn.ModuleList) and len(one) == count)
    if (layers := next(stacks, None)) is None:
        return []  # ALBERT's layers share their weights, so all are trained.
    top = set(layers[-max(1, round(share * count)) :].parameters())
    return [weights for weights in encoder.parameters() if weights.requires_grad and weights not in top]


@contextmanager
def prepared(
    model: SentenceTransformer, queries: Sequence[str], passages: Sequence[str], settings: EncoderSettings
) -> Iterator[None]:
    """Apply the pooling for good, and the length, dropout and frozen layers for as long as the block runs."""
    if not isinstance(model[0], Transformer):
        raise SearchfitError(
            f"Training needs a transformer encoder, not a {type(model[0]).__name__}. Choose another --base."
        )
    if settings.pooling:
        set_pooling(model, settings.pooling)
    frozen = lower_weights(model, settings.layer_share)
    own_length = model.max_seq_length
    own_dropout = {module: module.p for module in model.modules() if isinstance(module, nn.Dropout)}
    model.max_seq_length = training_length(model, queries, passages, settings)
    logger.info("Training on texts of at most %d tokens", model.max_seq_length)
    for module in own_dropout:
        module.p = settings.dropout
    for weights in frozen:
        weights.requires_grad = False
    try:
        yield
    finally:
        for weights in frozen:
            weights.requires_grad = True
        model.max_seq_length = own_length
        for module, rate in own_dropout.items():
            module.p = rate
        model.eval()
