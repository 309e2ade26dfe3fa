"""Sampling from a local model, with CTranslate2 or transformers, in batches of like length."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import ctranslate2
import torch
from transformers import DynamicCache

from searchfit_core.devices import ctranslate2_options
from searchfit_core.errors import SearchfitError
from sqg.generators.settings import GenerateSettings

logger = logging.getLogger(__name__)

CPU_BATCH, GPU_BATCH = 48, 256

# Each CTranslate2 worker thread seeds its random numbers once, and a pool's workers take batches in no
# fixed order. So the prompts are dealt into a fixed number of parts, and each part gets a fresh model
# with one worker. The samples then depend on the seed, and not on timing or the number of cores.
PARTS = 4
SMALLEST_PART = 8
# Parts that run together each hold a copy of the weights.
COPIES_BYTES = 2**31
# A decoder reads a batch in one pass only as far as its shortest prompt, and the rest once for each sample.
DECODER_SPREAD = 4


class Sample(NamedTuple):
    """One continuation of a prompt, as an engine gives it."""

    tokens: list[int]
    probability: float = float("nan")


Sampler = Callable[[list[list[int]], int], list[list[Sample]]]
"""Takes a batch of prompts as token ids, and a count, and gives that many samples of each."""
Engine = Callable[[list[list[int]], int], list[list[Sample]]]
"""Takes all the prompts and a seed, and gives the samples of each, in the same order."""


def sample_in_batches(
    prompts: list[list[int]],
    sample: Sampler,
    settings: GenerateSettings,
    device: str,
    spread: float = float("inf"),
) -> list[list[Sample]]:
    """Call `sample(batch, samples of each)` until every prompt has its samples, and undo the sorting.

    The lengths in a batch differ by at most `spread` tokens. If the device runs out of memory, the samples
    that are left are drawn half as many at a time.
    """
    rows = settings.generation_batch_size or (CPU_BATCH if device == "cpu" else GPU_BATCH)
    wanted = settings.queries_per_passage
    found: list[list[Sample]] = [[] for _ in prompts]
    batches = _batches([len(prompt) for prompt in prompts], max(1, rows // wanted), spread)
    waiting = deque((batch, wanted) for batch in batches)
    while waiting:
        batch, count = waiting.popleft()
        if len(batch) * count > rows:
            waiting.extendleft(reversed(_split(batch, count, rows)))
        elif (results := _if_it_fits(sample, [prompts[index] for index in batch], count)) is None:
            rows = _halved(len(batch) * count)
            waiting.appendleft((batch, count))
        else:
            for index, samples in zip(batch, results, strict=True):
                found[index] += samples
    return found


def _split(batch: list[int], count: int, rows: int) -> list[tuple[list[int], int]]:
    """Two smaller jobs: half of the prompts each, or one prompt's first `rows` samples and its others."""
    if half := len(batch) // 2:
        return [(batch[:half], count), (batch[half:], count)]
    return [(batch, rows), (batch, count - rows)]


def _if_it_fits(sample: Sampler, batch: list[list[int]], count: int) -> list[list[Sample]] | None:
    """None if memory runs out. It returns before any retry, as the error's traceback holds the tensors."""
    try:
        return sample(batch, count)
    except RuntimeError as error:  # torch's own error is one too, and CTranslate2 has no other.
        if "out of memory" not in str(error):
            raise
        return None


def _halved(rows: int) -> int:
    if rows == 1:
        raise SearchfitError(
            "The device ran out of memory while it sampled a single question. Name a smaller --generator, "
            "lower --generator-tokens, or pass --device cpu."
        )
    logger.warning(
        "The device ran out of memory, so %d questions are sampled at once. --generation-batch-size sets "
        "that from the start.",
        rows // 2,
    )
    return rows // 2


def _batches(lengths: list[int], size: int, spread: float) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batch and (len(batch) == size or lengths[batch[0]] - lengths[index] > spread):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


