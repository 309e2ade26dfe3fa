"""Tuning an encoder on a labelled table, and keeping its best epoch."""

import logging
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from finetune.encoder.settings import KIND_NAMES, EncoderSettings
from finetune.encoder.tuning import TrainingJob, tune_encoder
from finetune.labels.data import Labelled, split, training_pairs
from finetune.labels.metrics import TableEvaluator
from finetune.training.record import write_card
from searchfit_core.files import write_json
from searchfit_core.models.embedding import lasting_name

logger = logging.getLogger(__name__)

VALIDATION = """
## Validation

These {rows:,} rows chose the epoch, so they flatter it. `searchfit evaluate` reports on others.

| Metric | Before | After |
|---|---|---|
{metrics}

## Settings

| Setting | Value |
|---|---|
{settings}
"""


@dataclass(frozen=True)
class LabelTraining:
    """How a model was made from labels. `metrics[n]` is validation after epoch n, or before any for 0."""

    base: str
    examples: int
    curves: dict[str, list[float]]
    kind: str
    loss: str
    rows: dict[str, int]
    headline: str
    metrics: list[dict[str, float]]
    best_epoch: int


def train_on_labels(
    job: TrainingJob, data: Labelled, settings: EncoderSettings, base_share: float, out: Path, held_out: Path
) -> LabelTraining:
    """Save the tuned model at `out`, and the rows that evaluation needs in the file `held_out`."""
    settings, seed, symmetric = settings.for_kind(data.kind), job.compute.seed, data.table.symmetric
    rows, base = split(data, seed), lasting_name(job.base.name)
    evaluator = TableEvaluator(rows.validation, rows.reference, seed)
    sizes = {name: len(getattr(rows, name).rows) for name in ("train", "validation", "test")}
    logger.info("Training on %d %s with the %s loss", sizes["train"], KIND_NAMES[data.kind], settings.loss)
    examples = training_pairs(rows.train, data.settings.class_pairs, seed)
    tune = partial(tune_encoder, examples=examples, settings=settings, kind=data.kind, evaluator=evaluator)
    history = job.tune_and_save(tune, out, base_share, symmetric=symmetric)
    for_evaluation = {
        "base": base,
        "symmetric": symmetric,
        "both_poolings": settings.pooling == "both",
        "settings": data.settings.model_dump(mode="json"),
        "test": asdict(rows.test),
        "reference": asdict(rows.reference),
        "seen": [row.key for row in (*rows.train.rows, *rows.validation.rows)],
    }
    write_json(held_out, for_evaluation)
    training = LabelTraining(
        base=base,
        examples=sizes["train"],
        curves={"encoder": history.losses},
        kind=data.kind,
        loss=str(settings.loss),
        rows=sizes,
        headline=evaluator.primary_metric,
        metrics=history.metrics,
        best_epoch=history.best_epoch,
    )
    _write_card(out, training, settings)
    return training


def _write_card(out: Path, done: LabelTraining, settings: EncoderSettings) -> None:
    data = f"{done.examples:,} {KIND_NAMES[done.kind]} with the {done.loss} loss"
    before, after = done.metrics[0], done.metrics[done.best_epoch]
    details = VALIDATION.format(
        rows=done.rows["validation"],
        metrics="\n".join(f"| {name} | {before[name]:.3f} | {after[name]:.3f} |" for name in before),
        settings="\n".join(f"| {name} | {value} |" for name, value in settings if value is not None),
    )
    write_card(out, done.base, f"{data}, and kept epoch {done.best_epoch}", details)
