"""Laying groups out as one batch: its distinct passages, and what each is to each query."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from finetune.encoder.groups import Group, text_key
from finetune.losses.listwise import FALSE_NEGATIVE_MARGIN, TeacherScale


@dataclass(frozen=True)
class Batch:
    """Texts to encode, and arrays with a row a query. `related` and `teacher` have a column a passage."""

    queries: list[str]
    passages: list[str]
    targets: np.ndarray
    weights: np.ndarray
    related: np.ndarray
    teacher: np.ndarray


class BatchBuilder:
    """Knows every query's positives in the whole data, so that none serves as its negative."""

    def __init__(self, groups: Sequence[Group]) -> None:
        # Hashes, to hold no second copy of the corpus.
        self.positives: dict[int, list[int]] = defaultdict(list)
        for group in groups:
            passage = hash(text_key(group.passage))
            for query in group.queries:
                self.positives[hash(text_key(query))].append(passage)
        rows = [row for group in groups for row in group.teacher]
        self.teacher_scale = TeacherScale.fit(rows) if rows else None

    def __call__(self, groups: Sequence[Group]) -> Batch:
        passages = {
            hash(text_key(text)): text for group in groups for text in (*group.negatives, group.passage)
        }
        column = {key: number for number, key in enumerate(passages)}
        queries = [query for group in groups for query in group.queries]
        related = np.zeros((len(queries), len(passages)), dtype=bool)
        for row, query in enumerate(queries):
            key = hash(text_key(query))
            related[row, [column[known] for known in (key, *self.positives[key]) if known in column]] = True

        teacher = np.full(related.shape, np.nan, dtype=np.float32)
        targets: list[int] = []
        for group in groups:
            columns = [column[hash(text_key(text))] for text in (group.passage, *group.negatives)]
            if self.teacher_scale:
                for row, logits in enumerate(group.teacher, start=len(targets)):
                    teacher[row, columns] = self.teacher_scale(logits)
            targets += columns[:1] * len(group.queries)
        related |= teacher >= teacher[np.arange(len(queries)), targets][:, None] - FALSE_NEGATIVE_MARGIN

        weights = [weight for group in groups for weight in group.weights or [1.0] * len(group.queries)]
        return Batch(
            queries,
            list(passages.values()),
            np.array(targets),
            np.array(weights, "float32"),
            related,
            teacher,
        )
