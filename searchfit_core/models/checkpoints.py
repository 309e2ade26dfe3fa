"""A transformers model, its CTranslate2 conversion in the user's cache, and a classifier run by either."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import platformdirs
import torch
from ctranslate2.converters import TransformersConverter
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from searchfit_core.cache import cached_folder
from searchfit_core.devices import (
    by_length,
    ctranslate2_runs_on,
    in_threads,
    load_encoder,
    torch_dtype,
)
from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.files import fingerprint, model_identity
from searchfit_core.logs import logger

INT8 = "int8"
CANNOT_CONVERT = (ValueError, NotImplementedError, AttributeError, KeyError, AssertionError)

Batch = dict[str, list[list[int]]]
Engine = Callable[[list[Batch]], torch.Tensor]

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 384, 32768
# These classify with a dense layer and tanh on the first token, which CTranslate2 runs, and a linear head.
POOLED_MODELS = ("bert", "roberta", "xlm-roberta")
HEAD = "head.safetensors"


def cache_root() -> Path:
    return platformdirs.user_cache_path("searchfit") / "models"


class Checkpoint:
    """A hub model or folder. Once it is converted, neither the network nor its weights are needed again."""

    def __init__(self, name: str, flag: str) -> None:
        self.name, self.flag = name, flag
        self.identity = fingerprint(flag, model_identity(name))
        self.folder = cache_root() / f"int8-{ctranslate2.__version__}-{self.identity}"

    def source(self) -> str:
        """What to give `from_pretrained`."""
        return self.name

    @cached_property
    def config(self) -> Any:
        with self._loading():
            return AutoConfig.from_pretrained(self._description(), trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Any:
        with self._loading():
            return self.load_tokenizer(self._description())

    def load_tokenizer(self, source: str) -> Any:
        return AutoTokenizer.from_pretrained(source, trust_remote_code=False)

    def load(self, model_class: Any, dtype: torch.dtype = torch.float32) -> Any:
        """The torch model. transformers fills missing weights at random, which would pass in silence."""
        with self._loading():
            model, report = model_class.from_pretrained(
                self.source(), dtype=dtype, trust_remote_code=False, output_loading_info=True
            )
            if report["missing_keys"]:
                raise ValueError(f"It has no weights for {min(report['missing_keys'])}.")
        return model.eval()

    def converted(self, prepare: Callable[[Path], Any]) -> Path | None:
        """The int8 model's folder, or None if CTranslate2 cannot convert this architecture.

        `prepare` returns the torch model to convert, and may store more in the folder that it is given.
        """

        def make(draft: Path) -> None:
            logger.info("Preparing %s for fast inference. This happens once.", self.name)
            self.tokenizer.save_pretrained(draft)
            convert(draft, self.config, self.tokenizer, prepare)

        try:
            return cached_folder(self.folder, make) / INT8
        except CANNOT_CONVERT as error:
            logger.info("transformers runs %s, which CTranslate2 cannot: %.80s", self.name, first_line(error))
            return None

    def _description(self) -> str:
        return str(self.folder) if self.folder.exists() else self.source()

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise SearchfitError(
                f"Cannot load '{self.name}': {first_line(error)} Check {self.flag}, which takes a hub name "
                "or a folder; a hub model needs the network the first time."
            ) from error


def convert(folder: Path, config: Any, tokenizer: Any, prepare: Callable[[Path], Any]) -> Path:
    """Write the model that `prepare` returns for CTranslate2, in a new folder inside `folder`."""
    config.save_pretrained(folder)
    _Converter(folder, prepare, tokenizer).convert(str(folder / INT8), quantization="int8")
    return folder / INT8


class _Converter(TransformersConverter):
    """Converts the model and tokenizer that we load, not the ones that it would find."""

    def __init__(self, folder: Path, prepare: Callable[[Path], Any], tokenizer: Any) -> None:
        super().__init__(str(folder))
        self._folder, self._prepare, self._tokenizer = folder, prepare, tokenizer

    def load_model(self, *_: Any, **__: Any) -> Any:
        return self._prepare(self._folder)

    def load_tokenizer(self, *_: Any, **__: Any) -> Any:
        return self._tokenizer


class Classifier:
    """Scores texts or pairs of texts, with CTranslate2 where it can and transformers otherwise."""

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
