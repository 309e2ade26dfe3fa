"""Progress of long steps. It goes to the log unless the application installs a display."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta

from searchfit_core.logs import logger, quietly

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

LOG_EVERY_SECONDS = 30


@contextmanager
def _log_lines(label: str, total: float) -> Iterator[Advance]:
    started = logged = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        now = time.monotonic()
        if now - logged >= LOG_EVERY_SECONDS and 0 < done < total:
            logged = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            logger.info("%s: %.0f%%, about %s left", label, 100 * done / total, left)

    yield advance


display: ContextVar[Display] = ContextVar("display", default=_log_lines)


@contextmanager
def unreported() -> Iterator[None]:
    """Hide the progress of steps that are small parts of one that is shown."""
    token = display.set(lambda _label, _total: nullcontext(lambda _: None))
    try:
        yield
    finally:
        display.reset(token)


def progress(label: str, total: float) -> AbstractContextManager[Advance]:
    """Track a step of `total` units. The context yields a function to call with each amount done."""
    return display.get()(label, total)


stage_display: ContextVar[Callable[[str], AbstractContextManager[object]] | None] = ContextVar(
    "stage_display", default=None
)


@contextmanager
def stage(title: str) -> Iterator[None]:
    """A stretch of work with models. Its steps share one bar, and other libraries show none."""
    with (stage_display.get() or nullcontext)(title), quietly():
        yield
