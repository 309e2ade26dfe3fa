"""Generators that run on this machine: sequence-to-sequence, OpenSearch's GPT-2 format, and chat."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from searchfit_core.devices import ctranslate2_runs_on, torch_dtype
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.models.checkpoints import Checkpoint
from searchfit_core.pairs import Query
from sqg.generators.engines import CTranslate2Engine, Engine, Sample, TorchEngine
from sqg.generators.gpt2 import MARKER, PROMPT, PUBLISHED_NAME, GeneratorCheckpoint, smooth_output_layer
from sqg.generators.prompts import (
    CHAT_ONE,
    INSTRUCTION,
    PASSAGE,
    REPLY_OPENING,
    Prompt,
    around_passage,
    queries_in,
)
from sqg.generators.settings import GenerateSettings

# These were trained on the passage alone, and their configs do not say so.
TAKES_NO_INSTRUCTION = re.compile(r"doc2query|doct5query|query-gen", re.I)
# Stands for the passage while a chat template is applied.
SLOT = "\ue000"


class LocalGenerator:
    def __init__(self, settings: GenerateSettings, seed: int, device: str) -> None:
        checkpoint = GeneratorCheckpoint(settings.generator)
        self._prompt = prompt_for(checkpoint, settings)
        self._engine = _engine(checkpoint, settings, device)
        self._tokenizer, self._is_chat, self._seed = checkpoint.tokenizer, _is_chat(checkpoint), seed

    @staticmethod
    def check(settings: GenerateSettings) -> None:
        """Raise if it is unknown or cannot follow the settings. It downloads no weights."""
        if settings.generator != PUBLISHED_NAME:
            prompt_for(GeneratorCheckpoint(settings.generator), settings)

    def __call__(self, passages: Sequence[str]) -> list[list[Query]]:
        seed = int(fingerprint(self._seed, list(passages))[:7], 16)
        found = self._engine(self._prompt.encode(passages), seed)
        return [[query for sample in samples for query in self._read(sample)] for samples in found]

    def _read(self, sample: Sample) -> list[Query]:
        """The query in a sample, if it has one."""
        text = self._tokenizer.decode(sample.tokens, skip_special_tokens=True).replace("\ufffd", "")
        lines = queries_in(text) if self._is_chat else text.strip().splitlines()
        return [Query(" ".join(line.split()), probability=sample.probability) for line in lines[:1]]


def prompt_for(checkpoint: Checkpoint, settings: GenerateSettings) -> Prompt:
    """The prompt that suits the kind of model, which its config and tokenizer tell."""
    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    before, after = around_passage(_default_prompt(checkpoint, settings), settings, count=1)
    if _is_chat(checkpoint):
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": before + SLOT + after}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        if chat.rstrip().endswith("<think>"):  # This template makes the model reason, whatever it is told.
            chat += "\n</think>\n\n"
        before, _, after = (chat if settings.prompt else chat + REPLY_OPENING).partition(SLOT)
    room = getattr(config.get_text_config(), "max_position_embeddings", None) or 2**20
    if config.is_encoder_decoder:
        after += tokenizer.eos_token
    else:
        room -= settings.query_tokens
    return Prompt.build(tokenizer, before, after, settings.generator_tokens, room)


def _default_prompt(checkpoint: Checkpoint, settings: GenerateSettings) -> str:
    if checkpoint.config.is_encoder_decoder:
        return PASSAGE if TAKES_NO_INSTRUCTION.search(checkpoint.name) else INSTRUCTION
    if MARKER in checkpoint.tokenizer.get_added_vocab():
        return PROMPT
    if _is_chat(checkpoint):
        return CHAT_ONE
    if settings.prompt:
        return settings.prompt
    raise SearchfitError(
        f"'{checkpoint.name}' was not taught to write queries or to chat. Give --generator a T5 or chat "
        "model, teach a GPT-2 with `searchfit train-generator`, or give a --prompt for it to continue."
    )


def _is_chat(checkpoint: Checkpoint) -> bool:
    return bool(checkpoint.tokenizer.chat_template) and not checkpoint.config.is_encoder_decoder


def _engine(checkpoint: Checkpoint, settings: GenerateSettings, device: str) -> Engine:
    has_encoder = checkpoint.config.is_encoder_decoder
    model_class = AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM
    ends = _end_tokens(checkpoint.config, checkpoint.tokenizer)

    def prepare(_: Path) -> Any:
        model = checkpoint.load(model_class)
        if checkpoint.config.model_type == "gpt2":
            smooth_output_layer(model, checkpoint.tokenizer)
        return model

    if ctranslate2_runs_on(device) and (folder := checkpoint.converted(prepare)):
        return CTranslate2Engine(folder, checkpoint.tokenizer, has_encoder, ends, settings, device)
    return TorchEngine(checkpoint.load(model_class, torch_dtype(device)).to(device), ends, settings)


def _end_tokens(config: Any, tokenizer: Any) -> list[int]:
    configured = getattr(config.get_text_config(), "eos_token_id", None)
    ends = {tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
    return sorted(ends - {None})
