"""The base model for a corpus."""

import logging

import pandas as pd

from finetune.training.settings import MULTILINGUAL_BASE, RecipeSettings
from searchfit.options import Options
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)


def recipe_for(passages: pd.DataFrame, options: Options) -> RecipeSettings:
    """The recipe, with the base that suits the corpus's language and length if none was named."""
    from sqg.generation.languages import corpus_language

    recipe = options[RecipeSettings]
    if "base" in recipe.model_fields_set:
        return recipe
    if corpus_language(passages["text"]) != "en":
        return recipe.model_copy(update={"base": MULTILINGUAL_BASE})
    if recipe.long_base:
        from finetune.training.base_model import are_long

        if are_long(passages["text"]):
            return recipe.model_copy(update={"base": recipe.long_base})
    return recipe


def announce_base(passages: pd.DataFrame, options: Options) -> None:
    """Say so if the corpus chose the base, and warn of a base that cannot read the corpus."""
    from finetune.training.base_model import warn_if_unreadable
    from searchfit_core.models.embedding import load_model
    from sqg.generation.languages import corpus_language

    texts, base = passages["text"], recipe_for(passages, options).base
    language = corpus_language(texts)
    if base != options[RecipeSettings].base:
        why = "passages are long" if language == "en" else f"language looks like '{language}'"
        logger.info("The corpus's %s, so the base is %s. --base names another.", why, base)
    warn_if_unreadable(base, load_model(base, options[ComputeSettings].device), texts, language)
