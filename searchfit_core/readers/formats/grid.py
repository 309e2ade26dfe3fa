"""Records from a grid of cells, such as a CSV file or a sheet: finding the header and naming the cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import Reading, Record
from searchfit_core.readers.names import column_names, is_usual
from searchfit_core.readers.tally import Tally

Line = tuple[str, list[str]]  # Where it is, and its trimmed cells.

HEAD_LINES = 30
_NO_NAME = re.compile(r"[-+]?[\d.,]+|(\S+\s+){9}.*|(\S+\s+){3}.*[a-z]{3}\.|https?://.*", re.DOTALL)


def grid_records(grid: Iterable[Line], reading: Reading) -> Iterator[Record]:
    lines = _without_empty(grid, reading.skipped)
    head = list(islice(lines, HEAD_LINES))
    if not head:
        return
    start, header = _find_header([cells for _, cells in head], reading.headerless)
    for where, _ in head[:start]:
        reading.skipped.add("above the header", where)
    width = max(index for _, cells in head[start:] for index, cell in enumerate(cells, 1) if cell)
    names = cell_names(head[start][0], header or column_names(width, reading.headerless))
    for where, cells in chain(head[start + bool(header) :], lines):
        if any(cells[len(names) :]):
            raise SearchfitError(
                f"{where}: {len(cells)} cells, but the table has {len(names)} columns. "
                "Put double quotes around a cell that holds the separator."
            )
        if cells == header:
            reading.skipped.add("the header again", where)
        else:
            yield where, dict(zip(names, chain(cells, [""] * len(names)), strict=False))


def usual_header(head: Sequence[list[str]]) -> int | None:
    """Which line is plainly the header, because it holds column names that we know."""
    usual = [sum(map(is_usual, cells)) for cells in head]
    if usual and usual[0] and (usual[0] > 1 or _filled(head[0]) >= min(2, _typical_width(head))):
        return 0
    several = next((index for index, count in enumerate(usual) if count > 1), None)
    alone = next((index for index, cells in enumerate(head[:4]) if usual[index] == _filled(cells) == 1), None)
    return alone if several is None else several


def _find_header(head: Sequence[list[str]], headerless: Sequence[str]) -> tuple[int, list[str] | None]:
    """Where the table starts, and its header if it has one. A title above it fills fewer cells."""
    if (start := usual_header(head)) is not None:
        return start, head[start]
    width = _typical_width(head)
    start = next(index for index, cells in enumerate(head) if _filled(cells) + _unnamed_index(cells) >= width)
    cells = head[start]
    if any(map(is_usual, cells)) or not (headerless or _is_like_data(cells, head[start + 1 :])):
        return start, cells
    # With no header, a line above is a title if it has no id like the rows', or else a row with gaps.
    has_ids = any(map(str.isdigit, cells[0])) and " " not in cells[0]
    is_row = len(head[0]) == len(cells) and (not has_ids or not head[0][0] or " " not in head[0][0])
    return 0 if is_row else start, None


def _is_like_data(cells: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a first line holds a number, a sentence or an address, or an id like those under it."""
    below = [row for row in below if _filled(row) > 1] or below  # A footer tells nothing about the columns.
    shapes = [{_shape(cell) for cell in column} for column in zip(*below, strict=False)]
    has_id = any(
        any(map(str.isdigit, cell)) and {_shape(cell)} == kinds
        for cell, kinds in zip(cells, shapes, strict=False)
    )
    return has_id or any(map(_NO_NAME.fullmatch, cells))


def _shape(cell: str) -> str:
    """The same for `p1` and `p12`, and for codes of one length such as `TN-200` and `KT-110`."""
    is_code = re.fullmatch(r"[A-Z\d-]{5,}|[a-f\d-]{8,}", cell)
    return "#" * len(cell) if is_code else re.sub(r"\d+", "0", cell.lower())


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _unnamed_index(cells: list[str]) -> bool:
    """pandas leaves the first cell of a header blank."""
    return not cells[0] and all(cells[1:])


def _typical_width(head: Sequence[list[str]]) -> int:
    widths = Counter(map(_filled, head))
    return max(widths, key=lambda width: (widths[width], width))


def cell_names(where: str, header: list[str]) -> list[str]:
    """A header's names, none of which may come twice."""
    names = [cell or f"column {number}" for number, cell in enumerate(header, 1)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise SearchfitError(f"{where}: {count} columns are named {name!r}. Rename all but one.")
    return names


def _without_empty(grid: Iterable[Line], skipped: Tally) -> Iterator[Line]:
    for where, cells in grid:
        if any(cells):
            yield where, cells
        else:
            skipped.add("empty row", where)
