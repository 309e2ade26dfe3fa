"""The contents of ml-commons_model_config.json."""

import json
from pathlib import Path
from typing import Any

from sentence_transformers import SentenceTransformer

from deploy.export.overrides import REFUSED_CHARACTER, Overrides
from deploy.export.settings import ExportSettings
from deploy.export.source import is_normalized
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import prefixes

MODEL_FORMATS = {"torchscript": "TORCH_SCRIPT", "onnx": "ONNX"}
SPACE_TYPES = {"cosine": "cosinesimil", "dot": "innerproduct", "euclidean": "l2"}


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
