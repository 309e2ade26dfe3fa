"""Hard negatives for each passage's queries, and a cross-encoder's scores for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from finetune.encoder.groups import Group
from searchfit_core.logs import logger
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.reranker import Reranker
from searchfit_core.search.ranking import best_columns, score_blocks


def with_given(groups: list[Group], given: Mapping[str, Sequence[str]], count: int) -> list[Group]:
    """Add the negatives that a file gave for each group's queries, which take turns at the `count` places."""
    found = [
        dict.fromkeys(filter(None, chain(*zip_longest(*(given.get(query, ()) for query in group.queries)))))
        for group in groups
    ]
    if total := sum(map(len, found)):
        used = sum(min(len(texts), count) for texts in found)
        advice = f" --hard-negatives allows {count} a passage." * (used < total)
        logger.info("Training with %d of the %d hard negatives given for its queries.%s", used, total, advice)
    return [
        replace(group, negatives=tuple(texts)[:count]) for group, texts in zip(groups, found, strict=True)
    ]


def with_teacher(
    groups: list[Group], texts: list[str], base: Encoder, teacher: Reranker, count: int
) -> list[Group]:
    """Fill up the negatives with what the base model most confuses, and add the teacher's scores."""
    texts = list(dict.fromkeys(texts))
    passages = base.for_search(texts, "document")
    sizes = np.array([len(group.queries) for group in groups])
    vectors = base.for_search([query for group in groups for query in group.queries], "query")
    centres = np.add.reduceat(vectors, np.cumsum(sizes) - sizes)
    blocks = score_blocks(len(groups), len(texts))
    nearest = np.concatenate([best_columns(centres[rows] @ passages.T, count + 1) for rows in blocks])
    candidates = (
        dict.fromkeys([*group.negatives, *(texts[row] for row in rows if texts[row] != group.passage)])
        for group, rows in zip(groups, nearest, strict=True)
    )
    groups = [
        replace(group, negatives=tuple(own)[:count]) for group, own in zip(groups, candidates, strict=True)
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
