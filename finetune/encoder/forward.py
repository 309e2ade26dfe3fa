"""The encoder's forward pass in training: little padding, bounded memory, shared among processes.

Every process sees the whole batch, encodes its share of the texts, and computes the whole loss. Each then
holds the part of the gradient that flows through its own texts, and the parts add up to the whole.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer
from sentence_transformers.util import batch_to_device, get_rank, get_world_size
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.utils.checkpoint import checkpoint

from finetune.encoder.settings import EncoderSettings
from searchfit_core.devices import by_length, rows_of
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import prefixes, uses_cosine
from searchfit_core.processes import launched, summed

logger = logging.getLogger(__name__)

# A CPU is fastest on sub-batches that fit its cache; an accelerator needs large ones to be busy.
CPU_SUB_BATCH_TOKENS = 1024
ACCELERATOR_SUB_BATCH_TOKENS = 16384
ACTIVATION_BYTES = 2 * 2**30
CUDA_ACTIVATION_SHARE = 0.4
# What a transformer layer keeps for its backward pass, for each token and hidden dimension.
BYTES_PER_UNIT = 64

LENGTH_SAMPLE = 2000


class BatchEncoder(nn.Module):
    """Encodes queries and passages in sub-batches of similar length.

    Sub-batches that do not fit in memory drop their activations and are encoded again, one at a time,
    during the backward pass. The loss still sees the whole batch, so the gradients do not change.
    """

    def __init__(self, model: SentenceTransformer, settings: EncoderSettings) -> None:
        super().__init__()
        self.model = model  # The trainer optimises the parameters that it finds in the loss.
        self.mini_batch_size = settings.mini_batch_size
        self.both_poolings = settings.pooling == "both"
        self.layer_share = settings.layer_share
        self.tokens_left = 0

    def forward(self, queries: Sequence[str], passages: Sequence[str]) -> list[tuple[Tensor, Tensor]]:
        """The vectors of the queries and of the passages, once for each pooling that is being trained."""
        self.tokens_left = 0 if self.mini_batch_size else self._tokens_that_fit()
        query_prompt, document_prompt = prefixes(self.model)
        first = self._encode(queries, query_prompt, "query")
        second = self._encode(passages, document_prompt, "document")
        return list(zip(first.unbind(1), second.unbind(1), strict=True))

    def scores(self, queries: Sequence[str], passages: Sequence[str], scale: float) -> Iterator[Tensor]:
        """The model's similarities times `scale`, queries by passages, for each pooling."""
        for first, second in self(queries, passages):
            if uses_cosine(self.model):
                first, second = normalize(first), normalize(second)
            yield scale * first @ second.T

    def tensors(self, *arrays: np.ndarray) -> list[Tensor]:
        """The arrays on the model's device."""
        return [torch.as_tensor(array, device=self.model.device) for array in arrays]

    def _tokens_that_fit(self) -> int:
        device, config = self.model.device, self.model[0].config
        room = ACTIVATION_BYTES
        if device.type == "cuda":
            room = CUDA_ACTIVATION_SHARE * torch.cuda.get_device_properties(device).total_memory
        trained_layers = max(1, self.layer_share * config.num_hidden_layers)
        return int(room / (BYTES_PER_UNIT * config.hidden_size * trained_layers))

    def _encode(self, texts: Sequence[str], prompt: str, task: str) -> Tensor:
        features = self.model.preprocess(list(texts), prompt=prompt or None, task=task)
        lengths = features["attention_mask"].sum(1)
        order = lengths.argsort(descending=True, stable=True)
        share = order[get_rank() :: get_world_size()]
        # A process with no share still encodes one text, so that it has a (zero) gradient to add.
        parts = self._sub_batches(share if len(share) else order[-1:], lengths)
        vectors = torch.cat([self._encode_rows(features, rows) for rows in parts])[: len(share)]
        placed = vectors.new_zeros(len(texts), *vectors.shape[1:])
        placed = placed.index_copy(0, share.to(vectors.device), vectors)
        return placed + (summed(placed.detach()) - placed.detach()) if launched() else placed

    def _sub_batches(self, rows: Tensor, lengths: Tensor) -> Iterator[Tensor]:
        on_cpu = self.model.device.type == "cpu"
        budget = CPU_SUB_BATCH_TOKENS if on_cpu else ACCELERATOR_SUB_BATCH_TOKENS
        return by_length(rows, lengths, budget, self.mini_batch_size)

    def _encode_rows(self, features: dict[str, Any], rows: Tensor) -> Tensor:
        part = batch_to_device(rows_of(features, rows), self.model.device)
        self.tokens_left -= part["attention_mask"].numel()
        if self.tokens_left >= 0:
            return self._forward(part)
        return checkpoint(self._forward, part, use_reentrant=False)

    def _forward(self, features: dict[str, Any]) -> Tensor:
        output = self.model(dict(features))
        poolings = [output["sentence_embedding"]]
        if self.both_poolings:
            poolings.append(output["token_embeddings"][:, 0])
        return torch.stack(poolings, dim=1).float()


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
