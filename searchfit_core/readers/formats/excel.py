"""Excel workbooks."""

import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

from searchfit_core.errors import import_extra
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.grid import HEAD_LINES, Line, grid_records, usual_header
from searchfit_core.readers.names import named_column
from searchfit_core.readers.rows import texts

# How a workbook spells a control character, such as a tab.
_ESCAPE = re.compile("_x(00[01][0-9A-F])_")


def read(file: File, reading: Reading) -> Iterator[Record]:
    openpyxl, data = import_extra("openpyxl", "files"), file.read()
    limits.open_zip(file.name, io.BytesIO(data)).close()

    def sheets(saved_values: bool) -> dict[str, Any]:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=saved_values)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs record too small a size, which would hide rows.
        return {sheet.title: sheet for sheet in book.worksheets}

    with limits.unpacking(file.name), warnings.catch_warnings(action="ignore"):  # About styles, not values.
        found = sheets(saved_values=True)
        if (title := _choose(file.name, found, reading)) is None:
            return iter(())
        place = f"{file.name} sheet {title!r}"
        grid, blanks = _grid(place, found[title], reading)
        # Only a spreadsheet works formulas out, so those that a script wrote have no value yet.
        for row in sheets(saved_values=False)[title].iter_rows() if blanks else ():
            for cell in row:
                if cell.data_type == "f" and cell.coordinate in blanks:
                    reason = "a formula with no value; open and save the workbook"
                    reading.skipped.add(reason, f"{place} cell {cell.coordinate}")
    return grid_records(grid, reading)


def _choose(name: str, sheets: dict[str, Any], reading: Reading) -> str | None:
    """The first sheet with a header that we know, and one that shows before one that is hidden."""
    if reading.sheet is not None:
        return named_column(sheets, reading.sheet, "--sheet")
    ranks = {}
    for title, sheet in sheets.items():
        rows = ([_shown(cell) for cell in row] for row in sheet.iter_rows())
        if head := list(islice(filter(any, rows), HEAD_LINES)):
            ranks[title] = usual_header(head) is None, sheet.sheet_state != "visible"
    ranked = sorted(ranks, key=ranks.__getitem__)
    for title in ranked[1:]:
        reading.skipped.add("another sheet; --sheet chooses", f"{name} sheet {title!r}")
    return ranked[0] if ranked else None


def _grid(place: str, sheet: Any, reading: Reading) -> tuple[list[Line], set[str]]:
    """The sheet's rows, and the cells that it lists with no value, which may be formulas."""
    rows, blanks = [], set()
    for row in sheet.iter_rows():
        rows.append([_shown(cell) for cell in row])
        for cell in row:
            if cell.data_type == "e":
                reading.skipped.add("a cell with an error such as #N/A", f"{place} cell {cell.coordinate}")
            elif cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate"):
                blanks.add(cell.coordinate)
    width = max((index for cells in rows for index, cell in enumerate(cells, 1) if cell), default=0)
    return [
        (f"{place} row {number}", (cells + [""] * width)[:width] if any(cells) else [])
        for number, cells in enumerate(rows, 1)
    ], blanks


def _shown(cell: Any) -> str:
    """A cell's text as the user sees it: 7 in the format 000 is the id 007."""
    text = "" if cell.data_type == "e" else "".join(texts(cell.value))
    if isinstance(cell.value, int | float) and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text).replace("\r\n", "\n")
