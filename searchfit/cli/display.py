"""Messages and progress, on standard error. Off a terminal they are plain lines."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import regex
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from searchfit_core import progress
from searchfit_core.logs import quieten_libraries

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return regex.sub(r"[^\P{Cc}\n]", " ", text)


def say(message: str, style: str | None = None) -> None:
    console.print(printable(message), style=style, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say(f"Warning: {record.getMessage()}", "yellow")
        else:
            say(record.getMessage())


def install(level: int) -> None:
    quieten_libraries(_Handler(), level)
    if console.is_terminal and level <= logging.INFO:
        progress.display.set(_bar)


@contextmanager
def _bar(label: str, total: float) -> Iterator[progress.Advance]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    left = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, left, console=console, speed_estimate_period=600, redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(label, total=total))
