"""The model to export, with the user's overrides, and its ml-commons_model_config.json."""

import json
import logging
from pathlib import Path
from typing import Any

from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

from deploy.export.settings import REFUSED_CHARACTER, SERVER_MAX_TOKENS, ExportSettings, Overrides
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import prefixes

logger = logging.getLogger(__name__)

MODEL_FORMATS = {"torchscript": "TORCH_SCRIPT", "onnx": "ONNX"}
SPACE_TYPES = {"cosine": "cosinesimil", "dot": "innerproduct", "euclidean": "l2"}


def prepare_source(name: str, model: SentenceTransformer, overrides: Overrides) -> None:
    """Make the model encode as its export should, or refuse one that the server cannot run.

    The server ignores some of these fields in the config, so they take effect through the model.
    """
    if not isinstance(model[0], Transformer) or not getattr(model.tokenizer, "is_fast", False):
        raise SearchfitError(
            f"Cannot export '{name}', which starts with a {type(model[0]).__name__} module: ml-commons runs "
            "one encoder with one tokenizer.json. Give a model that starts with a text Transformer."
        )
    _set_length(model, overrides.model_max_length)
    _set_prefixes(model, overrides)
    if overrides.normalize_result is True and not is_normalized(model):
        model.add_module("normalize_result", Normalize())
    if overrides.normalize_result is False and is_normalized(model):
        del model[-1]
    model.eval().requires_grad_(False)


def is_normalized(model: SentenceTransformer) -> bool:
    return isinstance(model[-1], Normalize)


def _set_length(model: SentenceTransformer, wanted: int | None) -> None:
    if wanted is None:
        if model.max_seq_length > SERVER_MAX_TOKENS:
            logger.warning(
                "The model reads %d tokens, but ml-commons cuts every text at %d, so its export does too.",
                model.max_seq_length,
                SERVER_MAX_TOKENS,
            )
            model.max_seq_length = SERVER_MAX_TOKENS
        return
    positions = getattr(model[0].config, "max_position_embeddings", wanted)
    if wanted > positions:
        raise SearchfitError(
            f"The model has only {positions} positions. Pass a smaller --ml-config model_max_length."
        )
    model.max_seq_length = wanted


def _set_prefixes(model: SentenceTransformer, overrides: Overrides) -> None:
    query, passage = prefixes(model)
    model.prompts = {
        "query": query if overrides.query_prefix is None else overrides.query_prefix,
        "document": passage if overrides.passage_prefix is None else overrides.passage_prefix,
    }
    skips_prefix = any(isinstance(module, Pooling) and not module.include_prompt for module in model)
    if skips_prefix and any(model.prompts.values()):
        raise SearchfitError(
            "The model leaves its prefix out of pooling (include_prompt is false), and ml-commons does not "
            "tell a model where the prefix ends. Use another model, or export this one with no prefixes: "
            "--ml-config query_prefix= --ml-config passage_prefix="
        )


def default_name(source: str) -> str:
    """The last part of a hub name or path. A run's `model` folder takes the name of the run."""
    path = Path(source).resolve()
    name = path.parent.name if path.name == "model" else path.name
    return REFUSED_CHARACTER.sub("-", name).strip() or "model"


def describe(
    source: str, model: SentenceTransformer, settings: ExportSettings, overrides: Overrides
) -> dict[str, Any]:
    """The config, less the zip's size and hash. The server needs function_name ahead of model_config."""
    config = {
        "name": settings.model_name or default_name(source),
        "version": overrides.version,
        "description": settings.model_description,
        "model_format": MODEL_FORMATS[settings.format],
        "function_name": "TEXT_EMBEDDING",
        "model_config": _model_config(model, overrides),
    }
    if overrides.model_group_id:
        config["model_group_id"] = overrides.model_group_id
    return config


def _model_config(model: SentenceTransformer, overrides: Overrides) -> dict[str, Any]:
    config = {
        "model_type": overrides.model_type or model[0].config.model_type,
        "embedding_dimension": model.get_embedding_dimension(),
        "framework_type": "sentence_transformers",
        # The graph has already pooled. For ONNX, CLS passes its one row on; for TorchScript it is ignored.
        "pooling_mode": "CLS",
        "normalize_result": is_normalized(model),
        "model_max_length": model.max_seq_length,
        "additional_config": {"space_type": overrides.space_type or _space_type(model)},
    }
    if overrides.all_config is not None:
        config["all_config"] = json.dumps(overrides.all_config)
    query, passage = prefixes(model)
    # Even an empty prefix makes the server demand a content type with every request.
    if query or passage:
        config |= {"query_prefix": query, "passage_prefix": passage}
    return config


def _space_type(model: SentenceTransformer) -> str:
    if model.similarity_fn_name not in SPACE_TYPES:
        raise SearchfitError(
            f"The model's similarity is {model.similarity_fn_name}, which OpenSearch's HNSW indexes lack. "
            f"Choose one with --ml-config space_type={'|'.join(SPACE_TYPES.values())}"
        )
    return SPACE_TYPES[model.similarity_fn_name]
