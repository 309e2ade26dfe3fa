"""Hard negatives for each passage's queries, and a cross-encoder's scores for them."""

from dataclasses import replace

import numpy as np

from finetune.encoder.groups import Group
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import best_columns, score_blocks
from finetune.retrieval.reranker import Reranker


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
