"""Loading an embedding model so that it encodes as its makers meant it to."""

import re
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.files import check_json_files
from searchfit_core.models.devices import resolve_device

# The E5 family needs these prefixes, and its checkpoints do not record them.
E5_NAME = re.compile(r"(^|[/\\])(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?/?$")
E5_PROMPTS = {"query": "query: ", "document": "passage: "}
# These were trained for the dot product, and their checkpoints do not record that either.
DOT_PRODUCT_NAME = re.compile(r"(-tas-b|-dot-v\d)/?$")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def load_model(name: str, device: str = "auto", symmetric: bool = False) -> SentenceTransformer:
    """Load a hub model or a local folder, in float32 and with its prefixes set."""
    # None leaves the choice to sentence-transformers, which also knows MPS.
    place = None if device == "auto" else resolve_device(device)
    try:
        model = SentenceTransformer(
            name, device=place, local_files_only=_downloaded(name), model_kwargs={"dtype": torch.float32}
        )
    except Exception as error:  # A damaged file may raise anything, and tokenizers raises bare Exception.
        if Path(name, "modules.json").is_file():
            check_json_files(Path(name))
        raise SearchfitError(
            f"Cannot load the model '{name}': {first_line(error)} "
            "Give a sentence-transformers model's hub name or folder."
        ) from error
    if E5_NAME.search(name) and not any(model.prompts.values()):
        model.prompts = dict(E5_PROMPTS)
    if DOT_PRODUCT_NAME.search(name):
        model.similarity_fn_name = "dot"
    return treat_sides_alike(model) if symmetric else model


def treat_sides_alike(model: SentenceTransformer) -> SentenceTransformer:
    """Where neither text is the query, both take the query prefix, as E5's makers advise."""
    prompt = prefixes(model)[0]
    model.prompts = {"query": prompt, "document": prompt}
    model.default_prompt_name = "query" if prompt else None
    return model


def _downloaded(name: str) -> bool:
    """Such a model is not looked up again: with no network, the hub's client would retry for minutes."""
    if Path(name).exists():
        return True
    modules, *weights = (try_to_load_from_cache(name, file) for file in ("modules.json", *WEIGHT_FILES))
    # For a plain encoder, the cache records that there is no modules.json.
    return modules is not None and any(isinstance(found, str) for found in weights)


def lasting_name(name: str) -> str:
    """A name for the model that holds from any working directory."""
    return str(Path(name).resolve()) if Path(name).exists() else name


def prefixes(model: SentenceTransformer) -> tuple[str, str]:
    """What `encode_query` and `encode_document` put before a text."""
    document = next(
        (model.prompts[key] for key in ("document", "passage", "corpus") if key in model.prompts), ""
    )
    return model.prompts.get("query") or "", document or ""


def uses_cosine(model: SentenceTransformer) -> bool:
    """Whether only the direction of the model's vectors counts, and not their length."""
    return model.similarity_fn_name == "cosine" or isinstance(model[-1], Normalize)
