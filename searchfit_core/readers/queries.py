"""Users' own queries: a table, plain lines, or TREC topics."""

import re
from collections.abc import Iterator

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.delimited import delimited_rows
from searchfit_core.readers.files import TABLE_SUFFIXES
from searchfit_core.readers.inputs import Source, read_rows, single_file, source_name
from searchfit_core.readers.json_files import json_rows
from searchfit_core.readers.rows import Reading, Row, make_row
from searchfit_core.readers.tally import Tally
from searchfit_core.readers.text import decode, lines

_TEXT = (*names.QUERY, "text", "title")
_TOPIC = re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+)[^<]*(?:</num>\s*)?<title>\s*(?:Topic:)?([^<]*)")


def read_queries(source: Source) -> list[str]:
    """The distinct queries of a source, in order."""
    skipped = Tally()
    queries = list(dict.fromkeys(text for _, text in _queries(source, skipped)))
    skipped.log()
    if not queries:
        raise SearchfitError(f"{source_name(source)} holds no queries. Give one a line, or a 'query' column.")
    return queries


def queries_by_id(source: Source, skipped: Tally) -> dict[str, str]:
    """Queries under their ids. One with no id goes under its own text."""
    queries: dict[str, str] = {}
    for row, text in _queries(source, skipped):
        key = row.id(*names.QUERY_ID, "_id", "id") or text
        if queries.setdefault(key, text) != text:
            raise SearchfitError(
                f"{row.where}: the id {key!r} is already another query's. Give each its own."
            )
    return queries


def plain_text(source: Source) -> tuple[str, str] | None:
    """The name and text of a file whose ending names no table format, as TREC's files do not."""
    file = single_file(source)
    if file is None or file.suffix in TABLE_SUFFIXES:
        return None
    return file.name, decode(file.name, file.read())


def _queries(source: Source, skipped: Tally) -> Iterator[tuple[Row, str]]:
    columns: dict[str, None] = {}
    for row in _rows(source, Reading(headerless=("id", "query"), skipped=skipped)):
        columns.update(dict.fromkeys(row.values))
        only = [name for name in row.values if len(row.values) == 1 and not names.is_usual(name)]
        if text := row.text(*_TEXT, *only):
            yield row, text
        else:
            skipped.add("no query", row.where)
    if len(columns) > 1 and names.find_column(columns, *_TEXT) is None:
        raise SearchfitError(
            f"{source_name(source)} has no 'query' or 'text' column. Rename one of: {names.listed(columns)}."
        )


def _rows(source: Source, reading: Reading) -> Iterator[Row]:
    if (plain := plain_text(source)) is None:
        return read_rows(source, headerless=reading.headerless, skipped=reading.skipped)
    name, text = plain
    start = text.lstrip()[:1000].partition("\n")[0]
    if start.startswith("<top>"):
        topics = _TOPIC.findall(text)
        return (
            make_row(f"{name} topic {key}", {"id": key, "query": " ".join(title.split())})
            for key, title in topics
        )
    if start.startswith('{"'):
        return json_rows(name, text, reading)
    if "\t" in start.strip():
        return delimited_rows(name, text, reading)
    numbered = enumerate(lines(text), 1)
    return (make_row(f"{name} line {number}", {"query": line}) for number, line in numbered if line.strip())
