"""Noticing when a model does not know the corpus's language."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd
import py3langid

from sqg.generators.settings import NO_MODEL, GenerateSettings

logger = logging.getLogger(__name__)

SAMPLE = 200
# What these models' queries or labels were trained in, by a pattern in their names. The first match counts.
KNOWN_LANGUAGES = {
    r"^multilingual$|multilingual-toxic-xlm-roberta": {"en", "fr", "es", "it", "pt", "tr", "ru"},
    r"toxic-bert|unbiased|^original|flan-t5|opensearch-gpt2-xl|smollm2|doc2query/.*-t5|query-gen": {"en"},
}


def corpus_language(texts: Sequence[str] | pd.Series) -> str:
    """The ISO 639 code of the commonest language among texts spread over the corpus."""
    sample = texts[:: max(1, len(texts) // SAMPLE)]
    return Counter(py3langid.classify(text[:500])[0] for text in sample).most_common(1)[0][0]


def warn_of_language(language: str, settings: GenerateSettings) -> None:
    """Warn of each model in use that is not known to handle `language`."""
    if settings.generator != NO_MODEL:
        advice = "Its questions may be poor: name a multilingual --generator, or use --generator text."
        _warn(language, "generator", settings.generator, advice)
    if settings.toxicity_filter:
        advice = "It may miss toxic queries and drop harmless ones: name a --toxicity-model that knows it."
        _warn(language, "toxicity model", settings.toxicity_model, advice)


def _warn(language: str, role: str, name: str, advice: str) -> None:
    known = next((codes for key, codes in KNOWN_LANGUAGES.items() if re.search(key, name, re.I)), None)
    if language not in (known or {"en"}):
        model, doubt = f"{role} {name}", "was not trained for" if known else "may not know"
        logger.warning(f"The corpus's language looks like '{language}', which the {model} {doubt}. {advice}")
