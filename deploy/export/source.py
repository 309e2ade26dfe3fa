"""Preparing the model to export: the user's overrides go in, and what the server cannot run is refused."""

import logging

from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

from deploy.export.overrides import SERVER_MAX_TOKENS, Overrides
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import load_model, prefixes

logger = logging.getLogger(__name__)


def load_source(name: str, overrides: Overrides) -> SentenceTransformer:
    """Load the model on the CPU and make it encode as the export should.

    The server ignores some of these fields in the config, so they take effect through the model.
    """
    model = load_model(name, "cpu")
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
    return model.eval().requires_grad_(False)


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
