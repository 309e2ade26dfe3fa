"""The training stage for labelled tables."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import get_rank

from finetune.encoder.on_labels import class_pairs, positive_groups, settle, train_pairs, treat_sides_alike
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import train_groups
from finetune.labels.card import model_card
from finetune.labels.data import KIND_NAMES, Labelled
from finetune.labels.splitting import Split, split
from finetune.labels.validation import Judge
from searchfit_core.files import write_json, written_whole
from searchfit_core.models.embedding import lasting_name, load_model
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelTraining:
    """What was trained. `metrics[0]` is validation before training, and `metrics[n]` after epoch n."""

    kind: str
    loss: str
    rows: dict[str, int]
    losses: list[float]
    headline: str
    metrics: list[dict[str, float]]
    best_epoch: int


def train_labelled(
    data: Labelled,
    base: str,
    out: Path,
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
    held_out: Path,
) -> LabelTraining:
    """Save the best epoch's model at `out`, and what `evaluate_labelled` needs in the file `held_out`.

    That file quotes the user's rows, so it belongs beside the model and not in it.
    """
    settings = settle(settings, data.kind)
    rows = split(data, compute.seed)
    judge = Judge(rows.validation, rows.reference, compute.seed)
    logger.info(
        "Training on %d %s with the %s loss", len(rows.train.rows), KIND_NAMES[data.kind], settings.loss
    )
    torch.manual_seed(compute.seed)  # Weights that a plain encoder's checkpoint lacks are drawn at loading.
    model = load_for_labels(base, data.table.symmetric, compute)
    examples = rows.train.rows
    if data.kind == "classes":
        examples = class_pairs(rows.train, data.settings.class_pairs, compute.seed)
    if settings.loss == "in-batch":
        history = train_groups(model, positive_groups(examples), settings, compute, work, judge)
    else:
        history = train_pairs(model, examples, settings, compute, work, judge)

    if get_rank() == 0:
        with written_whole(out) as draft:
            model.save(str(draft), create_model_card=False)
            (draft / "README.md").write_text(model_card(base, rows, settings, history), encoding="utf-8")
            write_json(held_out, _for_evaluation(base, data, rows, settings))
    return LabelTraining(
        kind=data.kind,
        loss=str(settings.loss),
        rows={name: len(getattr(rows, name).rows) for name in ("train", "validation", "test")},
        headline=judge.primary_metric,
        **asdict(history),
    )


def load_for_labels(name: str, symmetric: bool, compute: ComputeSettings) -> SentenceTransformer:
    model = load_model(name, compute.device)
    if symmetric:
        treat_sides_alike(model)
    return model


def _for_evaluation(base: str, data: Labelled, rows: Split, settings: EncoderSettings) -> dict:
    return {
        "base": lasting_name(base),
        "symmetric": data.table.symmetric,
        "both_poolings": settings.pooling == "both",
        "settings": data.settings.model_dump(mode="json"),
        "test": asdict(rows.test),
        "reference": asdict(rows.reference),
        "seen": [row.key for row in (*rows.train.rows, *rows.validation.rows)],
    }
