"""What the encoder is trained on, and with which loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from finetune.encoder.ensemble import Ensemble
from finetune.encoder.groups import Group
from finetune.encoder.hard_negatives import with_given, with_teacher
from finetune.encoder.loop import History
from finetune.encoder.neighbourhoods import judged, neighbourhoods
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import distil_encoder, settle, tune_encoder
from finetune.head.distillation import SHARPNESS
from finetune.head.fitting import share_to_keep
from finetune.head.lessons import REAL
from finetune.training import selection
from finetune.training.base_model import are_long, set_length
from finetune.training.settings import DEEPER_BASE, ENGLISH_BASE, RecipeSettings
from finetune.training.training_set import TrainingSet
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.reranker import Reranker

# Short passages are quick to train on, and queries with a known answer go on teaching after the first pass.
EPOCHS_FOR_KNOWN_ANSWERS = 3


@dataclass(frozen=True)
class EncoderPlan:
    """`tune` takes the `examples` and `settings`. `loss` says in words what it minimises."""

    tune: Callable[..., History]
    examples: Sequence[Any]
    settings: EncoderSettings
    loss: str
    base_share: float


def plan_encoder(
    base: Encoder,
    data: TrainingSet,
    passages: pd.DataFrame,
    queries: pd.DataFrame,
    recipe: RecipeSettings,
    settings: EncoderSettings,
    seed: int,
) -> EncoderPlan:
    asked = passages[passages["id"].isin(queries["passage_id"])]
    chosen, own = selection.sample(asked, queries, recipe.encoder_passages, seed)
    groups = [
        Group(chosen["text"].iloc[row], tuple(part["query"]), tuple(part["weight"]))
        for row, part in own.groupby("row")
    ]
    groups = with_given(groups, data.negatives(), recipe.hard_negatives)
    loss = "symmetric in-batch" if settings.loss in (None, "in-batch") else str(settings.loss)
    if recipe.teacher:
        teacher = Reranker(recipe.teacher, "--teacher", base.cache, base.device)
        candidates = passages["text"][passages["encoded"]].tolist()
        groups = with_teacher(groups, candidates, base, teacher, recipe.hard_negatives)
        return EncoderPlan(
            tune_encoder, groups, settings, f"{loss} with listwise distillation", recipe.base_share
        )
    if not recipe.distil_encoder:
        return EncoderPlan(tune_encoder, groups, settings, loss, recipe.base_share)

    used = settle(settings, "queries")
    set_length(base, passages, recipe.model_tokens)
    # The two differ in their errors, and rank better together than either does.
    second = [Encoder(ENGLISH_BASE, base.cache, base.device)] if recipe.base == DEEPER_BASE else []
    texts = [group.passage for group in groups]
    ensemble = Ensemble([base, *second], texts, own["query"].tolist(), data.pairs.language)
    real = set(own["query"][own["kind"] == REAL])
    lay_out = partial(neighbourhoods, groups, ensemble, real, used.batch_size or 2, seed=seed)
    steps = lay_out(settings.epochs or 1)
    if not settings.epochs and judged(steps) == 1 and not are_long(chosen["text"]):
        steps = lay_out(EPOCHS_FOR_KNOWN_ANSWERS)
    # At this scale the base's scores are as spread out as the teacher's, so only their order has to change.
    settings = settings.with_defaults(scale=float(f"{SHARPNESS / ensemble.spreads[0]:.2g}"))
    share = recipe.base_share or round(1 - share_to_keep(base, texts, judged(steps), 1.0), 2)
    loss = f"distillation and {loss} among similar passages"
    return EncoderPlan(distil_encoder, steps, settings, loss, share)
