"""Tuning an encoder on any kind of example, with the loss that suits it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator
from sentence_transformers.util import get_rank

from finetune.encoder.forward import BatchEncoder, prepared
from finetune.encoder.groups import Group, text_key
from finetune.encoder.settings import LOSSES, EncoderSettings
from finetune.encoder.trainer import History, train
from searchfit_core.errors import SearchfitError
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.embedding import load_model, treat_sides_alike
from searchfit_core.processes import launched, together
from searchfit_core.settings import ComputeSettings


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
    settings = settings.for_kind(kind)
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
        loss = resolve_name(chosen.builder)(BatchEncoder(model, settings), examples, settings)
        return train(model, examples, loss, settings, compute, work, evaluator)


def _positive_groups(pairs: Sequence[tuple[str, str, float]]) -> list[Group]:
    """The pairs that belong together, gathered under their second text."""
    queries = defaultdict(list)
    for first, second, label in pairs:
        if label == 1:
            queries[second].append(first)
    return [Group(passage, tuple(texts)) for passage, texts in queries.items()]


@dataclass(frozen=True)
class TrainingJob:
    """The model that training starts from, and where it runs. `work` keeps checkpoints and tuned encoders."""

    base: Encoder
    compute: ComputeSettings
    work: Path
    processes: int = 1

    def tune_and_save(
        self, tune: Callable[..., History], out: Path, base_share: float, *, symmetric: bool = False
    ) -> History:
        """Run `tune` on a copy of the base in every process, and save it averaged with the base."""
        alone = self.processes == 1 and not launched()
        model = deepcopy(self.base.model) if alone else self.base.name
        tune = partial(tune, compute=self.compute, work=self.work)
        job = partial(_tune_and_save, model, tune, out, self.compute, base_share, symmetric)
        return together(job, self.processes, self.compute.device)


def _tune_and_save(
    base: SentenceTransformer | str,
    tune: Callable[[SentenceTransformer], History],
    out: Path,
    compute: ComputeSettings,
    base_share: float,
    symmetric: bool,
) -> History:
    torch.manual_seed(compute.seed)  # A pooler that the checkpoint lacks is drawn at loading.
    model = load_model(base, compute.device) if isinstance(base, str) else base
    if symmetric:
        treat_sides_alike(model)
    start = [weights.detach().cpu().clone() for weights in model.parameters()] if base_share else []
    history = tune(model)
    for weights, original in zip(model.parameters(), start, strict=bool(start)):
        weights.data.lerp_(original.to(weights.device), base_share)
    if get_rank() == 0:
        model.save(str(out), create_model_card=False)
    return history
