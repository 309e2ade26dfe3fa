"""Printing a command's result on standard output, for a person or as JSON."""

import io
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from searchfit.cli.display import printable
from searchfit.cli.summaries import SUMMARIES, Rows

console = Console(markup=False, highlight=False, emoji=False)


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
        console.print(printable(part), soft_wrap=True)
    elif isinstance(part, Path):
        _print(f"Wrote {part}")
    elif isinstance(part, Rows):
        console.print(_table(part.header, part.rows))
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
