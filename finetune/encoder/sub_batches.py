"""Encoding a batch with gradients: little padding, bounded memory, shared among processes.

Every process sees the whole batch, encodes its share of the texts, and computes the whole loss. Each then
holds the part of the gradient that flows through its own texts, and the parts add up to the whole.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device, get_rank, get_world_size
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from finetune.encoder.settings import EncoderSettings
from searchfit_core.models.devices import by_length, rows_of
from searchfit_core.models.embedding import prefixes
from searchfit_core.processes import launched, summed

# A CPU is fastest on sub-batches that fit its cache; an accelerator needs large ones to be busy.
CPU_SUB_BATCH_TOKENS = 1024
ACCELERATOR_SUB_BATCH_TOKENS = 16384
ACTIVATION_BYTES = 2 * 2**30
CUDA_ACTIVATION_SHARE = 0.4
# What a transformer layer keeps for its backward pass, for each token and hidden dimension.
BYTES_PER_UNIT = 64


class Embedder(nn.Module):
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