@dataclass(frozen=True)
class CTranslate2Engine:
    """Samples with CTranslate2, which reads each prompt once for all of its samples."""

    folder: Path
    tokenizer: Any
    encoder_decoder: bool
    end_tokens: list[int]
    settings: GenerateSettings
    device: str

    def __call__(self, prompts: list[list[int]], seed: int) -> list[list[Sample]]:
        count = min(PARTS, math.ceil(len(prompts) / SMALLEST_PART)) if self.device == "cpu" else 1
        cores = torch.get_num_threads()
        copies = max(1, min(count, cores, COPIES_BYTES // (self.folder / "model.bin").stat().st_size))
        order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
        size = math.ceil(len(prompts) / count)
        parts = [[prompts[index] for index in order[at : at + size]] for at in range(0, len(order), size)]
        ctranslate2.set_random_seed(seed)
        stop = Event()
        with ThreadPoolExecutor(copies) as pool:
            try:
                results = pool.map(partial(self._run_part, threads=cores // copies, stop=stop), parts)
                found = dict(zip(order, (samples for part in results for samples in part), strict=True))
            finally:
                stop.set()  # After Ctrl-C, the parts end at their next batch.
        return [found[index] for index in range(len(prompts))]

    def _run_part(self, prompts: list[list[int]], threads: int, stop: Event) -> list[list[Sample]]:
        runner = ctranslate2.Translator if self.encoder_decoder else ctranslate2.Generator
        model = runner(str(self.folder), intra_threads=threads, **ctranslate2_options(self.device))

        def sample(batch: list[list[int]], count: int) -> list[list[Sample]]:
            return [[] for _ in batch] if stop.is_set() else self._sample(model, batch, count)

        spread = math.inf if self.encoder_decoder else DECODER_SPREAD
        return sample_in_batches(prompts, sample, self.settings, self.device, spread)

    def _sample(self, model: Any, batch: list[list[int]], count: int) -> list[list[Sample]]:
        settings = self.settings
        tokens = [self.tokenizer.convert_ids_to_tokens(prompt) for prompt in batch]
        options = {
            "beam_size": 1,
            "num_hypotheses": count if settings.sampling_top_k > 1 else 1,
            "sampling_topk": settings.sampling_top_k,
            "sampling_topp": settings.sampling_top_p,
            "sampling_temperature": settings.sampling_temperature,
            "repetition_penalty": settings.repetition_penalty,
            "no_repeat_ngram_size": settings.no_repeat_ngram,
            "end_token": self.end_tokens,
            "return_scores": True,
            "length_penalty": 0,
        }
        if self.encoder_decoder:
            results = model.translate_batch(
                tokens, max_input_length=0, max_decoding_length=settings.query_tokens, **options
            )
            sampled = [map(self.tokenizer.convert_tokens_to_ids, result.hypotheses) for result in results]
        else:
            results = model.generate_batch(
                tokens, max_length=settings.query_tokens, include_prompt_in_result=False, **options
            )
            sampled = [result.sequences_ids for result in results]
        return [
            [Sample(ids, math.exp(score)) for ids, score in zip(sequences, result.scores, strict=True)]
            for sequences, result in zip(sampled, results, strict=True)
        ]


@dataclass(frozen=True)
class TorchEngine:
    """Samples with transformers, for the models and devices that CTranslate2 cannot serve."""

    model: Any
    end_tokens: list[int]
    settings: GenerateSettings

    def __call__(self, prompts: list[list[int]], seed: int) -> list[list[Sample]]:
        torch.manual_seed(seed)
        return sample_in_batches(prompts, self._sample, self.settings, self.model.device.type)

    @torch.inference_mode()
    def _sample(self, batch: list[list[int]], count: int) -> list[list[Sample]]:
        settings, has_encoder = self.settings, self.model.config.is_encoder_decoder
        side = "right" if has_encoder else "left"
        ids = self._pad(batch, side)
        mask = self._pad([[1] * len(prompt) for prompt in batch], side)
        if has_encoder:
            inputs = {"input_ids": ids, "attention_mask": mask, "num_return_sequences": count}
        else:
            inputs = self._read_once(ids, mask, count)
        output = self.model.generate(
            **inputs,
            do_sample=True,
            num_beams=1,
            max_new_tokens=settings.query_tokens,
            top_k=settings.sampling_top_k,
            top_p=settings.sampling_top_p,
            temperature=settings.sampling_temperature,
            repetition_penalty=settings.repetition_penalty,
            no_repeat_ngram_size=settings.no_repeat_ngram,
            eos_token_id=self.end_tokens,
            pad_token_id=self.end_tokens[0],
        )
        rows = output[:, 1 if has_encoder else ids.shape[1] :].tolist()
        samples = [Sample(list(takewhile(lambda token: token not in self.end_tokens, row))) for row in rows]
        return [samples[start : start + count] for start in range(0, len(samples), count)]

    def _read_once(self, ids: torch.Tensor, mask: torch.Tensor, count: int) -> dict[str, Any]:
        """`generate` would read each prompt `count` times, so read it here and copy the cache."""
        inputs = {
            "input_ids": ids.repeat_interleave(count, 0),
            "attention_mask": mask.repeat_interleave(count, 0),
        }
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        read = self.model.base_model(
            input_ids=ids[:, :-1], attention_mask=mask[:, :-1], position_ids=positions[:, :-1], use_cache=True
        )
        cache = read.get("past_key_values")
        if type(cache) is DynamicCache:
            cache.reorder_cache(torch.arange(len(ids), device=ids.device).repeat_interleave(count))
            inputs["cache"] = cache
        return inputs

    def _pad(self, rows: list[list[int]], side: str) -> torch.Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side).to(
            self.model.device
        )
