"""Tuning an encoder on passages and their queries."""

from collections.abc import Sequence
from pathlib import Path

from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator

from finetune.encoder.embedding import Embedder
from finetune.encoder.groups import Group, text_key
from finetune.encoder.loop import History, train
from finetune.encoder.preparation import prepared
from finetune.encoder.settings import EncoderSettings
from finetune.losses.groups import GroupLoss
from searchfit_core.errors import SearchfitError
from searchfit_core.settings import ComputeSettings

RETRIEVAL_DEFAULTS = {"epochs": 1, "learning_rate": 2e-5, "batch_size": 32, "percentile": 95, "dropout": 0.0}


def tune_encoder(
    model: SentenceTransformer,
    groups: Sequence[Group],
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
) -> list[float]:
    """Train `model` in place and return the loss at each step.

    Checkpoints go under `work`; the same call resumes from them. Under torchrun or `accelerate launch`,
    every process makes the same call and ends with the same weights.
    """
    if settings.loss not in (None, "in-batch"):
        raise SearchfitError(
            f"--loss {settings.loss} needs a table with labels or scores. "
            "Queries and their passages train with --loss in-batch."
        )
    return train_groups(model, groups, settings.with_defaults(**RETRIEVAL_DEFAULTS), compute, work).losses


def train_groups(
    model: SentenceTransformer,
    groups: Sequence[Group],
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
    evaluator: BaseEvaluator | None = None,
) -> History:
    """Train with the in-batch loss, on settings whose defaults are filled in."""
    parts = [part for group in groups for part in group.split(settings.group_size)]
    passages = [text for part in parts for text in (part.passage, *part.negatives)]
    if all(text_key(text) == text_key(passages[0]) for text in passages):
        raise SearchfitError(
            "Training needs queries for at least two different passages, so that each has a negative."
        )
    loss = GroupLoss(Embedder(model, settings), parts, settings.scale)
    with prepared(model, [query for part in parts for query in part.queries], passages, settings):
        return train(model, parts, loss, settings, compute, work, evaluator)
