"""The similarity floor: the cosine below which a model's hits are dropped, so that nonsense finds little."""

import random
import string
from collections.abc import Mapping, Sequence

import numpy as np

from searchfit.evaluation.defaults import MODELS, default_system
from searchfit.evaluation.metrics import interval
from searchfit.evaluation.scoring import Testbed, Trial
from searchfit.report.data import Floor
from searchfit_core.models.embedding import uses_cosine
from searchfit_core.search.system import Model, SearchSystem

NONSENSE_QUERIES, PAGE = 100, 10
SILENCED_SHARES = (0.9, 0.8, 0.65, 0.5, 0.25)
"""The shares of nonsense that a floor leaves with no hit, in the order in which they are tried."""
MOST_FLOOR_COST = 0.005


def cosines(floors: Mapping[str, Floor]) -> dict[str, float | None]:
    return {model: floor["cosine"] for model, floor in floors.items()}


def find_floors(bed: Testbed, trials: Sequence[Trial]) -> dict[str, Floor]:
    """Each model's floor, for its default system and for its best one by any real judgments."""
    floors = {}
    for model in MODELS:
        if uses_cosine(bed.search.encoder(model).model):
            own = [name for name, one in bed.candidates.items() if one.model == model]
            best = [str(one.scores(own).mean().idxmax()) for one in trials if one.asked.real_grades]
            floors[model] = calibrate_floor(model, [default_system(bed, model).name, *best], trials)
    return floors


def calibrate_floor(model: str, systems: Sequence[str], trials: Sequence[Trial]) -> Floor:
    """The highest floor that silences nonsense and costs these systems of the model little in any trial."""
    alone = SearchSystem((Model(model),), expanded=trials[0].systems[systems[0]].expanded)
    found = trials[0].backend.search(alone, _nonsense(2 * NONSENSE_QUERIES), PAGE)
    fitting, checking = np.split(np.array([list(ranking.scores.values()) for ranking in found]), 2)
    for share in SILENCED_SHARES:
        cosine = round(float(np.quantile(fitting[:, 0], share)), 4)
        floored = [(trial, trial.with_floors({model: cosine})) for trial in trials]
        changes = [
            (before.measure, interval(after.score(name) - before.score(name), before.asked.weights))
            for before, after in floored
            for name in systems
        ]
        measure, change = min(changes, key=lambda item: item[1]["mean"])
        if affordable := change["mean"] >= -MOST_FLOOR_COST:
            break
    hits = (checking >= cosine).sum(axis=1)
    return Floor(
        cosine=cosine if affordable else None,
        measure=measure,
        change=change,
        silenced=float((hits == 0).mean()),
        nonsense_hits=float(hits.mean()),
    )


def _nonsense(count: int) -> list[str]:
    """One to three words of random letters."""
    rng = random.Random(0)

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 10)))

    return [" ".join(word() for _ in range(rng.randint(1, 3))) for _ in range(count)]
