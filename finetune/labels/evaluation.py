"""The base against the tuned model, on labelled rows that chose nothing."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from finetune.encoder.forward import set_pooling
from finetune.labels.data import Table
from finetune.labels.metrics import Outcome, TableEvaluator
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_held_out
from searchfit_core.migrations import read_stored
from searchfit_core.models.embedding import load_model
from searchfit_core.progress import progress
from searchfit_core.search.decision import Comparison, Interval
from searchfit_core.search.system import BASE, TUNED
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)

RESAMPLES = 1000
FEW_ROWS = 30


class HeldOut(TypedDict):
    """held-out.json."""

    base: str
    symmetric: bool
    both_poolings: bool
    settings: dict[str, Any]
    test: dict[str, Any]
    reference: dict[str, Any]
    seen: list[str]


def evaluate_on_labels(
    model: Path, held_out: Path, compute: ComputeSettings, table: Path | None = None
) -> tuple[dict[str, dict[str, float]], Comparison]:
    """Each model's metrics and their comparison, on the test rows kept in `held_out` or on `table`.

    A model trained on both poolings adds the systems `base (cls)` and `tuned (cls)`.
    """
    kept = read_stored(held_out, HeldOut)
    test = read_held_out(table, LabelSettings(**kept["settings"])) if table else Table.from_json(kept["test"])
    judge = TableEvaluator(test, Table.from_json(kept["reference"]), compute.seed)
    _warn_of_weak_evidence(judge.table, set(kept["seen"]))
    outcomes = {}
    with progress("Evaluating", 2) as advance:
        for system, name in ((BASE, kept["base"]), (TUNED, str(model))):
            encoder = load_model(name, compute.device, kept["symmetric"])
            outcomes[system] = judge.outcome(encoder)
            if kept["both_poolings"]:
                set_pooling(encoder, "cls")
                outcomes[f"{system} (cls)"] = judge.outcome(encoder)
            advance(1)
    systems = {system: outcome.metrics() for system, outcome in outcomes.items()}
    headline, rows = judge.primary_metric, len(judge.table.rows)
    return systems, Comparison(
        baseline=BASE,
        system=TUNED,
        measure=headline,
        count=rows,
        base=systems[BASE][headline],
        tuned=systems[TUNED][headline],
        change=_difference(outcomes[BASE], outcomes[TUNED], rows, compute.seed),
    )


def _warn_of_weak_evidence(table: Table, seen: set[str]) -> None:
    if repeated := sum(row.key in seen for row in table.rows):
        logger.warning(
            "%d of the rows were used in training or validation, which flatters the model.", repeated
        )
    if len(table.rows) < FEW_ROWS:
        logger.warning("Only %d rows judge the model: too few to trust even the interval.", len(table.rows))


def _difference(base: Outcome, tuned: Outcome, count: int, seed: int) -> Interval:
    """Tuned less base, with a 95% paired bootstrap interval."""

    def gain(rows: np.ndarray) -> float:
        return float(np.nan_to_num(tuned.headline(rows)) - np.nan_to_num(base.headline(rows)))

    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"):  # A small resample can hold one label only.
        low, high = np.percentile(
            [gain(rng.integers(count, size=count)) for _ in range(RESAMPLES)], [2.5, 97.5]
        )
        return Interval(mean=gain(np.arange(count)), low=float(low), high=float(high))
