"""Encoding passages at the lowest precision that leaves their vectors as good as unchanged."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device

from searchfit_core.devices import (
    Features,
    by_length,
    half_precision,
    in_threads,
    load_encoder,
    rows_of,
)
from searchfit_core.logs import logger
from searchfit_core.models.checkpoints import CANNOT_CONVERT, convert
from searchfit_core.models.embedding import prefixes, split_at_pooling

Engine = Callable[[Iterator[Features]], list[torch.Tensor]]

# A CPU is fastest on batches that fit its cache.
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 512, 65536
INT8_MODELS = ("bert", "roberta", "xlm-roberta", "distilbert", "camembert")
# Fewer texts than this do not repay a conversion and a check.
FEWEST_TEXTS = 64
PROBES = 8
# The squared error of the vectors, as a share of their variance. The default base has about 0.02 in int8.
MOST_ERROR = 0.05


class FastEncoding:
    """A model's pooled vectors for texts: what it gives before any head.

    Queries are encoded in full precision, as the cluster will encode them. Passages are encoded in int8 or
    half precision, if a sample of the first ones shows that this model bears it.
    """

    def __init__(self, model: SentenceTransformer) -> None:
        self._model, self._trunk = model, split_at_pooling(model)[0]
        self._engine: Engine | None = None
        self.precision = "float32"

    def __call__(self, texts: Sequence[str], side: str) -> np.ndarray:
        if not self._trunk:
            encode = self._model.encode_query if side == "query" else self._model.encode_document
            return encode(list(texts), show_progress_bar=False)
        self._model.eval()
        if side == "query" or len(texts) < FEWEST_TEXTS:
            return self._run(self._in_torch, texts, side)
        self._engine = self._engine or self._fastest(texts[:: len(texts) // PROBES][:PROBES])
        return self._run(self._engine, texts, side)

    def _fastest(self, probes: Sequence[str]) -> Engine:
        exact = self._run(self._in_torch, probes, "document")
        for name, engine in self._candidates():
            error = np.square(self._run(engine, probes, "document") - exact).mean()
            if error <= MOST_ERROR * exact.var(axis=0, ddof=1).mean():
                self.precision = name
                return engine
            logger.debug("Passages are not encoded in %s, which would change their vectors too much.", name)
        return self._in_torch

    def _candidates(self) -> Iterator[tuple[str, Engine]]:
        encoder, device = self._model[0], self._model.device
        if device.type == "cpu" and encoder.config.model_type in INT8_MODELS:
            weights = deepcopy(encoder.model)  # The converter rounds them in place.
            with tempfile.TemporaryDirectory() as folder:
                try:
                    converted = convert(Path(folder), encoder.config, encoder.tokenizer, lambda _: weights)
                except CANNOT_CONVERT as error:
                    logger.debug("CTranslate2 cannot run this model: %s", error)
                else:
                    yield "int8", partial(self._in_int8, load_encoder(converted, "cpu"))
        if dtype := half_precision(str(device)):
            yield str(dtype).removeprefix("torch."), partial(self._in_torch, dtype=dtype)

    def _run(self, engine: Engine, texts: Sequence[str], side: str) -> np.ndarray:
        features = self._model.preprocess(
            list(texts), prompt=prefixes(self._model)[side != "query"], task=side
        )
        lengths = features["attention_mask"].sum(1)
        order = lengths.argsort(descending=True, stable=True)
        tokens = CPU_BATCH_TOKENS if self._model.device.type == "cpu" else GPU_BATCH_TOKENS
        vectors = torch.cat(engine(rows_of(features, rows) for rows in by_length(order, lengths, tokens)))
        return vectors.float().cpu()[order.argsort()].numpy()

    @torch.inference_mode()
    def _in_torch(self, batches: Iterator[Features], dtype: torch.dtype | None = None) -> list[torch.Tensor]:
        device, vectors = self._model.device, []
        for batch in batches:
            with torch.autocast(device.type, dtype, enabled=dtype is not None):
                features = self._model[0](batch_to_device(batch, device))
            vectors.append(self._pool(features, features["token_embeddings"]))
        return vectors

    def _in_int8(self, encoder: Any, batches: Iterator[Features]) -> list[torch.Tensor]:
        def encode(batch: Features) -> torch.Tensor:
            mask = batch["attention_mask"].bool()
            ids, types = (
                [row[used].tolist() for row, used in zip(batch[key], mask, strict=True)]
                if key in batch
                else None
                for key in ("input_ids", "token_type_ids")
            )
            tokens = np.array(encoder.forward_batch(ids, token_type_ids=types).last_hidden_state)
            return self._pool(batch, torch.from_numpy(tokens))

        return in_threads(encoder, encode, batches)

    @torch.inference_mode()
    def _pool(self, features: Features, tokens: torch.Tensor) -> torch.Tensor:
        return self._trunk[1]({**features, "token_embeddings": tokens.float()})["sentence_embedding"]
