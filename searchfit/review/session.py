"""What the page works on. It loads in the background, and does one search at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from searchfit.review.changes import Known, Survey
from searchfit.review.comparing import side_by_side
from searchfit.review.grading import Grading
from searchfit.review.searches import Documents, Searches
from searchfit.run_folder import RunFolder
from searchfit_core import progress
from searchfit_core.errors import SearchfitError

ASKED_AT_ONCE = 16
SUGGESTED = 5


@dataclass(eq=False)
class Step:
    label: str
    total: float
    done: float = 0.0


class Session:
    """What is slow to make is made on first use, within `working`. What failed is tried again then."""

    def __init__(
        self,
        folder: RunFolder,
        searches: Searches,
        documents: Callable[[], Documents],
        known: Callable[[], Known],
    ) -> None:
        self.folder, self.searches, self._documents, self._known = folder, searches, documents, known
        self.steps: list[Step] = []
        """Those under way, the innermost last."""
        self.closing = threading.Event()
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self._surveyed = 0

    @cached_property
    def documents(self) -> Documents:
        with progress.progress("Reading the documents", 0):
            return self._documents()

    @cached_property
    def known(self) -> Known:
        return self._known()

    @cached_property
    def survey(self) -> Survey:
        return Survey(*map(self.searches.choose, (self.searches.before, self.searches.after)))

    @cached_property
    def grading(self) -> Grading:
        return Grading(self.folder, self.survey, self.known, self.documents)

    def suggestions(self) -> list[str]:
        """Queries to begin with: the most frequent."""
        counts = self.known.frequencies
        return sorted(counts, key=lambda query: -counts[query])[:SUGGESTED]

    @contextmanager
    def working(self) -> Iterator[None]:
        """Models and tokenizers are not safe to share between threads."""
        with self._turn:  # A thread that has just had the lock cannot take it again ahead of one that waits.
            self._lock.acquire()
        token = progress.display.set(self._step)
        try:
            self._stop_if_closing()
            yield
        finally:
            progress.display.reset(token)
            self._lock.release()

    def finish_survey(self) -> list[str]:
        """Put the run's queries to both searches, a few at a time so that a typed one need not wait."""
        with self.working():
            queries = list(self.grading.frequencies)
        with self._step("Putting the run's queries to both searches", len(queries)) as advance:
            advance(self._surveyed)
            while (start := self._surveyed) < len(queries):
                with self.working(), progress.unreported():
                    self.survey.ask(queries[start : start + ASKED_AT_ONCE])
                    self._surveyed = max(self._surveyed, start + ASKED_AT_ONCE)
                advance(self._surveyed - start)
        return queries

    def prepare(self) -> None:
        """Do the slow work before it is asked for. A request that needs it meets any fault again."""
        with suppress(Exception):
            with self.working(), progress.progress("Loading the models", 0):
                pair = self.survey.before, self.survey.after
                side_by_side(next(iter(self.suggestions()), "search"), pair, self.searches, self.documents)
            self.finish_survey()

    def close(self) -> None:
        self.closing.set()
        with self._lock:
            pass

    @contextmanager
    def _step(self, label: str, total: float) -> Iterator[progress.Advance]:
        step = Step(label, total)

        def advance(amount: float) -> None:
            self._stop_if_closing()
            step.done += amount

        self.steps.append(step)
        try:
            yield advance
        finally:
            self.steps.remove(step)

    def _stop_if_closing(self) -> None:
        if self.closing.is_set():
            raise SearchfitError("The review page has been stopped. Start it again.")
