"""The similarity below which the model's hits are dropped, so that nonsense finds little or nothing."""

import random
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from searchfit.evaluation.bench import Bench
from searchfit.evaluation.choice import choose
from searchfit.evaluation.metrics import Interval
from searchfit.evaluation.trials import Trial
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.embedding import uses_cosine
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import SearchSystem

PROBES = 100
SILENCED_SHARES = (0.9, 0.8, 0.65, 0.5, 0.25)
"""The shares of nonsense to leave with no hit, in the order in which they are tried."""
MOST_COST = 0.005
PAGE = 10


@dataclass(frozen=True)
class Floor:
    """
    Attributes:
        cosine: None if even the lowest floor cost too much. The other figures are then of that one.
        change: What it does to the nDCG of the queries that it costs most, which `measure` names.
        silenced: The share of further nonsense queries that get no hit from the model.
        nonsense_hits: How many of its hits such a query has on a first page, on average.
    """

    cosine: float | None
    measure: str
    change: Interval
    silenced: float
    nonsense_hits: float


def nonsense(count: int) -> list[str]:
    """One to three words of random letters."""
    rng = random.Random(0)

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 10)))

    return [" ".join(word() for _ in range(rng.randint(1, 3))) for _ in range(count)]


def calibrate_all(bench: Bench, trials: Sequence[Trial]) -> dict[str, Floor]:
    """Each model's floor, for its default weight and for any that clearly beats that on the first trial."""
    floors = {}
    for name, model in bench.encoders.items():
        default = bench.default_system(name)
        best = choose(
            trials[0].scores(one for one in bench.candidates.values() if one.model == name), default.name
        )
        systems = [bench.candidates[one] for one in dict.fromkeys([default.name, best])]
        if floor := calibrate(systems, model, bench.collection, trials):
            floors[name] = floor
    return floors


def with_floors(trial: Trial, floors: Mapping[str, Floor]) -> Trial:
    return replace(trial, floors={model: floor.cosine for model, floor in floors.items()})


def calibrate(
    systems: Sequence[SearchSystem], model: Encoder, collection: Collection, trials: Sequence[Trial]
) -> Floor | None:
    """The highest floor that costs the model's `systems` little in any trial. A dot product gets none."""
    if not uses_cosine(model.model):
        return None
    queries = model.for_search(nonsense(2 * PROBES), "query")
    found = collection.by_vectors(queries, collection.vectors(model), PAGE)
    fitting, checking = np.split(np.array([list(hits.values()) for hits in found]), 2)
    for share in SILENCED_SHARES:
        cosine = round(float(np.quantile(fitting[:, 0], share)), 4)
        changes = [(trial.measure, _change(trial, system, cosine)) for trial in trials for system in systems]
        measure, change = min(changes, key=lambda item: item[1].mean)
        if affordable := change.mean >= -MOST_COST:
            break
    hits = (checking >= cosine).sum(axis=1)
    return Floor(
        cosine if affordable else None, measure, change, float((hits == 0).mean()), float(hits.mean())
    )


def _change(trial: Trial, system: SearchSystem, cosine: float) -> Interval:
    floored = replace(trial, floors={str(system.model): cosine})
    return Interval.of(floored.score(system) - trial.score(system))
