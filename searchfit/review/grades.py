"""The grades that people give on the review page, kept in the run folder, and what they count for."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING

from filelock import FileLock
from pydantic import ConfigDict

from searchfit.evaluation.query_sets import REAL, SYNTHETIC, QuerySet
from searchfit.review.sampling import Draw, weights
from searchfit.run_folder import GRADES, PAIRS, RunFolder
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.words import words
from searchfit_core.files import fingerprint, write_json
from searchfit_core.migrations import FORMAT, read_stored
from searchfit_core.search.decision import FEWEST_QUERIES

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

SCALE = ("Irrelevant", "Related", "Good", "Perfect")
"""The names of the grades 0 to 3."""
OPENING_WORDS = 6


@dataclass(frozen=True)
class Grade:
    grade: int
    opening: str
    """The document's first words. A later corpus may give its id to another document."""


@dataclass(frozen=True)
class Graded:
    """Graded queries, by id, as evidence. The first `sampling.DEPTH` hits of two searches were graded."""

    queries: dict[str, str]
    qrels: dict[str, dict[str, float]]
    """Zeros are kept. A query on which the two searches agreed has no grades, and is a tie."""
    weights: dict[str, float]
    """Each query's frequency over its chance of being picked."""
    real: bool
    """Whether the queries are users' own, and not generated."""
    drawn: bool
    """Whether any was picked by chance. If not, they stand for no queries but themselves."""

    def query_set(self) -> QuerySet:
        origin = REAL if self.real else SYNTHETIC
        return QuerySet(origin, self.queries, self.qrels, real_grades=True, weights=self.weights)

    @property
    def count(self) -> int:
        """How many queries a person graded."""
        return sum(map(bool, self.qrels.values()))


@dataclass
class GradeBook:
    """All that grades.json holds."""

    __pydantic_config__ = ConfigDict(extra="forbid")  # Another program's file is refused, and not replaced.

    format: int = FORMAT
    grades: dict[str, dict[str, Grade]] = field(default_factory=dict)
    """By query and document."""
    finished: list[str] = field(default_factory=list)
    """The queries whose hits have all been graded, or on which the searches agreed."""
    skipped: list[str] = field(default_factory=list)
    chosen: list[str] = field(default_factory=list)
    """The queries that were typed or opened out of turn. Each stands only for itself."""
    real: bool = False
    source: str = ""
    """A fingerprint of the queries that `order` was made from."""
    order: list[Draw] = field(default_factory=list)

    def qrels(self) -> dict[str, dict[str, float]]:
        return {query: {key: one.grade for key, one in own.items()} for query, own in self.grades.items()}

    def queue(self) -> list[Draw]:
        chosen = set(self.chosen)
        return [one for one in self.order if one.query not in chosen]

    def taken(self, is_done: Callable[[str], bool]) -> int:
        """How far along the queue grading has come."""
        skipped = set(self.skipped)
        return len(list(takewhile(lambda one: one.query in skipped or is_done(one.query), self.queue())))

    def graded(self, is_done: Callable[[str], bool] | None = None) -> Graded | None:
        """The queries that count, if any does. `is_done` takes the place of `finished`.

        One that was picked out of the order, perhaps for its very loss, counts only beside a sample of the
        rest. Ties count only beside enough graded queries, since alone they would look like certainty.
        """
        is_done, qrels = is_done or set(self.finished).__contains__, self.qrels()
        sample = weights(self.queue(), self.taken(is_done))
        found = {query: weight for query, weight in sample.items() if query not in self.skipped}
        drawn = sum(query in qrels for query in found)
        if drawn < FEWEST_QUERIES and len(sample) < len(self.queue()):
            found = {query: weight for query, weight in found.items() if query in qrels}
        listed = {one.query: one.frequency for one in self.order}
        for query in self.chosen:
            if query in qrels and query not in self.skipped and is_done(query):
                found |= {query: listed.get(query, 1.0)} if drawn or query not in listed else {}
        if not any(query in qrels for query in found):
            return None
        queries = {f"review-{number}": query for number, query in enumerate(found)}
        return Graded(
            queries=queries,
            qrels={key: qrels.get(query, {}) for key, query in queries.items()},
            weights={key: found[query] for key, query in queries.items()},
            real=self.real or not drawn,
            drawn=bool(drawn),
        )

    def documents(self) -> set[str]:
        return {key for own in self.grades.values() for key in own}

    def without_stale(self, openings: Mapping[str, str]) -> "GradeBook":
        """The book less the grades of documents that now begin otherwise."""
        grades = {
            query: {
                key: one for key, one in own.items() if one.opening in ("", openings.get(key, one.opening))
            }
            for query, own in self.grades.items()
        }
        kept = {query: own for query, own in grades.items() if own}
        return replace(self, grades=kept)


def read_book(folder: RunFolder) -> GradeBook:
    return read_stored(folder / GRADES, GradeBook) if (folder / GRADES).exists() else GradeBook()


@contextmanager
def editing(folder: RunFolder) -> Iterator[GradeBook]:
    """Read, change and write the book, while other tabs and processes wait."""
    folder.cache.mkdir(exist_ok=True)
    with FileLock(folder.cache / "grades.lock"):
        book = read_book(folder)
        yield book
        write_json(folder / GRADES, asdict(book))


def openings(passages: "pd.DataFrame", ids: Iterable[str]) -> dict[str, str]:
    """The first words of those of these documents that the corpus has."""
    found = documents(passages[passages["doc_id"].isin(set(ids))])
    return {one["_id"]: " ".join(words(one["text"][:500])[:OPENING_WORDS]) for one in found}


def grades_version(folder: RunFolder) -> str | None:
    """What changes whenever the grades that count do. None if none count."""
    graded = read_book(folder).graded()
    return fingerprint(asdict(graded)) if graded else None


def read_graded(folder: RunFolder) -> Graded | None:
    """The page's grades that are about the run's present corpus, if any count."""
    if not (book := read_book(folder)).grades:
        return None
    from searchfit_core.archive.loading import load_pairs

    kept = book.without_stale(openings(load_pairs(folder / PAIRS).passages, book.documents()))
    if stale := book.documents() - kept.documents():
        logger.warning("The grades of %d documents that have changed since are left out.", len(stale))
    return kept.graded()
