"""The base model for a corpus."""

import logging

import pandas as pd

from finetune.training.settings import MULTILINGUAL_BASE, RecipeSettings
from searchfit.options import Options
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)


def recipe_for(passages: pd.DataFrame, options: Options) -> RecipeSettings:
    """The recipe, with the multilingual base if none was named and the corpus is not in English."""
    from sqg.generation.languages import corpus_language

    recipe = options[RecipeSettings]
    if "base" in recipe.model_fields_set or corpus_language(passages["text"]) == "en":
        return recipe
    return recipe.model_copy(update={"base": MULTILINGUAL_BASE})


def announce_base(passages: pd.DataFrame, options: Options) -> None:
    """Say so if the language chose the base, and warn of a base that cannot read the corpus."""
    from finetune.training.base_model import warn_if_unreadable
    from searchfit_core.models.embedding import load_model
    from sqg.generation.languages import corpus_language

    texts, base = passages["text"], recipe_for(passages, options).base
    language = corpus_language(texts)
    if base != options[RecipeSettings].base:
        logger.info(
            "The corpus's language looks like '%s', so the base is %s. --base names another.", language, base
        )
    warn_if_unreadable(base, load_model(base, options[ComputeSettings].device), texts, language)
