"""Sampling with CTranslate2, which reads each prompt once for all of its samples."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import ctranslate2
import torch

from searchfit_core.models.devices import ctranslate2_options
from sqg.generation.settings import GenerateSettings
from sqg.generators.batching import sample_in_batches
from sqg.generators.interface import Sample

# Each CTranslate2 worker thread seeds its random numbers once, and a pool's workers take batches in no
# fixed order. So the prompts are dealt into a fixed number of parts, and each part gets a fresh model
# with one worker. The samples then depend on the seed, and not on timing or the number of cores.
PARTS = 4
SMALLEST_PART = 8
# Parts that run together each hold a copy of the weights.
COPIES_BYTES = 2**31
# A decoder reads a batch in one pass only as far as its shortest prompt, and the rest once for each sample.
DECODER_SPREAD = 4


@dataclass(frozen=True)
class FastEngine:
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
