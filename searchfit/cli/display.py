"""Messages and progress, on standard error. Off a terminal they are plain lines."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import regex
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column

from searchfit_core import progress
from searchfit_core.logs import quieten_libraries
from searchfit_core.redaction import redact

LABEL_WIDTH = 30
# The command owns its process, so the libraries are quiet from their import on, and in its workers too.
QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "TORCH_CPP_LOG_LEVEL": "ERROR",
}

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return regex.sub(r"[^\P{Cc}\n]", " ", text)


def say(message: str, style: str | None = None) -> None:
    console.print(printable(redact(message)), style=style, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say(f"Warning: {record.getMessage()}", "yellow")
        else:
            say(record.getMessage())


def install(level: int) -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    quieten_libraries(_Handler(), level)
    if console.is_terminal and level <= logging.INFO:
        line = _Line()
        progress.display.set(line.step)
        progress.stage_display.set(line.stage)


class _Line(Progress):
    """One line, which shows the innermost step under way. Only a stage that finishes leaves its bar."""

    def __init__(self) -> None:
        label = TextColumn("{task.description}", markup=False, table_column=Column(min_width=LABEL_WIDTH))
        columns = label, BarColumn(30), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True)
        super().__init__(
            *columns, console=console, speed_estimate_period=600, transient=True, redirect_stdout=False
        )

    def get_renderables(self) -> Iterator[RenderableType]:
        yield self.make_tasks_table(self.tasks[-1:])

    @contextmanager
    def step(self, label: str, total: float) -> Iterator[progress.Advance]:
        with self._shown(label, total) as task:
            yield partial(self.advance, task.id)

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        with self._shown(title, None) as task:
            yield
        task.total, task.completed, task.finished_time = 1, 1, task.elapsed
        console.print(self.make_tasks_table([task]))

    @contextmanager
    def _shown(self, label: str, total: float | None) -> Iterator[Task]:
        key = self.add_task(label, total=total)
        self.start()
        try:
            yield self._tasks[key]
        finally:
            if len(self.tasks) == 1:
                self.stop()
            self.remove_task(key)
