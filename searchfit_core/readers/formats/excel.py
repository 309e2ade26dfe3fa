"""Excel workbooks."""

import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

from searchfit_core.errors import import_extra
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.grid import HEAD_LINES, Line, grid_records, usual_header
from searchfit_core.readers.names import named_column
from searchfit_core.readers.rows import texts


def read(file: File, reading: Reading) -> Iterator[Record]:
    sheets = _sheets(file.name, file.read())
    if reading.sheet is not None:
        return grid_records(sheets[named_column(sheets, reading.sheet, "--sheet")], reading)
    heads = {title: [cells for _, cells in grid if any(cells)][:HEAD_LINES] for title, grid in sheets.items()}
    filled = [title for title, head in heads.items() if head]
    ranked = sorted(filled, key=lambda title: usual_header(heads[title]) is None)
    for title in ranked[1:]:
        reading.skipped.add("another sheet; --sheet chooses", f"{file.name} sheet {title!r}")
    return grid_records(sheets[ranked[0]] if ranked else [], reading)


def _sheets(name: str, data: bytes) -> dict[str, list[Line]]:
    openpyxl = import_extra("openpyxl", "files")
    limits.open_zip(name, io.BytesIO(data)).close()
    with limits.unpacking(name), warnings.catch_warnings(action="ignore"):  # About styles, not values.
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return {sheet.title: _grid(name, sheet) for sheet in book.worksheets}


def _grid(name: str, sheet: Any) -> list[Line]:
    sheet.reset_dimensions()  # Some programs record too small a size, which would hide rows.
    rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    width = max((index for cells in rows for index, cell in enumerate(cells, 1) if cell), default=0)
    return [
        (f"{name} sheet {sheet.title!r} row {number}", (cells + [""] * width)[:width] if any(cells) else [])
        for number, cells in enumerate(rows, 1)
    ]


def _shown(cell: Any) -> str:
    """A cell's text as the user sees it: 7 in the format 000 is the id 007."""
    text = "".join(texts(cell.value))
    if isinstance(cell.value, int | float) and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))
    return text.replace("_x000D_", "\r").replace("\r\n", "\n")
