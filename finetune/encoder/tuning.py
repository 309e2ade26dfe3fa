"""Tuning an encoder on any kind of example, with the loss that suits it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator
from sentence_transformers.util import get_rank

from finetune.encoder.groups import Group, text_key
from finetune.encoder.loop import History, train
from finetune.encoder.neighbourhoods import Neighbourhood
from finetune.encoder.preparation import prepared
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.sub_batches import Embedder
from finetune.labels.data import KIND_NAMES
from finetune.losses.catalog import DEFAULT_LOSS, LOSSES
from finetune.losses.in_batch import COSINE_SCALE
from finetune.losses.neighbourhood import NeighbourhoodLoss
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import load_model
from searchfit_core.settings import ComputeSettings

QUERY_DEFAULTS = {"epochs": 1, "learning_rate": 2e-5, "batch_size": 32, "percentile": 95, "dropout": 0.0}
LABEL_DEFAULTS = {"epochs": 3, "learning_rate": 3e-5, "percentile": 100, "dropout": 0.1}


def settle(settings: EncoderSettings, kind: str) -> EncoderSettings:
    """Fill in the loss and the other defaults for this kind of example: "queries", or a kind of label."""
    loss = settings.loss or DEFAULT_LOSS[kind]
    if kind not in LOSSES[loss].suits:
        raise SearchfitError(
            f"--loss {loss} does not suit {KIND_NAMES.get(kind, 'queries with no labels or scores')}. "
            f"Choose from: {', '.join(name for name, other in LOSSES.items() if kind in other.suits)}."
        )
    for_labels = LABEL_DEFAULTS | {"batch_size": 64 if LOSSES[loss].grouped else 32}
    return settings.with_defaults(loss=loss, **QUERY_DEFAULTS if kind == "queries" else for_labels)


def tune_encoder(
    model: SentenceTransformer,
    examples: Sequence[Any],
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
    kind: str = "queries",
    evaluator: BaseEvaluator | None = None,
) -> History:
    """Train `model` in place: on a `Group` for each passage, or on labelled pairs of another `kind`.

    Checkpoints go under `work`; the same call resumes from them. Under torchrun or `accelerate launch`,
    every process makes the same call and ends with the same weights.
    """
    settings = settle(settings, kind)
    chosen = LOSSES[str(settings.loss)]
    if chosen.grouped:
        groups = examples if kind == "queries" else _positive_groups(examples)
        examples = [part for group in groups for part in group.split(settings.group_size)]
        firsts = [query for part in examples for query in part.queries]
        seconds = [text for part in examples for text in (part.passage, *part.negatives)]
        if all(text_key(text) == text_key(seconds[0]) for text in seconds):
            raise SearchfitError(
                "Training needs queries for at least two different passages, so that each has a negative."
            )
    else:
        model.similarity_fn_name = "cosine"
        # Plain tuples: the trainer rebuilds whatever it is handed, and cannot rebuild a named one.
        examples = list(map(tuple, examples))
        firsts, seconds, _ = map(list, zip(*examples, strict=True))
    with prepared(model, firsts, seconds, settings):
        loss = resolve_name(chosen.builder)(Embedder(model, settings), examples, settings)
        return train(model, examples, loss, settings, compute, work, evaluator)


def distil_encoder(
    model: SentenceTransformer,
    examples: Sequence[Neighbourhood],
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
) -> History:
    """Like `tune_encoder`, for batches that are laid out already, those of every epoch in one list."""
    settings = settle(settings, "queries").model_copy(update={"epochs": 1, "batch_size": 1})
    queries = [query for step in examples for query in step.batch.queries]
    with prepared(model, queries, [text for step in examples for text in step.batch.passages], settings):
        loss = NeighbourhoodLoss(Embedder(model, settings), settings.scale or COSINE_SCALE)
        return train(model, examples, loss, settings, compute, work)


def tune_and_save(
    base: str,
    out: Path,
    compute: ComputeSettings,
    symmetric: bool = False,
    base_share: float = 0,
    tune: Callable[..., History] = tune_encoder,
    **how: Any,
) -> History:
    """The job that every process runs, with `how` passed to `tune`. The first saves the model."""
    torch.manual_seed(compute.seed)  # A pooler that the checkpoint lacks is drawn at loading.
    model = load_model(base, compute.device, symmetric)
    start = [weights.detach().cpu().clone() for weights in model.parameters()] if base_share else []
    history = tune(model, compute=compute, **how)
    for weights, original in zip(model.parameters(), start, strict=bool(start)):
        weights.data.lerp_(original.to(weights.device), base_share)
    if get_rank() == 0:
        model.save(str(out), create_model_card=False)
    return history


def _positive_groups(pairs: Sequence[tuple[str, str, float]]) -> list[Group]:
    """The pairs that belong together, gathered under their second text."""
    queries = defaultdict(list)
    for first, second, label in pairs:
        if label == 1:
            queries[second].append(first)
    return [Group(passage, tuple(texts)) for passage, texts in queries.items()]
