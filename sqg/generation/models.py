"""The models that generation uses: choosing the generator, and checking that each suits the corpus."""

import logging
import re

from sqg.filters.toxicity import check_toxicity_model
from sqg.generation.manifest import QUESTION_FIELDS
from sqg.generators.local import LocalGenerator
from sqg.generators.settings import NO_MODEL, GenerateSettings

logger = logging.getLogger(__name__)


# What these models' queries or labels were trained in, by a pattern in their names. The first match counts.
KNOWN_LANGUAGES = {
    r"^multilingual$|multilingual-toxic-xlm-roberta": {"en", "fr", "es", "it", "pt", "tr", "ru"},
    r"toxic-bert|unbiased|^original|flan-t5|opensearch-gpt2-xl|smollm2|doc2query/.*-t5|query-gen": {"en"},
}


def load_generator(settings: GenerateSettings, seed: int, device: str) -> LocalGenerator | None:
    """The generator, if it is one that runs on this machine."""
    return LocalGenerator(settings, seed, device) if settings.has_local_generator() else None


def check_models(settings: GenerateSettings) -> None:
    """Fail now if the toxicity model or a local generator is unknown, or is the wrong kind of model."""
    if settings.toxicity_filter:
        check_toxicity_model(settings.toxicity_model)
    if settings.has_local_generator():
        LocalGenerator.check(settings)
    if settings.generator == NO_MODEL and settings.synthetic_queries is None:
        if unused := sorted(settings.model_dump(include=QUESTION_FIELDS, exclude_defaults=True)):
            flags = ", ".join("--" + name.replace("_", "-") for name in unused)
            logger.warning("No --generator is named, so nothing uses %s.", flags)
        logger.info("No model writes questions. A strong one, named with --endpoint, improves search most.")


def warn_of_language(language: str, settings: GenerateSettings) -> None:
    """Warn of each model in use that is not known to handle `language`."""
    if settings.has_local_generator():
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
