"""How well a model does on each kind of table. The headline can be taken on any sample of the rows."""

import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.stats import pearsonr, spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, roc_curve
from sklearn.metrics.pairwise import paired_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import gen_batches

from finetune.encoder.groups import text_key
from finetune.encoder.settings import KIND_NAMES
from finetune.labels.data import Table, hold_out
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint

NEIGHBOURS = 5


def _firsts(model: SentenceTransformer, table: Table) -> np.ndarray:
    return model.encode_query([row.first for row in table.rows], show_progress_bar=False)


def _seconds(model: SentenceTransformer, table: Table) -> np.ndarray:
    return model.encode_document([row.second for row in table.rows], show_progress_bar=False)


def _cosines(model: SentenceTransformer, table: Table) -> np.ndarray:
    return 1 - paired_distances(_firsts(model, table), _seconds(model, table), metric="cosine")


def _labels(table: Table) -> np.ndarray:
    return np.array([row.label for row in table.rows])


def _decisions(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    f1 = {f"f1_{mean}": f1_score(labels, predicted, average=mean) for mean in ("micro", "macro")}
    return {"accuracy": accuracy_score(labels, predicted), **f1}


class Outcome(ABC):
    """One model's answers on one table."""

    HEADLINE: str

    @abstractmethod
    def __init__(self, model: SentenceTransformer, table: Table, reference: Table) -> None: ...

    @abstractmethod
    def headline(self, rows: np.ndarray) -> float: ...

    @abstractmethod
    def _metrics(self) -> dict[str, float]: ...

    def metrics(self) -> dict[str, float]:
        """Plain numbers. A correlation with constant scores is undefined, and counts as 0."""
        with warnings.catch_warnings(action="ignore"):
            return {name: float(np.nan_to_num(value)) for name, value in self._metrics().items()}


class Correlation(Outcome):
    """Scored pairs: how closely four similarities follow the scores."""

    HEADLINE = "spearman_cosine"

    def __init__(self, model: SentenceTransformer, table: Table, reference: Table) -> None:
        first, second = _firsts(model, table), _seconds(model, table)
        distances = ("cosine", "manhattan", "euclidean")
        self.similarities = {name: -paired_distances(first, second, metric=name) for name in distances}
        self.similarities["dot"] = (first * second).sum(1)
        self.labels = _labels(table)

    def headline(self, rows: np.ndarray) -> float:
        return spearmanr(self.labels[rows], self.similarities["cosine"][rows]).statistic

    def _metrics(self) -> dict[str, float]:
        return {
            f"{kind}_{name}": correlate(self.labels, values).statistic
            for kind, correlate in (("spearman", spearmanr), ("pearson", pearsonr))
            for name, values in self.similarities.items()
        }


class Decision(Outcome):
    """Pairs labelled 0 or 1, at the cosine threshold that is most accurate on the reference rows."""

    HEADLINE = "average_precision"

    def __init__(self, model: SentenceTransformer, table: Table, reference: Table) -> None:
        self.cosines, self.labels = _cosines(model, table), _labels(table)
        known = _labels(reference)
        cosines = self.cosines if reference is table else _cosines(model, reference)
        false_rate, true_rate, thresholds = roc_curve(known, cosines, drop_intermediate=False)
        best = int(np.argmax(true_rate * known.mean() - false_rate * (1 - known.mean())))
        # Midway to the next cosine below, so that new pairs near the edge do not all fall on one side.
        self.threshold = np.clip(np.append(thresholds, -1)[best : best + 2], -1, 1).mean()

    def headline(self, rows: np.ndarray) -> float:
        return average_precision_score(self.labels[rows], self.cosines[rows])

    def _metrics(self) -> dict[str, float]:
        predicted = self.cosines >= self.threshold
        return {
            self.HEADLINE: average_precision_score(self.labels, self.cosines),
            **_decisions(self.labels, predicted),
            "f1": f1_score(self.labels, predicted),
            "threshold": self.threshold,
        }


class Ranking(Outcome):
    """Positive pairs: where each text's partner ranks among the table's other second texts."""

    HEADLINE = "mrr"

    def __init__(self, model: SentenceTransformer, table: Table, reference: Table) -> None:
        candidates = {text_key(row.second): row for row in table.rows}
        column = {key: number for number, key in enumerate(candidates)}
        partners = defaultdict(list)
        for row in table.rows:
            partners[text_key(row.first)].append(text_key(row.second))
        first, second = _firsts(model, table), _seconds(model, table.having(list(candidates.values())))
        ranks = []
        for part in gen_batches(len(first), 256):
            for row, scores in zip(table.rows[part], model.similarity(first[part], second), strict=True):
                ahead, key = scores >= scores[column[text_key(row.second)]], text_key(row.first)
                ahead[[column[known] for known in (key, *partners[key]) if known in column]] = False
                ranks.append(1 + int(ahead.sum()))
        self.ranks = np.array(ranks)

    def headline(self, rows: np.ndarray) -> float:
        return (1 / self.ranks[rows]).mean()

    def _metrics(self) -> dict[str, float]:
        return {"mrr": (1 / self.ranks).mean(), **{f"recall@{k}": (self.ranks <= k).mean() for k in (1, 10)}}


class Classification(Outcome):
    """Texts with classes, by a vote of their nearest neighbours among the reference rows."""

    HEADLINE = "accuracy"

    def __init__(self, model: SentenceTransformer, table: Table, reference: Table) -> None:
        voter = KNeighborsClassifier(
            min(NEIGHBOURS, len(reference.rows)), weights="distance", metric="cosine"
        )
        voter.fit(_firsts(model, reference), _labels(reference))
        self.predicted, self.labels = voter.predict(_firsts(model, table)), _labels(table)

    def headline(self, rows: np.ndarray) -> float:
        return (self.predicted[rows] == self.labels[rows]).mean()

    def _metrics(self) -> dict[str, float]:
        return _decisions(self.labels, self.predicted)


OUTCOMES: dict[str, type[Outcome]] = {
    "pairs": Ranking,
    "binary": Decision,
    "scored": Correlation,
    "classes": Classification,
}


class TableEvaluator(BaseEvaluator):
    """The trainer's evaluator for any kind of table."""

    def __init__(self, table: Table, reference: Table, seed: int) -> None:
        super().__init__()
        if table.kind in ("binary", "classes") and reference.kind != table.kind:
            # Nothing else can set a threshold or lend neighbours, so half of the table does.
            reference, table = hold_out(table, 0.5, seed)
            if len({row.label for row in table.rows}) < 2:
                raise SearchfitError(
                    f"The table of {KIND_NAMES[table.kind]} is too small to judge on. Add rows."
                )
        self.table, self.reference = table, reference
        self.primary_metric = OUTCOMES[table.kind].HEADLINE

    def outcome(self, model: SentenceTransformer) -> Outcome:
        return OUTCOMES[self.table.kind](model, self.table, self.reference)

    def __call__(self, model: SentenceTransformer, **_: Any) -> dict[str, float]:
        return self.outcome(model).metrics()

    def __repr__(self) -> str:
        return f"TableEvaluator({fingerprint(self.table.rows, self.reference.rows)})"
