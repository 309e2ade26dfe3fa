"""What the command line shows: progress and messages on standard error, and results on standard output."""

import io
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import regex
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from searchfit.cli.summaries import SUMMARIES, Rows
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
stdout = Console(markup=False, highlight=False, emoji=False)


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


def show(result: Any, *, as_json: bool, as_lines: bool) -> int:
    """Print the result, and return the exit status, which is 1 if a checkup or a status finds a fault."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale's encoding may lack the letters of users' text.
        sys.stdout.reconfigure(encoding="utf-8" if as_lines else None, errors="backslashreplace")
    if as_lines:
        for key, text in zip(result.passages["id"], result.passages["text"], strict=True):
            print(json.dumps({"id": key, "text": text}, ensure_ascii=False))
    elif as_json:
        print(json.dumps(getattr(result, "summary", result), indent=2, default=_plain))
    else:
        _print(result)
    return 0 if getattr(result, "ok", True) else 1


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _print(part: Any) -> None:
    if isinstance(part, str):
        stdout.print(printable(part), soft_wrap=True)
    elif isinstance(part, Path):
        _print(f"Wrote {part}")
    elif isinstance(part, Rows):
        stdout.print(_table(part.header, part.rows))
    else:
        for inner in SUMMARIES[type(part).__name__](part):
            _print(inner)


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    table = Table(box=None)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else printable(str(cell)) for cell in row))
    return table
