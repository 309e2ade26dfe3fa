"""The first part of the recipe: the encoder's own weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sentence_transformers.util import get_rank

from finetune.encoder.groups import Group
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import tune_encoder
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import best_columns, score_blocks
from finetune.retrieval.reranker import Reranker
from finetune.training.settings import RecipeSettings
from searchfit_core.files import write_json, written_whole
from searchfit_core.models.embedding import load_model
from searchfit_core.settings import ComputeSettings

LOSSES = "losses.json"


def group_queries(texts: list[str], queries: pd.DataFrame) -> list[Group]:
    """`queries` has `query`, `weight` and `row`, the position of its passage in `texts`."""
    return [
        Group(texts[row], tuple(own["query"]), tuple(own["weight"])) for row, own in queries.groupby("row")
    ]


def with_teacher(
    groups: list[Group], texts: list[str], base: Encoder, teacher: Reranker, count: int
) -> list[Group]:
    """Add the passages that the base model most confuses with each group's own, and the teacher's scores."""
    texts = list(dict.fromkeys(texts))
    passages = base.for_search(texts, "document")
    sizes = np.array([len(group.queries) for group in groups])
    vectors = base.for_search([query for group in groups for query in group.queries], "query")
    centres = np.add.reduceat(vectors, np.cumsum(sizes) - sizes)
    blocks = score_blocks(len(groups), len(texts))
    nearest = np.concatenate([best_columns(centres[rows] @ passages.T, count + 1) for rows in blocks])
    groups = [
        replace(group, negatives=tuple(texts[row] for row in rows if texts[row] != group.passage)[:count])
        for group, rows in zip(groups, nearest, strict=True)
    ]
    pairs = [
        (query, text)
        for group in groups
        for query in group.queries
        for text in (group.passage, *group.negatives)
    ]
    logits = iter(teacher.logits("Asking the teacher", pairs).tolist())
    return [
        replace(
            group,
            teacher=tuple(
                tuple(next(logits) for _ in range(1 + len(group.negatives))) for _ in group.queries
            ),
        )
        for group in groups
    ]


def tune_and_save(
    groups: list[Group],
    recipe: RecipeSettings,
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
    out: Path,
) -> None:
    """The job that every process runs. The first saves the model and its losses in `out`."""
    torch.manual_seed(compute.seed)  # Weights that a plain encoder's checkpoint lacks are drawn at loading.
    model = load_model(recipe.base, compute.device)
    start = [weights.detach().cpu().clone() for weights in model.parameters()] if recipe.base_share else []
    losses = tune_encoder(model, groups, settings, compute, work)
    for weights, original in zip(model.parameters(), start, strict=bool(start)):
        weights.data.lerp_(original.to(weights.device), recipe.base_share)
    if get_rank() == 0:
        with written_whole(out) as draft:
            model.save(str(draft / "model"), create_model_card=False)
            write_json(draft / LOSSES, losses)
