"""A text classifier's logits, from CTranslate2 where it can serve and from transformers otherwise."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification

from searchfit_core.models.batching import by_length
from searchfit_core.models.checkpoints import Checkpoint
from searchfit_core.models.devices import ctranslate2_runs_on, in_threads, load_encoder, torch_dtype

Batch = dict[str, list[list[int]]]
Engine = Callable[[list[Batch]], torch.Tensor]

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 384, 32768
# These classify with a dense layer and tanh on the first token, which CTranslate2 runs, and a linear head.
POOLED_MODELS = ("bert", "roberta", "xlm-roberta")
HEAD = "head.safetensors"


class Classifier:
    """Texts, or pairs of texts, in batches of like length."""

    def __init__(self, checkpoint: Checkpoint, device: str, max_tokens: int) -> None:
        self._tokenizer, self._engine = checkpoint.tokenizer, _load_engine(checkpoint, device)
        self._max_tokens = max_tokens
        self._batch_tokens = CPU_BATCH_TOKENS if device == "cpu" else GPU_BATCH_TOKENS

    def logits(self, texts: Sequence[str] | Sequence[tuple[str, str]]) -> torch.Tensor:
        """A row for each, in the order given."""
        encoded = self._tokenizer(
            list(texts), truncation=True, max_length=self._max_tokens, return_attention_mask=False
        )
        lengths = torch.tensor([len(ids) for ids in encoded["input_ids"]])
        order = lengths.argsort(descending=True, stable=True)
        batches = [
            {key: [rows[row] for row in part.tolist()] for key, rows in encoded.items()}
            for part in by_length(order, lengths, self._batch_tokens)
        ]
        return self._engine(batches)[order.argsort()]


def _load_engine(checkpoint: Checkpoint, device: str) -> Engine:
    if checkpoint.config.model_type in POOLED_MODELS and ctranslate2_runs_on(device):
        folder = checkpoint.converted(lambda draft: _split_off_head(checkpoint, draft))
        if folder:
            return _fast_classifier(folder, device)
    model = checkpoint.load(AutoModelForSequenceClassification, torch_dtype(device)).to(device)

    @torch.inference_mode()
    def classify(batches: list[Batch]) -> torch.Tensor:
        padded = (checkpoint.tokenizer.pad(batch, return_tensors="pt") for batch in batches)
        return torch.cat([model(**inputs.to(device)).logits for inputs in padded]).float().cpu()

    return classify


def _split_off_head(checkpoint: Checkpoint, folder: Path) -> Any:
    model = checkpoint.load(AutoModelForSequenceClassification)
    encoder, head = model.base_model, model.classifier
    if encoder.pooler is None:  # RoBERTa keeps that dense layer in its head.
        encoder.pooler, head = head, head.out_proj
    save_file(head.state_dict(), folder / HEAD)
    return encoder


def _fast_classifier(folder: Path, device: str) -> Engine:
    encoder = load_encoder(folder, device)
    head = load_file(folder.parent / HEAD)

    def pool(batch: Batch) -> torch.Tensor:
        pooled = encoder.forward_batch(
            batch["input_ids"], token_type_ids=batch.get("token_type_ids")
        ).pooler_output
        return torch.tensor(
            np.array(pooled.to(ctranslate2.DataType.float32).to_device(ctranslate2.Device.cpu))
        )

    def classify(batches: list[Batch]) -> torch.Tensor:
        pooled = torch.cat(in_threads(encoder, pool, batches))
        return torch.nn.functional.linear(pooled, head["weight"], head["bias"])

    return classify
