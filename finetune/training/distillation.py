"""Distilling the teacher into the encoder, in batches of similar passages.

Each passage is a hard negative for the rest of its batch at no further cost. A query with a rare code is
respelled, since one that is cut from a passage spells every code as the passage does.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn
from torch.nn.functional import kl_div, normalize

from finetune.encoder.forward import BatchEncoder, prepared
from finetune.encoder.groups import Batch, BatchBuilder, Group, text_key
from finetune.encoder.losses import COSINE_SCALE, symmetric_loss, weighted_mean
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.trainer import History, train
from finetune.head.teacher import SHARPNESS, FusedTeacher, neighbour_means
from finetune.head.train import MANY_REAL
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.progress import progress
from searchfit_core.search.keywords import KeywordIndex
from searchfit_core.search.system import codes_in
from searchfit_core.settings import ComputeSettings

RESPELLINGS = 3
MOST_PASSAGES_WITH_A_CODE = 2
NEIGHBOUR_WEIGHT = 0.2
SPREAD_SAMPLE = 500
# A query that is cut from a passage is no better answered by it than by many others. Training it to find that
# passage teaches word matching, which BM25 does already.
SYNTHETIC_WEIGHT = 0.02

JOINT = re.compile(r"(?<=\w)[-/.](?=\w)")
DIGIT = re.compile(r"\d")
SHORTEST_TO_SPLIT = 4
# The chance that respelling drops a word, joins a code, splits one, and moves one.
DROPPED, JOINED, SPLIT, MOVED = 0.15, 0.6, 0.8, 0.5


class EncoderTeacher:
    """The fused teacher, which ranks `passages` for any of `queries`.

    Attributes:
        passages: Their vectors, centred and of unit length.
        spread: The standard deviation of the base's scores for a query.
    """

    def __init__(self, base: Encoder, passages: list[str], queries: Sequence[str], language: str) -> None:
        self._rows = {query: row for row, query in enumerate(dict.fromkeys(queries))}
        self._queries = torch.from_numpy(base.for_search(list(self._rows), "query"))
        vectors = torch.from_numpy(base.for_search(passages, "document"))
        sample = self._queries[:: len(self._rows) // SPREAD_SAMPLE + 1]
        self.spread = float((sample @ vectors.T).std(1).mean().clamp(min=1e-6))
        self.passages = normalize(vectors - vectors.mean(0))
        keywords = KeywordIndex(passages, language)
        neighbours = neighbour_means(self.passages, keywords.weights)
        self._fused = FusedTeacher(vectors, keywords, neighbours, NEIGHBOUR_WEIGHT)

    def scores(self, queries: list[str]) -> np.ndarray:
        """Standardised scores, with a row for each query."""
        return self._fused.scores(queries, self._queries[[self._rows[query] for query in queries]]).numpy()


@dataclass(frozen=True)
class ClusterBatch:
    """One step of training.

    Attributes:
        teacher_scores: With a row a query and a column a passage. NaN for a given negative.
        positive_weights: For each query, the weight of the loss that makes it find its own passage.
    """

    batch: Batch
    teacher_scores: np.ndarray = field(repr=False)
    positive_weights: np.ndarray = field(repr=False)


def cluster_batches(
    groups: Sequence[Group], teacher: EncoderTeacher, real: Collection[str], size: int, epochs: int, seed: int
) -> list[ClusterBatch]:
    """Every epoch's batches of about `size` passages. `teacher` ranks the passages of `groups`, in order."""
    chance, build = Random(seed), BatchBuilder(groups)
    owners = Counter(code.lower() for group in groups for code in codes_in(group.passage))
    columns = {text_key(group.passage): row for row, group in enumerate(groups)}

    def rare_code(query: str) -> str | None:
        found = [code for code in codes_in(query) if 0 < owners[code.lower()] <= MOST_PASSAGES_WITH_A_CODE]
        return max(sorted(found), key=len, default=None)

    def lay_out(rows: list[int]) -> ClusterBatch:
        batch = build([groups[row] for row in rows])
        known = np.array([columns.get(text_key(text), -1) for text in batch.passages])
        teacher_scores = np.where(known >= 0, teacher.scores(batch.queries)[:, known], np.nan)
        asked: list[tuple[int, str, float]] = []
        for row, query in enumerate(batch.queries):
            if query in real:
                asked.append((row, query, 1.0))
            elif code := rare_code(query):
                asked += [(row, respelled(query, code, chance), 1.0) for _ in range(RESPELLINGS)]
            else:
                asked.append((row, query, SYNTHETIC_WEIGHT))
        picks, queries, positive_weights = map(list, zip(*asked, strict=True))
        arrays = {name: getattr(batch, name)[picks] for name in ("targets", "weights", "related")}
        return ClusterBatch(
            replace(batch, queries=queries, **arrays),
            teacher_scores[picks],
            np.array(positive_weights, np.float32),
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


def judged_share(steps: Sequence[ClusterBatch]) -> float:
    """How far training rests on queries with a known answer: 1 once they have MANY_REAL of the weight."""
    known = sum(step.batch.weights[step.positive_weights == 1].sum() for step in steps)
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


class DistillationLoss(nn.Module):
    """The divergence from the teacher's ranking of all but a query's own passage, plus the symmetric loss."""

    def __init__(self, embed: BatchEncoder, scale: float) -> None:
        super().__init__()
        self.embed, self.scale = embed, scale

    def forward(self, steps: Sequence[ClusterBatch], labels: None = None) -> Tensor:
        return torch.stack([self._loss(step) for step in steps]).mean()

    def _loss(self, step: ClusterBatch) -> Tensor:
        batch, losses = step.batch, []
        targets, weights, related, teacher, positive_weights = self.embed.tensors(
            batch.targets, batch.weights, batch.related, step.teacher_scores, step.positive_weights
        )
        ranking = (SHARPNESS * teacher).masked_fill(related, torch.nan)
        probably_relevant = related | (teacher > teacher.gather(1, targets[:, None]))
        for scores in self.embed.scores(batch.queries, batch.passages, self.scale):
            in_batch = positive_weights * symmetric_loss(scores, targets, probably_relevant)
            losses.append(weighted_mean(divergence(scores, ranking) + in_batch, weights))
        return torch.stack(losses).mean()


def divergence(scores: Tensor, teacher: Tensor) -> Tensor:
    """Each query's KL divergence from the teacher, over the passages whose teacher score is not NaN."""
    unscored, lowest = teacher.isnan(), torch.finfo(scores.dtype).min
    wanted = teacher.masked_fill(unscored, lowest).softmax(1)
    given = scores.masked_fill(unscored, lowest).log_softmax(1)
    return kl_div(given, wanted, reduction="none").masked_fill(unscored, 0).sum(1)


def distil_encoder(
    model: SentenceTransformer,
    examples: Sequence[ClusterBatch],
    settings: EncoderSettings,
    compute: ComputeSettings,
    work: Path,
) -> History:
    """Like `tune_encoder`, for batches that are laid out already, those of every epoch in one list."""
    settings = settings.for_kind("queries").model_copy(update={"epochs": 1, "batch_size": 1})
    queries = [query for step in examples for query in step.batch.queries]
    with prepared(model, queries, [text for step in examples for text in step.batch.passages], settings):
        loss = DistillationLoss(BatchEncoder(model, settings), settings.scale or COSINE_SCALE)
        return train(model, examples, loss, settings, compute, work)


def respelled(query: str, keep: str, chance: Random) -> str:
    """The query with words dropped, moved, joined, split or in another case. `keep` is never lost."""
    words = [word for word in query.split() if keep in word or chance.random() > DROPPED]
    if chance.random() < MOVED:
        code = words.pop(next(place for place, word in enumerate(words) if keep in word))
        words.insert(chance.randint(0, len(words)), code)
    text = " ".join(_respelled_word(word, chance) for word in words)
    return chance.choice([text, text, text, text.lower(), text.upper()])


def _respelled_word(word: str, chance: Random) -> str:
    """KX-TS108 may become KXTS108, and KXTS108 may become KX-TS108 or KXTS 108."""
    if JOINT.search(word):
        return JOINT.sub(chance.choice(["", "", " "]), word) if chance.random() < JOINED else word
    if len(word) < SHORTEST_TO_SPLIT or not DIGIT.search(word) or chance.random() > SPLIT:
        return word
    # A number is split only in a code that starts with one, such as 010-10704-00.
    places = [
        place
        for place in range(1, len(word))
        if (pair := word[place - 1 : place + 1]).isalnum() and (word[0].isdigit() or not pair.isdigit())
    ]
    for place in sorted(chance.sample(places, min(len(places), chance.choice([1, 1, 2]))), reverse=True):
        word = word[:place] + chance.choice("-- /") + word[place:]
    return word
