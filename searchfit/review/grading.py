"""Grading: which query comes next, saving each grade, and the comparison that the grades give so far."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from searchfit.evaluation.metrics import Qrels, interval
from searchfit.review.changes import Known, Survey
from searchfit.review.comparing import titled
from searchfit.review.grades import Grade, GradeBook, editing, read_book
from searchfit.review.sampling import DEPTH, Draw, grading_order, thinned
from searchfit.review.searches import Documents
from searchfit.run_folder import RunFolder
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.search.decision import FEWEST_QUERIES, Interval

MOST_QUERIES = 500
# Whoever looks after each query will some time see a 95% interval leave out zero by chance. One that is this
# much wider does so for at most one grader in twenty.
LOOKING_OFTEN = 1.4


@dataclass(frozen=True)
class Card:
    """A hit to grade, which says nothing of the search that found it."""

    id: str
    title: str
    passage: str
    text: str
    grade: int | None


@dataclass(frozen=True)
class Tally:
    """The comparison so far. `change` is None until enough queries count."""

    count: int
    wins: int
    losses: int
    change: Interval | None
    drawn: bool
    waiting: int
    """Queries that were graded out of turn, and do not count yet."""

    @property
    def settled(self) -> bool:
        return bool(self.change and is_settled(self.change))


def is_settled(change: Interval) -> bool:
    """Whether the sign is clear even to someone who has looked after every query."""
    margin = change["mean"] - change["low"] if change["mean"] > 0 else change["high"] - change["mean"]
    return abs(change["mean"]) > LOOKING_OFTEN * margin


def estimate(changes: Mapping[str, float], weights: Mapping[str, float]) -> Interval:
    """The mean change over all searches, from that of each graded query."""
    return interval(pd.Series(changes), weights)


class Grading:
    """The book is read for every answer, so that tabs and processes see each other's grades."""

    def __init__(self, folder: RunFolder, survey: Survey, known: Known, documents: Documents) -> None:
        self._folder, self._survey, self._documents = folder, survey, documents
        book, source = read_book(folder), fingerprint(known.frequencies)
        # An order that grades were given in is left only for other queries that are at least as real.
        keeps = bool(book.order) and (book.source == source or (book.real and not known.real))
        self._source, self.real = (book.source, book.real) if keeps else (source, known.real)
        self._stored = book.order if keeps else []
        self.frequencies = {one.query: one.frequency for one in self._stored} or thinned(
            known.frequencies, MOST_QUERIES
        )

    def book(self) -> GradeBook:
        return self._current(self._with_order(read_book(self._folder)))

    def grades(self, query: str) -> dict[str, float]:
        return self._current(read_book(self._folder)).qrels().get(query, {})

    def next_query(self, book: GradeBook) -> str | None:
        queue, taken = book.queue(), book.taken(partial(self.is_done, book))
        return queue[taken].query if taken < len(queue) else None

    def is_done(self, book: GradeBook, query: str) -> bool:
        graded = book.grades.get(query, {}).keys()
        return self._survey.pooled(query) <= graded or not self._survey.difference(query)

    def complete(self, book: GradeBook) -> Qrels:
        return {query: own for query, own in book.qrels().items() if self.is_done(book, query)}

    def cards(self, book: GradeBook, query: str) -> list[Card]:
        """The hits of both searches, shuffled. One search picks the passages of all, lest those tell."""
        ids = sorted(self._survey.pooled(query), key=lambda key: fingerprint(query, key))
        texts: dict[str, tuple[str, str]] = {}
        for search in (self._survey.after, self._survey.before):
            if missing := [key for key in ids if key not in texts]:
                texts |= search.backend.texts(search.system, query, missing)
        titles, grades, cards = self._documents.titles(ids), book.grades.get(query, {}), []
        for key in ids:
            text, passage = texts.get(key, ("", "This document has gone."))
            grade = grades[key].grade if key in grades else None
            cards.append(Card(key, *titled(passage, titles[key]), titled(text, titles[key])[1], grade))
        return cards

    def grade(self, query: str, key: str, grade: int | None) -> None:
        """Save a grade, or with None take it back."""
        if key not in self._survey.pooled(query):
            raise SearchfitError("That document is no longer a hit for this query. Load the page again.")
        with self._editing(query) as book:
            own = book.grades.pop(query, {})
            own.pop(key, None)
            if grade is not None:
                own[key] = Grade(grade, self._documents.openings([key]).get(key, ""))
            book.grades |= {query: own} if own else {}
            book.skipped = [one for one in book.skipped if one != query]
            book.finished = [one for one in book.finished if one != query or grade is not None]

    def skip(self, query: str) -> None:
        with self._editing(query) as book:
            book.skipped = list(dict.fromkeys([*book.skipped, query]))

    def tally(self, book: GradeBook) -> Tally:
        graded, complete = book.graded(partial(self.is_done, book)), self.complete(book).keys()
        waiting = len(complete - {*book.skipped, *(graded.queries.values() if graded else ())})
        if not graded:
            return Tally(0, 0, 0, None, False, waiting)
        scores = {
            key: self._survey.scores(text, graded.qrels[key], DEPTH) for key, text in graded.queries.items()
        }
        changes = {key: after - before for key, (before, after) in scores.items()}
        return Tally(
            count=graded.count,
            wins=sum(one > 0 for one in changes.values()),
            losses=sum(one < 0 for one in changes.values()),
            change=estimate(changes, graded.weights) if graded.count >= FEWEST_QUERIES else None,
            drawn=graded.drawn,
            waiting=waiting,
        )

    @cached_property
    def _order(self) -> list[Draw]:
        differences = {query: self._survey.difference(query) for query in self.frequencies}
        return self._stored or grading_order(self.frequencies, differences)

    def _with_order(self, book: GradeBook) -> GradeBook:
        """Queries that were graded in another order stand only for themselves in this one."""
        if book.source != self._source:
            book.order, book.source, book.real = self._order, self._source, self.real
            book.chosen, book.finished = (
                list(book.grades),
                [one for one in book.finished if one in book.grades],
            )
        return book

    def _current(self, book: GradeBook) -> GradeBook:
        return book.without_stale(self._documents.openings(book.documents()))

    @contextmanager
    def _editing(self, query: str) -> Iterator[GradeBook]:
        with editing(self._folder) as book:
            taken = self._taken(self._with_order(book))
            turn = {one.query for one in book.queue()[: len(taken) + 1]}
            if query not in {*turn, *book.grades, *book.finished, *book.skipped, *book.chosen}:
                book.chosen.append(query)
            yield book
            done = [query] if self.is_done(self._current(book), query) else []
            passed = [one for one in self._taken(book) if one not in book.skipped]
            book.finished = list(dict.fromkeys([*book.finished, *passed, *done]))

    def _taken(self, book: GradeBook) -> list[str]:
        count = book.taken(partial(self.is_done, self._current(book)))
        return [one.query for one in book.queue()[:count]]
