"""The systems that may be recommended, and the one that is when no evidence speaks for another."""

from typing import TYPE_CHECKING

from searchfit_core.search.system import BASE, TUNED, WEIGHTS, SearchSystem

if TYPE_CHECKING:
    from searchfit.evaluation.scoring import Testbed

MODELS = (BASE, TUNED)
NGRAM_WEIGHTS = (0.85, 0.7, 0.6, 0.45, 0.3)
DEFAULT_WEIGHT = 0.6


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
    system = SearchSystem.with_ngrams(model, DEFAULT_WEIGHT, expanded=expanded)
    return system.with_user_query(bed.user_query)
