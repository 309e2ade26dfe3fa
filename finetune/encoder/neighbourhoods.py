"""Batches of similar passages, in which each is a hard negative for the rest at no further cost."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np
import torch
from torch import Tensor

from finetune.encoder.batches import Batch, BatchBuilder
from finetune.encoder.ensemble import Ensemble
from finetune.encoder.groups import Group, text_key
from finetune.encoder.respelling import respelled
from finetune.head.lessons import MANY_REAL
from searchfit_core.progress import progress
from searchfit_core.search.identifiers import codes_in

RESPELLINGS = 3
MOST_PASSAGES_WITH_A_CODE = 2
# A query that is cut from a passage is no better answered by it than by many others. Training it to find that
# passage teaches word matching, which BM25 does already.
WEAK_CLAIM = 0.02


@dataclass(frozen=True)
class Neighbourhood:
    """One step of training.

    Attributes:
        taught: The teacher's scores, with a row a query and a column a passage. NaN for a given negative.
        claims: For each query, the weight of the loss that makes it find its own passage.
    """

    batch: Batch
    taught: np.ndarray = field(repr=False)
    claims: np.ndarray = field(repr=False)


def neighbourhoods(
    groups: Sequence[Group], teacher: Ensemble, real: Collection[str], size: int, epochs: int, seed: int
) -> list[Neighbourhood]:
    """Every epoch's batches of about `size` passages. `teacher` ranks the passages of `groups`, in order."""
    chance, build = Random(seed), BatchBuilder(groups)
    owners = Counter(code.lower() for group in groups for code in codes_in(group.passage))
    columns = {text_key(group.passage): row for row, group in enumerate(groups)}

    def rare_code(query: str) -> str | None:
        found = [code for code in codes_in(query) if 0 < owners[code.lower()] <= MOST_PASSAGES_WITH_A_CODE]
        return max(sorted(found), key=len, default=None)

    def lay_out(rows: list[int]) -> Neighbourhood:
        batch = build([groups[row] for row in rows])
        known = np.array([columns.get(text_key(text), -1) for text in batch.passages])
        taught = np.where(known >= 0, teacher.scores(batch.queries)[:, known], np.nan)
        asked: list[tuple[int, str, float]] = []
        for row, query in enumerate(batch.queries):
            if query in real:
                asked.append((row, query, 1.0))
            elif code := rare_code(query):
                asked += [(row, respelled(query, code, chance), 1.0) for _ in range(RESPELLINGS)]
            else:
                asked.append((row, query, WEAK_CLAIM))
        picks, queries, claims = map(list, zip(*asked, strict=True))
        arrays = {name: getattr(batch, name)[picks] for name in ("targets", "weights", "related", "teacher")}
        return Neighbourhood(
            replace(batch, queries=queries, **arrays), taught[picks], np.array(claims, np.float32)
        )

    made = []
    with progress("Asking the teacher", epochs * len(groups)) as advance:
        for _ in range(epochs):
            clusters = list(_clusters(teacher.passages, max(2, size // 2), chance))
            chance.shuffle(clusters)
            for first in range(0, len(clusters), 2):  # Two to a batch, so that it has easy negatives too.
                rows = [row for cluster in clusters[first : first + 2] for row in cluster]
                made.append(lay_out(rows))
                advance(len(rows))
    return made


def judged(steps: Sequence[Neighbourhood]) -> float:
    """How far training rests on queries with a known answer: 1 once they have MANY_REAL of the weight."""
    known = sum(step.batch.weights[step.claims == 1].sum() for step in steps)
    return min(1.0, float(known / sum(step.batch.weights.sum() for step in steps)) / MANY_REAL)


def _clusters(vectors: Tensor, size: int, chance: Random) -> Iterator[list[int]]:
    """Every row once, each in a cluster with the nearest rows that no earlier cluster took."""
    free = torch.ones(len(vectors), dtype=torch.bool)
    for row in chance.sample(range(len(vectors)), len(vectors)):
        if free[row]:
            nearness = (vectors @ vectors[row]).masked_fill(~free, -torch.inf)
            nearness[row] = torch.inf
            nearest = nearness.topk(min(size, int(free.sum()))).indices
            free[nearest] = False
            yield nearest.tolist()
