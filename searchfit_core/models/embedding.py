"""Loading an embedding model, with the prompts and similarity that it was trained for."""

import re
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

from searchfit_core.devices import resolve_device
from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.files import check_json_files
from searchfit_core.logs import logger, quietly

# These were trained for the dot product, and their checkpoints do not record that.
DOT_PRODUCT_NAME = re.compile(r"(-tas-b|-dot-v\d)/?$")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
OWN_CODE = "Such models are not supported, since searchfit runs no downloaded code. Choose another model."

# The E5 family needs these prefixes, and its checkpoints do not record them.
E5_NAME = re.compile(r"(^|[/\\])(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?/?$")
E5_PROMPTS = {"query": "query: ", "document": "passage: "}
SIDES = {"query": "query|question", "document": "document|passage|corpus|doc"}
# Models with prompts for several tasks mark those for search so: search_query, Retrieval-document.
FOR_SEARCH = "(web_)?search|retrieval|s2p"


@quietly()
def load_model(name: str, device: str = "auto", symmetric: bool = False) -> SentenceTransformer:
    """Load a hub model or a local folder, in float32 and with its prefixes set."""
    place: str | None = resolve_device(device)
    if (device, place) == ("auto", "cuda"):
        place = None  # sentence-transformers then gives each of several processes its own GPU.
    try:
        if not (local := _downloaded(name)):
            logger.info("Looking for %s on the Hugging Face hub. A model is downloaded once.", name)
        model = SentenceTransformer(
            name, device=place, local_files_only=local, model_kwargs={"dtype": torch.float32}
        )
    except Exception as error:  # A damaged file may raise anything, and tokenizers raises bare Exception.
        if "trust_remote_code" in str(error):
            raise SearchfitError(f"The model '{name}' needs its own code. {OWN_CODE}") from error
        if Path(name, "modules.json").is_file():
            check_json_files(Path(name))
        raise SearchfitError(
            f"Cannot load the model '{name}': {first_line(error)} "
            "Give a sentence-transformers model's hub name or folder."
        ) from error
    _refuse_incomplete(model, name)
    _set_prompts(model, name)
    _warn_of_unused_parts(model)
    _truncate_in_a_module(model)
    if DOT_PRODUCT_NAME.search(name):
        model.similarity_fn_name = "dot"
    return treat_sides_alike(model) if symmetric else model


def _warn_of_unused_parts(model: SentenceTransformer) -> None:
    """Warn of custom code or prompts that the model has and searchfit does not use."""
    for code in filter(None, map(_own_code, _encoders(model))):
        _warn_once(
            f"The model names code of its own ({code}), which searchfit does not run. Its weights all fit "
            "the standard architecture, but its vectors may differ from its makers'."
        )
    unused = [key for key, text in model.prompts.items() if text and text not in prefixes(model)]
    if unused and not all(prefixes(model)):
        _warn_once(
            f"These prompts of the model are not used: {', '.join(unused)}. If one is meant for search, "
            "name it 'query' or 'document' in the model's config_sentence_transformers.json."
        )


@cache
def _warn_once(message: str) -> None:
    """A run loads its base, and the models tuned from it, several times."""
    logger.warning(message)


def _encoders(model: SentenceTransformer) -> list[Transformer]:
    return [module for module in model.modules() if isinstance(module, Transformer)]


def _own_code(encoder: Transformer) -> str | None:
    return (getattr(encoder.config, "auto_map", None) or {}).get("AutoModel")


def _refuse_incomplete(model: SentenceTransformer, name: str) -> None:
    """transformers makes up whatever a checkpoint lacks: random weights, or a tokenizer with no words."""
    for encoder in _encoders(model):
        # sentence-transformers discards the loading report, but each weight that was read carries this mark.
        read = {key: hasattr(value, "_is_hf_initialized") for key, value in encoder.model.named_parameters()}
        # Nothing reads BERT's pooler, which a masked language model's checkpoint lacks.
        if missing := [key for key in read if not read[key] and not key.startswith("pooler.")]:
            remedy = f"It needs its own code. {OWN_CODE}" if _own_code(encoder) else "Get a whole copy of it."
            raise SearchfitError(
                f"The model '{name}' lacks {len(missing)} of its weights, such as {missing[0]}, which would "
                f"be random. {remedy}"
            )
        if encoder.tokenizer is not None and len(encoder.tokenizer) <= len(encoder.tokenizer.all_special_ids):
            raise SearchfitError(f"The model '{name}' lacks its tokenizer's files. Save them beside it.")


def _truncate_in_a_module(model: SentenceTransformer) -> None:
    """A Matryoshka model's vectors are cut after its last module, where no head or loss would see it."""
    size, model.truncate_dim = model.truncate_dim, None
    if size and size < (whole := model.get_embedding_dimension()):
        cut = Dense(whole, size, False, torch.nn.Identity(), init_weight=torch.eye(size, whole))
        model.append(cut.to(model.device))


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
    return model.prompts.get("query") or "", model.prompts.get("document") or ""


def split_at_pooling(model: SentenceTransformer) -> tuple[list[torch.nn.Module], list[torch.nn.Module]]:
    """The transformer with its pooling, and the modules after them. Both are empty for any other layout."""
    modules = list(model)
    return (modules[:2], modules[2:]) if [*map(type, modules[:2])] == [Transformer, Pooling] else ([], [])


def uses_cosine(model: SentenceTransformer) -> bool:
    """Whether only the direction of the model's vectors counts, and not their length."""
    return model.similarity_fn_name == "cosine" or isinstance(model[-1], Normalize)


def _set_prompts(model: SentenceTransformer, name: str) -> None:
    """File the two prefixes under `query` and `document`, the only names that the library goes by."""
    given = {key: text for key, text in model.prompts.items() if text}
    if not given and E5_NAME.search(name):
        given = E5_PROMPTS
    default = given.get(model.default_prompt_name, "")
    found = {side: _prompt(given, names) for side, names in SIDES.items()}
    # A default prompt that is one side's own is not meant for the other.
    shared = "" if default in found.values() else default
    model.prompts = model.prompts | {side: text or shared for side, text in found.items()}


def _prompt(prompts: dict[str, str], names: str) -> str:
    patterns = [*names.split("|"), rf"({FOR_SEARCH})[-_. ]?({names})"]
    matches = (
        text for pattern in patterns for key, text in prompts.items() if re.fullmatch(pattern, key, re.I)
    )
    return next(matches, "")
