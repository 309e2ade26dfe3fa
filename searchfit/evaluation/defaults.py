"""The systems that may be recommended, and the one that is when no evidence speaks for another."""

from typing import TYPE_CHECKING

from searchfit_core.search.system import BASE, TUNED, WEIGHTS, SearchSystem

if TYPE_CHECKING:
    from searchfit.evaluation.scoring import Testbed

MODELS = (BASE, TUNED)
NGRAM_WEIGHTS = (0.85, 0.7, 0.6, 0.45, 0.3)
DEFAULT_WEIGHT, SOURCE_CODE_WEIGHT, NOT_ENGLISH_WEIGHT = 0.6, 0.85, 0.45
"""Keywords say less about code than about prose, and models know other languages less well than English."""


def candidates(user_query: bool, expanded: bool = False) -> dict[str, SearchSystem]:
    """Every system that may be recommended, by name. `expanded` adds those that index generated queries."""
    systems = [SearchSystem.weighted(BASE, 0)]
    systems += [SearchSystem.weighted(model, weight) for model in MODELS for weight in WEIGHTS]
    systems += [
        SearchSystem.with_ngrams(model, weight, expanded=expanded and model == TUNED)
        for model in MODELS
        for weight in NGRAM_WEIGHTS
    ]
    return {one.name: one for one in (one.with_user_query(user_query) for one in systems)}


def default_system(bed: "Testbed", model: str) -> SearchSystem:
    """The candidate with this model that did best in our benchmarks."""
    expanded = model == TUNED and bed.expansion is not None
    if bed.pairs.is_source_code:
        weight = SOURCE_CODE_WEIGHT
    else:
        weight = DEFAULT_WEIGHT if expanded or bed.pairs.language == "en" else NOT_ENGLISH_WEIGHT
    return SearchSystem.with_ngrams(model, weight, expanded=expanded).with_user_query(bed.user_query)


def default_systems(bed: "Testbed") -> list[SearchSystem]:
    """Each model's default, the preferred one first. Queries that are cut from source code teach nothing."""
    untaught = bed.pairs.is_source_code and not (bed.expansion or bed.training.held_out_queries)
    return [default_system(bed, model) for model in ((BASE, TUNED) if untaught else (TUNED, BASE))]
