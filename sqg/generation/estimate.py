"""How long generation will take on this hardware, from a few seconds of the real work."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.models.devices import resolve_device
from searchfit_core.settings import ComputeSettings
from sqg.filters.toxicity import ToxicityScorer
from sqg.generation.languages import corpus_language
from sqg.generators.catalog import load_generator
from sqg.generators.settings import GenerateSettings
from sqg.generators.text import TextQueries

CPU_TRIAL, GPU_TRIAL = 16, 128


def seconds_per_passage(
    sample: pd.DataFrame, settings: GenerateSettings, compute: ComputeSettings
) -> tuple[float, float]:
    """One process's mean time to write and score a passage's text queries, and the same for its questions.

    Only a few rows of `sample` are used, so it may be the whole corpus. It errs on the long side.
    """
    device = resolve_device(compute.device)
    size = CPU_TRIAL if device == "cpu" else GPU_TRIAL
    trial = sample.sample(min(size, len(sample)), random_state=compute.seed)
    texts = trial["text"].tolist()
    scorer = ToxicityScorer(settings.toxicity_model, device) if settings.toxicity_filter else None
    draw = TextQueries(Vocabulary(texts, corpus_language(texts)), settings, compute.seed)
    drawing = _time(draw, list(zip(trial["title"], texts, strict=True)), scorer)
    generator = load_generator(settings, compute.seed, device)
    asking = _time(generator, texts, scorer) if generator else 0
    return drawing / len(texts), asking / len(texts)


def _time(write: Callable[[Any], Sequence[Any]], inputs: list[Any], scorer: ToxicityScorer | None) -> float:
    started = time.perf_counter()
    queries = [query.query for found in write(inputs) for query in found or []]
    if scorer and queries:
        scorer(queries)
    return time.perf_counter() - started
