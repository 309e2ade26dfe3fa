"""Users' own queries: a table, plain lines, or TREC topics."""

import re
from collections.abc import Iterable

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.file import File, Reading, Record, numbered
from searchfit_core.readers.formats import delimited, json_files
from searchfit_core.readers.inputs import Source, inside, read_rows, source_name
from searchfit_core.readers.tally import Tally

_TEXT = (*names.QUERY, "text", "title")
_TOPIC = re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+)[^<]*(?:</num>\s*)?<title>\s*(?:Topic:)?([^<]*)")


def read_queries(source: Source) -> list[str]:
    """The distinct queries of a source, in order."""
    skipped = Tally()
    queries = list(dict.fromkeys(queries_by_id(source, skipped).values()))
    skipped.log()
    if not queries:
        raise SearchfitError(f"{source_name(source)} holds no queries. Give one a line, or a 'query' column.")
    return queries


def queries_by_id(source: Source, skipped: Tally, *ids: str) -> dict[str, str]:
    """Queries under the first of the columns `ids` that they have. One with none goes under its own text."""
    queries: dict[str, str] = {}
    columns: dict[str, None] = {}
    source = inside(source, "queries.jsonl") or source
    for row in read_rows(source, Reading(headerless=("id", "query"), plain=_plain, skipped=skipped)):
        columns.update(dict.fromkeys(row.values))
        only = [name for name in row.values if len(row.values) == 1 and not names.is_usual(name)]
        if text := row.text(*_TEXT, *only):
            add_query(queries, (ids and row.id(*ids)) or text, text, row.where)
        else:
            skipped.add("no query", row.where)
    if len(columns) > 1 and names.find_column(columns, *_TEXT) is None:
        raise SearchfitError(
            f"{source_name(source)} has no 'query' or 'text' column. Rename one of: {names.listed(columns)}."
        )
    return queries


def add_query(queries: dict[str, str], key: str, text: str, where: str) -> None:
    if queries.setdefault(key, text) != text:
        raise SearchfitError(f"{where}: the id {key!r} is already another query's. Give each its own.")


def _plain(file: File, reading: Reading) -> Iterable[Record]:
    if file.first_line.startswith("<top>"):
        topics = _TOPIC.findall(file.text)
        return numbered(f"{file.name} topic", ((key, " ".join(title.split())) for key, title in topics))
    if file.first_line.startswith('{"'):
        return json_files.read(file, reading)
    if "\t" in file.first_line:
        return delimited.read(file, reading)
    return (line for line in numbered(f"{file.name} line", file.lines()) if line[1].strip())
