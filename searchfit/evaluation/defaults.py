"""The systems that may be recommended, and the one that is when no evidence speaks for another."""

from dataclasses import replace
from typing import TYPE_CHECKING

from searchfit_core.search.system import BASE, TUNED, WEIGHTS, SearchSystem

if TYPE_CHECKING:
    from searchfit.evaluation.scoring import Testbed

MODELS = (BASE, TUNED)
DEFAULT_WEIGHT = 0.7


def candidates(user_query: bool, expanded: bool = False) -> dict[str, SearchSystem]:
    """Every system that may be recommended, by name. `expanded` adds those that index generated queries."""
    systems = [SearchSystem.weighted(BASE, 0)]
    systems += [SearchSystem.weighted(model, weight) for model in MODELS for weight in WEIGHTS]
    if expanded:
        systems += [replace(one, expanded=True) for one in systems if one.model == TUNED]
    return {one.name: one for one in (one.with_user_query(user_query) for one in systems)}


def default_system(bed: "Testbed", model: str) -> SearchSystem:
    """The candidate with this model that did best in our benchmarks."""
    expanded = model == TUNED and bed.expansion is not None
    system = replace(SearchSystem.weighted(model, DEFAULT_WEIGHT), expanded=expanded)
    return system.with_user_query(bed.user_query)
