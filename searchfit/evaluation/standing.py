"""How the best candidate stands against each search that a cluster has now."""

from collections.abc import Sequence
from dataclasses import dataclass

from searchfit.evaluation.trials import Trial
from searchfit.evaluation.verdict import Evidence
from searchfit_core.existing_search import CURRENT, LIVE
from searchfit_core.search.system import SearchSystem

IN_WORDS = {CURRENT: "your current query", LIVE: "the model that is live"}
# By judged_by: a clear loss counts from the first size, and even an uncertain one from the second.
LOSSES = {"real": (0.005, 0.05), "synthetic": (0.02, 1.0)}


@dataclass(frozen=True)
class Standing:
    """
    Attributes:
        identity: Tells this search from another. None for the run's own deployment, which bars nothing.
        comparison: The candidate (as `tuned`) against this search (as `base`).
        losses: For each weight that the candidate's model was tried at, how it is worse there, or None.
    """

    identity: str | None
    comparison: Evidence
    losses: dict[str, str | None]


def standing(
    baseline: SearchSystem,
    identity: str | None,
    candidate: SearchSystem,
    siblings: Sequence[SearchSystem],
    trials: Sequence[Trial],
    judged_by: str,
) -> Standing:
    """The first trial is the deciding one. `siblings` are the candidate's model at every weight."""
    clear, large = LOSSES[judged_by]

    def loss(system: SearchSystem) -> str | None:
        for found in (trial.compare(baseline, system) for trial in trials if identity):
            if -found.change.mean > (clear if found.verdict() == "worse" else large):
                return (
                    f"{system.name} scores {found.tuned:.3f} against {found.base:.3f} for "
                    f"{IN_WORDS[baseline.name]} ({found.measure})."
                )
        return None

    losses = {str(system.neural_weight): loss(system) for system in siblings}
    return Standing(identity, trials[0].compare(baseline, candidate), losses)
