"""CSV and TSV, with whichever separator they turn out to have."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.grid import HEAD_LINES, Line, grid_records, usual_header
from searchfit_core.readers.names import is_usual

SEPARATORS = "\t;,|"
_ALL_QUOTED = re.compile(r'("[^"]*"\t)+"[^"]*"')
_ROW_START = re.compile(r"\n[\w-]*\d[\t;,|]")


def read(file: File, reading: Reading) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_CHARACTERS))
    return grid_records(_grid(file, max(SEPARATORS, key=lambda separator: _fit(file, separator))), reading)


def has_tabbed_header(file: File) -> bool:
    """Whether a .txt file is a table: a spreadsheet gives that ending to what it saves with tabs."""
    cells = file.first_line.split("\t")
    return len(cells) > 1 and any(is_usual(cell.strip('"')) for cell in cells)


def _fit(file: File, separator: str) -> tuple[int, float, bool]:
    """How well a separator suits the first lines: known names in a header, then lines of even width.

    `csv.Sniffer` is not used, because it takes the commas in prose, or even a letter, for the separator.
    """
    head: list[list[str]] = []
    with suppress(SearchfitError):
        head.extend(islice((cells for _, cells in _grid(file, separator, 1000) if any(cells)), HEAD_LINES))
    start = usual_header(head)
    known = 0 if start is None else sum(map(is_usual, head[start]))
    widths = Counter(len(cells) for cells in head[start:] if len(cells) > 1)
    evenness = max(widths.values(), default=0) / max(len(head[start:]), 1)
    if start is not None and len(head[start]) == 1:  # One column, so no separator should split it.
        return known, -evenness, separator == ","
    return known, evenness if evenness > 0.5 else 0, not widths


def _grid(file: File, separator: str, most_lines: int | None = None) -> Iterator[Line]:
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
        may_be_stray = not _ALL_QUOTED.fullmatch(file.first_line)
        return not any(may_be_stray and _holds_rows(cells, "\t") for cells in rows)
    except csv.Error:
        return False


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a quoted cell runs over lines that would each be a whole row, as between two stray quotes."""
    if not any("\n" in cell and separator in cell for cell in cells):
        return False
    counts = {line.count(separator) for line in separator.join(cells).split("\n") if line}
    return len(counts) == 1
