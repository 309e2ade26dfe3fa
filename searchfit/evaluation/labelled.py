"""The base against the tuned model, on labelled rows that chose nothing."""

import logging
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from finetune.encoder.forward import set_pooling
from finetune.labels.data import Table
from finetune.labels.metrics import Outcome, TableEvaluator
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_held_out
from searchfit.evaluation.metrics import Interval
from searchfit.evaluation.result import Evaluation
from searchfit.evaluation.verdict import Evidence
from searchfit_core.files import read_json
from searchfit_core.models.embedding import load_model
from searchfit_core.progress import progress
from searchfit_core.search.system import BASE, TUNED
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)

RESAMPLES = 1000
FEW_ROWS = 30
RECOMMENDATIONS = {
    "better": "Use the tuned model.",
    "same": "The evidence does not tell the tuned model from {base}. More labelled rows might.",
    "worse": "Do not use the tuned model. Keep {base}.",
}


def evaluate_on_labels(
    model: Path, held_out: Path, base: str, compute: ComputeSettings, table: Path | None = None
) -> Evaluation:
    """Judge on the test rows that training kept in `held_out`, or on `table`.

    A model trained on both poolings adds the systems `base (cls)` and `tuned (cls)`.
    """
    kept = read_json(held_out)
    test = read_held_out(table, LabelSettings(**kept["settings"])) if table else Table.from_json(kept["test"])
    judge = TableEvaluator(test, Table.from_json(kept["reference"]), compute.seed)
    _warn_of_weak_evidence(judge.table, set(kept["seen"]))
    outcomes = {}
    with progress("Evaluating", 2) as advance:
        for system, name in (("base", kept["base"]), ("tuned", str(model))):
            encoder = load_model(name, compute.device, kept["symmetric"])
            outcomes[system] = judge.outcome(encoder)
            if kept["both_poolings"]:
                set_pooling(encoder, "cls")
                outcomes[f"{system} (cls)"] = judge.outcome(encoder)
            advance(1)
    systems = {system: outcome.metrics() for system, outcome in outcomes.items()}
    headline, rows = judge.primary_metric, len(judge.table.rows)
    change = _difference(outcomes["base"], outcomes["tuned"], rows, compute.seed)
    evidence = Evidence(headline, rows, systems["base"][headline], systems["tuned"][headline], change)
    recommended = BASE if evidence.verdict() == "worse" else TUNED
    source = (
        table.name if table else "the table that were kept from training and from choosing the checkpoint"
    )
    return Evaluation(
        verdict=evidence.verdict(),
        judged_by="real",
        basis=f"It rests on {rows:,} labelled rows of {source}.",
        recommendation=RECOMMENDATIONS[evidence.verdict()].format(base=base),
        base=base,
        evidence=[evidence],
        systems=systems,
        recommended=recommended,
        baseline=BASE,
        weights={name: {name: 1.0} for name in (BASE, TUNED)},
        comparison=evidence
        if recommended == TUNED
        else replace(evidence, tuned=evidence.base, change=Interval(0, 0, 0)),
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
        return Interval(gain(np.arange(count)), float(low), float(high))
