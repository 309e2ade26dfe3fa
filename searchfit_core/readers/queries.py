"""Users' own queries: a table, plain lines, or TREC topics."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.file import File, Reading, Record, numbered
from searchfit_core.readers.grades import count_in
from searchfit_core.readers.inputs import Source, inside, read_rows, source_name
from searchfit_core.readers.json_files import read_json_file
from searchfit_core.readers.reports import BANNER, names_queries
from searchfit_core.readers.rows import Row, Tally
from searchfit_core.readers.spreadsheets import (
    read_delimited,
)

_TOTAL = re.compile(r"(grand )?totals?:?|gesamt(summe)?|summe|totale|totaal|итого|всего|合計", re.IGNORECASE)

_IN_BRACKETS = re.compile(r"[(（][^()]+[)）]")  # A placeholder in another language.

_TOPIC = re.compile(r"<(?:top|topic)(?=[\s>])", re.IGNORECASE)
_NUMBER = re.compile(r"""<(?:num|number|qid|id)>\s*(?:Number:)?\s*([^\s<]+)""", re.IGNORECASE)
_NUMBER_ATTRIBUTE = re.compile(r"""[^>]*\b(?:number|num|id)\s*=\s*["']?([^\s"'>]+)""", re.IGNORECASE)
# The shortest statement of the need that a topic has.
_TOPIC_TEXTS = [
    re.compile(rf"<(?:\w+-)?{tag}\b[^>]*>\s*(?:<!\[CDATA\[|Topic:|Description:)?([^<]*)", re.IGNORECASE)
    for tag in ("query", "title", "question", "desc(?:ription)?")
]


def read_queries(source: Source) -> list[str]:
    """The distinct queries of a source, in order."""
    return list(read_query_counts(source))


def read_query_counts(source: Source) -> dict[str, int]:
    """How often each query was asked, in order of first appearance.

    A row counts as often as its column of counts says, and at least once.
    """
    skipped = Tally()
    counts: Counter[str] = Counter()
    for row, text in _query_rows(source, skipped):
        count = count_in(row.text(*names.ASKED))
        if row.get(*names.ASKED) == "" and _TOTAL.fullmatch(text):
            skipped.add("a total", row.where)
            continue
        counts[text] += round(count) if count > 1 else 1
    for text in [text for text in counts if _TOTAL.fullmatch(text)]:
        if counts[text] > 1 and 2 * counts[text] >= counts.total() > counts[text]:
            skipped.add("a total", repr(text))
            del counts[text]
    skipped.log()
    return dict(counts)


def queries_by_id(source: Source, skipped: Tally, *ids: str) -> dict[str, str]:
    """Queries under the first of the columns `ids` that they have. One with none goes under its own text."""
    queries: dict[str, str] = {}
    for row, text in _query_rows(source, skipped):
        add_query(queries, row.id(*ids) or text, text, row.where)
    return queries


def _query_rows(source: Source, skipped: Tally) -> Iterator[tuple[Row, str]]:
    has_queries = False
    columns: dict[str, None] = {}
    source = inside(source, "queries.jsonl") or source
    for row in read_rows(
        source, Reading(wanted="queries", headerless=("id", "query"), plain=_plain, skipped=skipped)
    ):
        columns.update(dict.fromkeys(row.values))
        only = [name for name in row.values if len(row.values) == 1 and not names.is_usual(name)]
        text = row.text(*names.QUERY_TEXT, *only)
        if not text or text.startswith('{"'):
            skipped.add("a search body, not what a user typed" if text else "no query", row.where)
        elif names.is_placeholder(text) or (_IN_BRACKETS.fullmatch(text) and row.text(*names.ASKED)):
            skipped.add("a placeholder such as (not set)", row.where)
        else:
            has_queries = True
            yield row, text
    if len(columns) > 1 and names.find_column(columns, *names.QUERY_TEXT) is None:
        raise SearchfitError(
            f"{source_name(source)} has no 'query' or 'text' column. Rename one of: {names.listed(columns)}."
        )
    if not has_queries:
        raise SearchfitError(
            f"{source_name(source)} holds no queries.{skipped} Give one a line, or a 'query' column."
        )


def add_query(queries: dict[str, str], key: str, text: str, where: str) -> None:
    if queries.setdefault(key, text) != text:
        raise SearchfitError(f"{where}: the id {key!r} is already another query's. Give each its own.")


def _plain(file: File, reading: Reading) -> Iterable[Record]:
    if has_trec_topics(file):
        return read_trec_topics(file, reading)
    if file.opening.lstrip()[:100].replace("\n", "").replace(" ", "").startswith(('{"', '["', "[{")):
        return read_json_file(file, reading)
    if file.path.suffix == ".xml":
        raise SearchfitError(f"{file.name} has no <topic> or <top>. Save its queries as text, one a line.")
    first, *others = (cell.strip('" ') for cell in re.split("[,;]", file.first_line))
    has_header = names.find_column(others, *names.ASKED) and names_queries(first)
    if "\t" in file.first_line or BANNER.match(first) or has_header:
        return read_delimited(file, reading)
    return (line for line in numbered(f"{file.name} line", file.lines()) if line[1].strip())


def has_trec_topics(file: File) -> bool:
    return file.first_line.startswith("<") and bool(_TOPIC.search(file.text))


def read_trec_topics(file: File, reading: Reading) -> Iterator[Record]:
    """Older topics are SGML with tags left open, so no XML parser can read them."""
    for where, topic in numbered(f"{file.name} topic", _TOPIC.split(file.text)[1:]):
        number = _NUMBER_ATTRIBUTE.match(topic) or _NUMBER.search(topic)
        found = (
            match[1].strip().removesuffix("]]>") for text in _TOPIC_TEXTS if (match := text.search(topic))
        )
        query = html.unescape(" ".join(next(filter(None, found), "").split()))
        yield where, {"id": number and number[1], "query": query}
