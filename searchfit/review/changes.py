"""Putting many queries to the two searches, to find those that gained, lost and changed most."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from searchfit.evaluation.metrics import Qrels, per_query
from searchfit.review.sampling import DEPTH, difference
from searchfit.review.searches import Search

KEPT, LISTED = 20, 15
JUDGED_DEPTH = 10
YOURS, JUDGMENTS, MODEL = "your grades", "your judgments", "model-labelled"


@dataclass(frozen=True)
class Known:
    """The queries that a run has, and the grades that its report rests on."""

    frequencies: dict[str, float]
    """How often each query that did not train the model is asked."""
    real: bool
    """Whether they are users' own, and not generated."""
    qrels: Qrels = field(default_factory=dict)
    """By the query's text."""
    graded_by: str = JUDGMENTS
    hidden: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For a query, the documents that its grades leave out."""


@dataclass(frozen=True)
class Change:
    query: str
    frequency: float
    amount: float
    """The change in nDCG. With no grades, how much the first hits differ, from 0 to 1."""
    graded_by: str | None


@dataclass(frozen=True)
class Changes:
    gains: list[Change]
    losses: list[Change]
    ungraded: list[Change]
    asked: int
    differing: int


class Survey:
    """The first hits of two searches. Each query is asked once, so its hits hold still while it is graded."""

    def __init__(self, before: Search, after: Search) -> None:
        self.before, self.after = before, after
        self._hits: dict[str, tuple[list[str], ...]] = {}

    def ask(self, queries: Iterable[str]) -> None:
        if new := [query for query in dict.fromkeys(queries) if query not in self._hits]:
            for query, *found in zip(new, self.before.rank(new), self.after.rank(new), strict=True):
                self._hits[query] = tuple(list(islice(one.scores, KEPT)) for one in found)

    def hits(self, query: str) -> tuple[list[str], ...]:
        self.ask([query])
        return self._hits[query]

    def difference(self, query: str) -> float:
        return difference(*self.hits(query))

    def pooled(self, query: str) -> set[str]:
        """The documents that are graded for a query."""
        return {key for hits in self.hits(query) for key in hits[:DEPTH]}

    def scores(
        self, query: str, grades: dict[str, float], depth: int, hidden: Collection[str] = ()
    ) -> list[float]:
        """The nDCG of each search."""
        runs = ({query: {key: 0.0 for key in hits if key not in hidden}} for hits in self.hits(query))
        return [float(per_query(run, {query: grades}, "ndcg", depth).iloc[0]) for run in runs]


def find_changes(survey: Survey, queries: Sequence[str], known: Known, yours: Qrels) -> Changes:
    """Each list is in the order of the change times the frequency. `yours` are complete, and come first."""
    changes = []
    for query in dict.fromkeys([*queries, *yours]):
        amount, graded_by = survey.difference(query), None
        if query in yours:
            (before, after), graded_by = survey.scores(query, yours[query], DEPTH), YOURS
        elif known.qrels.get(query):
            depth = DEPTH if known.graded_by == MODEL else JUDGED_DEPTH
            before, after = survey.scores(query, known.qrels[query], depth, known.hidden.get(query, ()))
            graded_by = known.graded_by
        amount = round(after - before, 4) if graded_by else amount
        changes.append(Change(query, known.frequencies.get(query, 1), amount, graded_by))
    changes.sort(key=lambda one: -abs(one.amount) * one.frequency)
    return Changes(
        gains=[one for one in changes if one.graded_by and one.amount > 0][:LISTED],
        losses=[one for one in changes if one.graded_by and one.amount < 0][:LISTED],
        ungraded=[one for one in changes if not one.graded_by and one.amount][:LISTED],
        asked=len(changes),
        differing=sum(survey.difference(one.query) > 0 for one in changes),
    )
