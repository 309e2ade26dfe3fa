"""Choosing the loss for a kind of label, and training with it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator

from finetune.encoder.embedding import Embedder
from finetune.encoder.groups import Group
from finetune.encoder.loop import History, train
from finetune.encoder.preparation import prepared
from finetune.encoder.settings import EncoderSettings
from finetune.labels.data import KIND_NAMES, Example, Table
from finetune.labels.sampling import draw_partners
from finetune.labels.settings import Kind
from finetune.losses.pairs import PairLoss
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import prefixes
from searchfit_core.settings import ComputeSettings

# The first is the default.
LOSSES = {
    "pairs": ("in-batch",),
    "binary": ("contrastive", "cosine", "cosent", "in-batch"),
    "scored": ("cosine", "cosent"),
    "classes": ("cosine", "contrastive", "cosent"),
}
DEFAULTS = {"epochs": 3, "learning_rate": 3e-5, "percentile": 100, "dropout": 0.1}
FEW_SHOT_PAIRS = 1000
MOST_CLASS_PAIRS = 20


def settle(settings: EncoderSettings, kind: Kind) -> EncoderSettings:
    """Fill in the loss and the other defaults for this kind of label."""
    loss = settings.loss or LOSSES[kind][0]
    if loss not in LOSSES[kind]:
        raise SearchfitError(
            f"--loss {loss} does not suit {KIND_NAMES[kind]}. Choose from: {', '.join(LOSSES[kind])}."
        )
    return settings.with_defaults(loss=loss, batch_size=64 if loss == "in-batch" else 32, **DEFAULTS)


def treat_sides_alike(model: SentenceTransformer) -> None:
    """Where neither text is the query, both take the query prefix, as E5's makers advise."""
    prompt = prefixes(model)[0]
    model.prompts = {"query": prompt, "document": prompt}
    model.default_prompt_name = "query" if prompt else None


def positive_groups(rows: Sequence[Example]) -> list[Group]:
    """The pairs that belong together, gathered under their second text."""
    queries = defaultdict(list)
    for row in rows:
        if row.label == 1:
            queries[row.second].append(row.first)
    return [Group(passage, tuple(texts)) for passage, texts in queries.items()]


def class_pairs(table: Table, count: int | None, seed: int) -> list[Example]:
    """For each text, `count` pairs within its class, labelled 1, and as many across, labelled 0."""
    rows = table.rows
    count = count or min(max(FEW_SHOT_PAIRS // len(rows), 1), MOST_CLASS_PAIRS)
    drawn = draw_partners(np.array([row.label for row in rows]), count, count, np.random.default_rng(seed))
    return [
        Example(rows[item].first, rows[partner].first, label)
        for label, partners in zip((1.0, 0.0), drawn, strict=True)
        for (item, _), partner in np.ndenumerate(partners)
        if partner != item
    ]


def train_pairs(
    model: SentenceTransformer,
    pairs: Sequence[Example],
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
    evaluator: BaseEvaluator | None = None,
) -> History:
    """Train on pairs with a number each, on settled settings. These losses all make a cosine model."""
    model.similarity_fn_name = "cosine"
    with prepared(model, [pair.first for pair in pairs], [pair.second for pair in pairs], settings):
        loss = PairLoss(Embedder(model, settings), settings)
        # Plain tuples: the trainer rebuilds whatever it is handed, and cannot rebuild a named one.
        return train(model, list(map(tuple, pairs)), loss, settings, compute, work, evaluator)
