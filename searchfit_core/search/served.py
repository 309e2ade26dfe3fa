"""A system's hits as its deployed query gives them, with the floor and the rule for identifiers."""

from collections.abc import Mapping

from searchfit_core.search.identifiers import is_identifier
from searchfit_core.search.ranking import Hits, fuse
from searchfit_core.search.system import BM25, SearchSystem

BEHIND = 1e-6


def served(system: SearchSystem, text: str, found: Mapping[str, Hits], floor: float | None) -> Hits:
    """`found` has the hits of BM25 and of the system's model."""
    if system.model is None or is_identifier(text):
        return found[BM25]
    near = {key: score for key, score in found[system.model].items() if floor is None or score >= floor}
    if system.neural_weight < 1:
        return fuse(system, {system.model: near, BM25: found[BM25]})
    return near | {key: BEHIND * score for key, score in found[BM25].items() if key not in near}
