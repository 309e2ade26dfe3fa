"""The models that generation uses: choosing the generator, and checking that each suits the corpus."""

import logging
import re
from collections.abc import Sequence
from typing import Protocol

from searchfit_core.pairs import Query
from sqg.filters.toxicity import check_toxicity_model
from sqg.generators.endpoint import EndpointGenerator
from sqg.generators.local import LocalGenerator
from sqg.generators.settings import NO_MODEL, GenerateSettings

logger = logging.getLogger(__name__)


class Generator(Protocol):
    """What writes questions for passages."""

    def __init__(self, settings: GenerateSettings, seed: int, device: str) -> None: ...

    @staticmethod
    def handles(settings: GenerateSettings) -> bool:
        """Whether the settings name this kind of generator."""

    @classmethod
    def check(cls, settings: GenerateSettings) -> None:
        """Raise if it is unknown or cannot follow the settings. It downloads no weights."""

    def __call__(self, passages: Sequence[str]) -> Sequence[list[Query] | None]:
        """The queries of each passage, in the same order. None marks one that is to be asked about again."""


# The first that handles the settings is used. LocalGenerator takes any name, so it comes last.
GENERATORS: list[type[Generator]] = [EndpointGenerator, LocalGenerator]

# What these models' queries or labels were trained in, by a pattern in their names. The first match counts.
KNOWN_LANGUAGES = {
    r"^multilingual$|multilingual-toxic-xlm-roberta": {"en", "fr", "es", "it", "pt", "tr", "ru"},
    r"toxic-bert|unbiased|^original|flan-t5|opensearch-gpt2-xl|smollm2|doc2query/.*-t5|query-gen": {"en"},
}


def generator_for(settings: GenerateSettings) -> type[Generator] | None:
    """What writes the questions, or None when only text queries are wanted."""
    if settings.generator == NO_MODEL:
        return None
    return next(kind for kind in GENERATORS if kind.handles(settings))


def load_generator(settings: GenerateSettings, seed: int, device: str) -> Generator | None:
    kind = generator_for(settings)
    return kind(settings, seed, device) if kind else None


def check_models(settings: GenerateSettings) -> None:
    """Fail now if the toxicity model or the generator is unknown, or is the wrong kind of model."""
    if settings.toxicity_filter:
        check_toxicity_model(settings.toxicity_model)
    if kind := generator_for(settings):
        kind.check(settings)


def warn_of_language(language: str, settings: GenerateSettings) -> None:
    """Warn of each model in use that is not known to handle `language`."""
    if settings.generator != NO_MODEL:
        advice = "Its questions may be poor: name a multilingual --generator, or use --generator text."
        _warn_if_unknown(language, "generator", settings.generator, advice)
    if settings.toxicity_filter:
        advice = "It may miss toxic queries and drop harmless ones: name a --toxicity-model that knows it."
        _warn_if_unknown(language, "toxicity model", settings.toxicity_model, advice)


def _warn_if_unknown(language: str, role: str, name: str, advice: str) -> None:
    known = next((codes for key, codes in KNOWN_LANGUAGES.items() if re.search(key, name, re.I)), None)
    if language not in (known or {"en"}):
        model, doubt = f"{role} {name}", "was not trained for" if known else "may not know"
        logger.warning(f"The corpus's language looks like '{language}', which the {model} {doubt}. {advice}")
