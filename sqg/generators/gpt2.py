"""OpenSearch's GPT-2 query generator: its format, its published weights, and preparing it for int8."""

import shutil
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import requests
import torch
from transformers import AutoConfig, AutoTokenizer

from searchfit_core.cache import cached_folder
from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.models.checkpoints import Checkpoint, cache_root
from searchfit_core.progress import progress

PUBLISHED_NAME = "opensearch-gpt2-xl"
PUBLISHED_URL = "https://artifacts.opensearch.org/models/ml-models/amazon/gpt/GPT2_xl_sqg/1.0.0"
GPT2_TOKENIZER = "openai-community/gpt2"

START, PAD, MARKER = "<|startoftext|>", "<|pad|>", "QRY:"
VOCABULARY_SIZE = 50260
PROMPT = f"{START}{{passage}} {MARKER} "

CALIBRATION_TEXT = (
    "The river rises in the hills and reaches the sea 340 miles later. Its water is used for farming, "
    "and floods are common in spring. how long is the river? what causes floods in spring"
)


def add_format_tokens(tokenizer: Any) -> Any:
    """Add the three tokens one at a time, since the weights expect them as 50257, 50258 and 50259."""
    for token in (START, PAD, MARKER):
        tokenizer.add_tokens(token, special_tokens=True)
    tokenizer.bos_token, tokenizer.pad_token = START, PAD
    return tokenizer


class GeneratorCheckpoint(Checkpoint):
    """Also knows the published generator by name, and builds the tokenizer that it comes without."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "--generator")

    def source(self) -> str:
        if self.name == PUBLISHED_NAME:
            return str(cached_folder(cache_root() / PUBLISHED_NAME, _download))
        return self.name

    def load_tokenizer(self, source: str) -> Any:
        bare_folder = Path(source).is_dir() and not any(
            (Path(source) / name).exists() for name in ("tokenizer.json", "vocab.json")
        )
        if self.config.model_type != "gpt2" or not bare_folder:
            return super().load_tokenizer(source)
        _check_vocabulary(self.config)
        return add_format_tokens(AutoTokenizer.from_pretrained(GPT2_TOKENIZER))


def _check_vocabulary(config: Any) -> None:
    if config.vocab_size != VOCABULARY_SIZE:
        raise ValueError(
            f"It has no tokenizer, and {config.vocab_size} tokens where OpenSearch's format has "
            f"{VOCABULARY_SIZE}."
        )


def _download(folder: Path) -> None:
    archive = folder / "GPT2_xl_sqg.zip"
    try:
        _fetch(folder / "config.json")
        _check_vocabulary(AutoConfig.from_pretrained(folder))
        _fetch(archive)
        _unpack(archive)
    except (requests.RequestException, zipfile.BadZipFile) as error:
        raise SearchfitError(
            f"Cannot download {PUBLISHED_NAME}: {first_line(error)}. Try again, or unpack {archive.name} "
            f"beside config.json (both under {PUBLISHED_URL}) and give that folder as --generator."
        ) from error
    archive.unlink()
    if not any(path.suffix in (".bin", ".safetensors") for path in folder.iterdir()):
        raise ValueError(f"{archive.name} holds no weights.")


def _fetch(target: Path) -> None:
    with requests.get(f"{PUBLISHED_URL}/{target.name}", stream=True, timeout=60) as response:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0))
        with target.open("wb") as file, progress(f"Downloading {target.name}", size) as advance:
            for chunk in response.iter_content(1 << 20):
                advance(file.write(chunk))


def _unpack(archive: Path) -> None:
    """Put the weights beside the config, wherever in the zip they are."""
    with zipfile.ZipFile(archive) as packed:
        for member in packed.namelist():
            name = PurePosixPath(member.replace("\\", "/")).name
            if name.startswith(("pytorch_model", "model")) and name.endswith(
                (".bin", ".safetensors", ".json")
            ):
                with packed.open(member) as source, archive.with_name(name).open("wb") as target:
                    shutil.copyfileobj(source, target)


@torch.no_grad()
def smooth_output_layer(model: Any, tokenizer: Any) -> None:
    """Even out the output layer's inputs, without changing the probabilities that the model computes.

    A few of GPT-2's final activations are far larger than the rest, which 8 bits then round away. So each
    is centred and shrunk, and the output layer makes up for it, as in SmoothQuant.
    """
    hidden = model.transformer(torch.tensor([tokenizer.encode(CALIBRATION_TEXT)])).last_hidden_state[0]
    weight = model.lm_head.weight - model.lm_head.weight.mean(0)  # Softmax ignores a shift of all logits.
    centre = hidden.mean(0)
    scale = (hidden.std(0).clamp(min=1e-5) / weight.std(0).clamp(min=1e-5)).sqrt()
    norm = model.transformer.ln_f
    norm.weight.div_(scale)
    norm.bias.sub_(centre).div_(scale)
    model.lm_head.weight = torch.nn.Parameter(weight * scale)
    model.lm_head.bias = torch.nn.Parameter(weight @ centre)
