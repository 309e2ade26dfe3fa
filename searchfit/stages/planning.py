"""How long a run will take on this machine, and how many passages a time budget allows."""

import logging
from bisect import bisect_right

import pandas as pd

from finetune.encoder.settings import EncoderSettings
from searchfit.evaluation.settings import EvaluateSettings
from searchfit.options import Options
from searchfit.settings import ArchiveSettings, RunSettings
from searchfit.stages.bases import recipe_for
from searchfit.stages.forecast import Forecast
from searchfit_core.corpus.sampling import varied_sample
from searchfit_core.settings import ComputeSettings
from sqg.generation.estimate import seconds_per_passage
from sqg.generators.settings import NO_MODEL, GenerateSettings

logger = logging.getLogger(__name__)

# A model tuned on a much smaller sample ranks worse than its base, and a verdict on that sample can miss it.
FEWEST_PASSAGES = 200


def plan(passages: pd.DataFrame, most: int, options: Options, whole_run: bool) -> pd.DataFrame:
    """Say about how long the work will take, and return at most `most` passages to write queries for."""
    settings, compute = options[GenerateSettings], options[ComputeSettings]
    budget = options[ArchiveSettings].budget_seconds
    # A trial would cost requests, so an endpoint is timed only when a budget depends on it.
    untimed = settings.endpoint is not None and budget is None
    trial = settings.model_copy(update={"generator": NO_MODEL, "endpoint": None}) if untimed else settings
    drawing, asking = seconds_per_passage(passages, trial, compute)
    later = None
    if whole_run:
        later = Forecast(
            passages,
            recipe_for(passages, options),
            options[EncoderSettings],
            options[EvaluateSettings],
            compute,
        )

    def seconds(count: int) -> float:
        each = 1 + settings.sentences_per_passage + settings.keyword_sets_per_passage
        generating = min(count, settings.text_query_limit(count) / each) * drawing
        generating += min(count, settings.generator_passages or count) * asking
        return generating / options[RunSettings].num_gpus + (later.seconds(count) if later else 0)

    count = most
    if budget is not None and seconds(count) > budget:
        count = min(count, max(FEWEST_PASSAGES, bisect_right(range(1, count), budget, key=seconds)))
        logger.info("The budget allows a varied sample of %d of the %d passages.", count, len(passages))
        if seconds(count) > budget:
            logger.warning("Even that smallest sample will pass --budget.")
    elif count < len(passages):
        logger.info(
            "Queries are written for a varied sample of %d of the %d passages, which is all that training "
            "takes. A larger --generator-passages or --head-passages widens it.",
            count,
            len(passages),
        )
    besides = " besides the endpoint's time" if untimed else ""
    logger.info("This will take about %s%s, less any saved work.", _in_words(seconds(count)), besides)
    return passages.iloc[varied_sample(passages["text"], count, compute.seed)].reset_index(drop=True)


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
