"""CSV, TSV and Excel: reading a grid of cells, finding its header and naming its columns."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from searchfit_core.errors import SearchfitError, import_extra
from searchfit_core.logs import logger
from searchfit_core.readers import limits
from searchfit_core.readers.file import HEAD_LINES, File, Line, Reading, Record
from searchfit_core.readers.names import column_names, is_usual, named_column
from searchfit_core.readers.reports import has_query_header, query_tables, without_comments
from searchfit_core.readers.rows import Tally, texts

SEPARATORS = "\t;,|"
_ALL_QUOTED = re.compile(r'("[^"]*"\t)+"[^"]*"')
_ID_FIRST = re.compile(r"[\w-]*\d[\w-]*\t")
_ROW_START = re.compile(r"\n[\w-]*\d[\t;,|]")

# How a workbook spells a control character, such as a tab.
_ESCAPE = re.compile("_x(00[01][0-9A-F])_")

_NO_NAME = re.compile(r"[-+]?[\d.,]+|(\S+\s+){9}.*|(\S+\s+){3}.*[a-z]{3}\.|https?://.*", re.DOTALL)


def read_delimited(file: File, reading: Reading) -> Iterator[Record]:
    """Read CSV or TSV, with whichever separator fits its first lines best."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARACTERS))
    return grid_records(
        _delimited_grid(file, max(SEPARATORS, key=lambda separator: _separator_score(file, separator))),
        reading,
    )


def has_tabbed_header(file: File) -> bool:
    """Whether a .txt file is a table: a spreadsheet gives that ending to what it saves with tabs."""
    cells = file.first_line.split("\t")
    return len(cells) > 1 and any(is_usual(cell.strip('"')) for cell in cells)


def _separator_score(file: File, separator: str) -> tuple[int, float, bool]:
    """How well a separator suits the first lines: known names in a header, then lines of even width.

    `csv.Sniffer` is not used, because it takes the commas in prose, or even a letter, for the separator.
    """
    head: list[list[str]] = []
    with suppress(SearchfitError):
        grid = without_comments(_delimited_grid(file, separator, 1000), Tally(), at_the_top=True)
        head.extend(islice((cells for _, cells in grid if any(cells)), HEAD_LINES))
    start = usual_header(head)
    known = 0 if start is None else sum(map(is_usual, head[start]))
    widths = Counter(len(cells) for cells in head[start:] if len(cells) > 1)
    evenness = max(widths.values(), default=0) / max(len(head[start:]), 1)
    if start is not None and len(head[start]) == 1:  # One column, so no separator should split it.
        return known, -evenness, separator == ","
    return known, evenness if evenness > 0.5 else 0, not widths


def _delimited_grid(file: File, separator: str, most_lines: int | None = None) -> Iterator[Line]:
    quote = None if separator == "\t" and not _is_well_quoted(file, most_lines) else '"'
    reader = csv.reader(
        file.lines(), delimiter=separator, quotechar=quote, strict=True, skipinitialspace=True
    )
    start, where = 1, f"{file.name} line 1"
    try:
        for cells in reader:
            is_checked = most_lines is None and reader.line_num > start
            if is_checked and _holds_rows(cells, separator) and _ROW_START.search("".join(cells)):
                logger.warning("%s: a quoted cell holds what look like more rows. Is a quote stray?", where)
            yield where, [cell.strip() for cell in cells]
            start = reader.line_num + 1
            where = f"{file.name} line {start}"
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.too_long(where) from error
        raise SearchfitError(
            f"{where}: a double quote is not closed, or is followed by more text ({error}). "
            'Put quotes around the whole cell, and write each one inside it as "".'
        ) from error


