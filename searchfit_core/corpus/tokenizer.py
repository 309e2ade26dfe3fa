"""A model's tokenizer and the number of tokens that it reads, without loading the model or torch."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from tokenizers import Tokenizer

from searchfit_core.errors import SearchfitError, first_line

TOKENIZER = "tokenizer.json"
MOST_TOKENS = 512
"""OpenSearch cuts every text here."""


def parse_tokenizer(definition: str) -> Tokenizer:
    """One that gives every token of a text, and no others."""
    tokenizer = Tokenizer.from_str(definition)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def load_tokenizer(model: str, *, download: bool = True) -> Tokenizer:
    """Of a hub model or a folder."""
    try:
        if path := _file(model, TOKENIZER, download=download):
            return _read_tokenizer(path, path.stat().st_mtime_ns)
    except Exception as error:  # The hub's errors share no base class, and tokenizers raises bare Exception.
        raise SearchfitError(f"Cannot load the tokenizer of '{model}': {first_line(error)}") from error
    raise SearchfitError(f"The model '{model}' has no {TOKENIZER}.")


@cache
def _read_tokenizer(path: Path, _changed: int) -> Tokenizer:
    return parse_tokenizer(path.read_text(encoding="utf-8"))


def tokens_read(model: str, wanted: int | None = None) -> int:
    """The model's own limit, or `wanted` as far as its positions allow."""
    try:
        positions = _config(model, "config.json").get("max_position_embeddings") or MOST_TOKENS
        limit = (
            wanted
            or _config(model, "sentence_bert_config.json").get("max_seq_length")
            or _config(model, "tokenizer_config.json").get("model_max_length")
        )
        # RoBERTa's family spends two positions on padding.
        return int(min(MOST_TOKENS, positions - 2 if positions % 8 == 2 else positions, limit or MOST_TOKENS))
    except Exception as error:  # As above.
        raise SearchfitError(f"Cannot read the settings of '{model}': {first_line(error)}") from error


def _config(model: str, name: str) -> dict[str, Any]:
    path = _file(model, name, download=True)
    return json.loads(path.read_text(encoding="utf-8")) if path else {}


def _file(model: str, name: str, *, download: bool) -> Path | None:
    """What the cache knows is not looked up again: with no network, the hub's client would keep retrying."""
    if Path(model).exists():
        return path if (path := Path(model, name)).is_file() else None
    cached = try_to_load_from_cache(model, name)
    if cached is not None or not download:
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(model, name))
    except RemoteEntryNotFoundError:
        return None
