"""The similarity below which the model's hits are dropped, so that nonsense finds little or nothing."""

import random
import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from finetune.evaluation.metrics import Interval
from finetune.evaluation.serving import as_served
from finetune.evaluation.trials import Trial
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import Collection
from searchfit_core.models.embedding import uses_cosine
from searchfit_core.search_system import SearchSystem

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


def calibrate(
    system: SearchSystem, model: Encoder, collection: Collection, trials: Sequence[Trial]
) -> Floor | None:
    """The highest floor that no trial pays for. A dot product has no scale for one to stand on."""
    if not uses_cosine(model.model):
        return None
    queries = model.for_search(nonsense(2 * PROBES), "query")
    found = collection.by_vectors(queries, collection.vectors(model), PAGE)
    fitting, checking = np.split(np.array([list(hits.values()) for hits in found]), 2)
    before = [as_served(trial).score(system) for trial in trials]
    for share in SILENCED_SHARES:
        cosine = round(float(np.quantile(fitting[:, 0], share)), 4)
        changes = {
            trial.measure: Interval.of(as_served(trial, cosine).score(system) - scores)
            for trial, scores in zip(trials, before, strict=True)
        }
        measure, change = min(changes.items(), key=lambda item: item[1].mean)
        if affordable := change.mean >= -MOST_COST:
            break
    hits = (checking >= cosine).sum(axis=1)
    return Floor(
        cosine if affordable else None, measure, change, float((hits == 0).mean()), float(hits.mean())
    )