def _is_well_quoted(file: File, most_lines: int | None) -> bool:
    """Spreadsheets quote tab-separated cells. Most data sets do not, and there a quote is plain text."""
    try:
        rows = csv.reader(
            islice(file.lines(), most_lines), delimiter="\t", strict=True, skipinitialspace=True
        )
        doubtful = [(rows.line_num, cells) for cells in rows if _holds_rows(cells, "\t")]
    except csv.Error:
        return False
    if not doubtful or _ALL_QUOTED.fullmatch(file.first_line):
        return True
    # Only the ids at the starts of its lines can tell a quoted cell from rows between two stray quotes.
    ids = [
        [bool(_ID_FIRST.match(line)) for line in "\t".join(cells).split("\n") if line]
        for _, cells in doubtful
    ]
    if all(map(all, ids)):
        return False
    if most_lines or all(first and not any(others) for first, *others in ids):
        return True
    raise SearchfitError(
        f"{file.name} line {doubtful[0][0]} ends a cell with tabs and line breaks in double quotes, or else "
        "several rows that have stray quotes. Save the file as CSV or JSON Lines, where that is clear."
    )


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a quoted cell runs over lines that would each be a whole row, as between two stray quotes."""
    if not any("\n" in cell and separator in cell for cell in cells):
        return False
    counts = {line.count(separator) for line in separator.join(cells).split("\n") if line}
    return len(counts) == 1


def read_excel(file: File, reading: Reading) -> Iterator[Record]:
    openpyxl, data = import_extra("openpyxl", "files"), file.read()
    limits.open_zip(file.name, io.BytesIO(data)).close()

    def sheets(saved_values: bool) -> dict[str, Any]:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=saved_values)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs record too small a size, which would hide rows.
        return {sheet.title: sheet for sheet in book.worksheets}

    with limits.unpacking(file.name), warnings.catch_warnings(action="ignore"):  # About styles, not values.
        found = sheets(saved_values=True)
        if (title := _choose_sheet(file.name, found, reading)) is None:
            return iter(())
        place = f"{file.name} sheet {title!r}"
        grid, blanks = _sheet_grid(place, found[title], reading)
        # Only a spreadsheet works formulas out, so those that a script wrote have no value yet.
        for row in sheets(saved_values=False)[title].iter_rows() if blanks else ():
            for cell in row:
                if cell.data_type == "f" and cell.coordinate in blanks:
                    reason = "a formula with no value; open and save the workbook"
                    reading.skipped.add(reason, f"{place} cell {cell.coordinate}")
    return grid_records(grid, reading)


def _choose_sheet(name: str, sheets: dict[str, Any], reading: Reading) -> str | None:
    """The first sheet with a header that we know, and one that shows before one that is hidden."""
    if reading.sheet is not None:
        return named_column(sheets, reading.sheet, "--sheet")
    ranks = {}
    for title, sheet in sheets.items():
        rows = ([_cell_text(cell) for cell in row] for row in sheet.iter_rows())
        if head := list(islice(filter(any, rows), HEAD_LINES)):
            lacks_queries = reading.wanted == "queries" and not has_query_header(head)
            ranks[title] = lacks_queries, usual_header(head) is None, sheet.sheet_state != "visible"
    ranked = sorted(ranks, key=ranks.__getitem__)
    for title in ranked[1:]:
        reading.skipped.add("another sheet; --sheet chooses", f"{name} sheet {title!r}")
    return ranked[0] if ranked else None


def _sheet_grid(place: str, sheet: Any, reading: Reading) -> tuple[list[Line], set[str]]:
    """The sheet's rows, and the cells that it lists with no value, which may be formulas."""
    rows, blanks = [], set()
    for row in sheet.iter_rows():
        rows.append([_cell_text(cell) for cell in row])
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


def _cell_text(cell: Any) -> str:
    """A cell's text as the user sees it: 7 in the format 000 is the id 007, and 2.1 may be 2.10."""
    text = "" if cell.data_type == "e" else "".join(texts(cell.value))
    if isinstance(cell.value, int | float) and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))
    if isinstance(cell.value, int | float) and re.fullmatch(r"0\.0+", cell.number_format or ""):
        padded = f"{cell.value:.{len(cell.number_format) - 2}f}"
        return padded if padded.endswith("0") and cell.value % 1 and float(padded) == cell.value else text
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text).replace("\r\n", "\n")


def grid_records(grid: Iterable[Line], reading: Reading) -> Iterator[Record]:
    is_log = reading.wanted in ("queries", "judgments")
    lines = _without_empty(without_comments(grid, reading.skipped, at_the_top=is_log), reading.skipped)
    tables = query_tables(lines, reading) if reading.wanted == "queries" else [(lines, reading.headerless)]
    for table, headerless in tables:
        yield from _table_records(iter(table), replace(reading, headerless=headerless))


def _table_records(lines: Iterator[Line], reading: Reading) -> Iterator[Record]:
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
