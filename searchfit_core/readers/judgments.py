"""Relevance judgments: BEIR's files, TREC's, a click log, or one table of query and document."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.file import HEAD_LINES, File, Reading, Record, numbered
from searchfit_core.readers.grades import Click, Grades, clicks_over_expected, find_grades
from searchfit_core.readers.inputs import Source, inside, read_rows, source_name
from searchfit_core.readers.json_files import read_json_file
from searchfit_core.readers.queries import add_query, queries_by_id
from searchfit_core.readers.rows import Row, Tally, columns_of
from searchfit_core.readers.spreadsheets import (
    grid_records,
    read_delimited,
)

_COLUMNS = ("query_id", "doc_id", "relevance")
_DOCUMENT = (*names.JUDGED_ID, "document", "doc")
_QUERY, _QUERY_ID = (*names.QUERY, "text"), (*names.QUERY_ID, "topic")
_BEIR_JUDGMENTS = ("qrels/test.tsv", "qrels/dev.tsv", "test.tsv")


@dataclass(frozen=True)
class Judgments:
    """Query texts by id, and for each the grades of its relevant documents, all of them above 0."""

    queries: dict[str, str]
    qrels: dict[str, dict[str, float]]
    irrelevant: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """For a query, the documents that were rated as not relevant. To go unclicked is no rating."""
    unanswered: dict[str, str] = field(default_factory=dict, compare=False)
    """The texts of the queries that have only such documents, and so are not among `queries`."""


def read_judgments(queries: Source | None, qrels: Source | None) -> Judgments:
    """Join queries to their judgments. With one of them None, the other is a BEIR folder or holds both."""
    table = queries if qrels is None else qrels
    if table is None:
        raise SearchfitError("There are no judgments to read. Pass --queries and --qrels.")
    if qrels is None or queries is None:
        queries = inside(table, "queries.jsonl")
    name, skipped = source_name(table), Tally()
    known = {} if queries is None else queries_by_id(queries, skipped, *names.QUERY_ID, "_id", "id")
    rows = list(_rows(table, skipped))
    _check_columns(name, columns_of(rows), bool(known))
    grades = find_grades(name, rows, (*_QUERY, *_QUERY_ID, *_DOCUMENT, *names.PASSAGE))
    texts: dict[str, str] = {}
    graded = list(_graded(rows, grades, known, texts, skipped))
    corrected = clicks_over_expected(graded) if grades.are_clicks else None
    relevant: dict[str, dict[str, float]] = {}
    for key, document, grade, _ in graded:
        if grade > 0:
            grade = corrected[key, document] if corrected else grade
            own = relevant.setdefault(key, {})
            own[document] = max(int(grade) if grade.is_integer() else grade, own.get(document, 0))
    if not relevant:
        raise SearchfitError(
            f"{name} gives no query a relevant document.{skipped} "
            "Check that --queries and --qrels use the same query ids, and that some grades are above 0."
        )
    skipped.log()
    irrelevant: dict[str, list[str]] = {}
    for key, document in dict.fromkeys(() if grades.are_clicks else (one[:2] for one in graded)):
        if document not in relevant.get(key, ()):
            irrelevant.setdefault(key, []).append(document)
    unanswered = {key: texts[key] for key in irrelevant if key not in relevant}
    return Judgments({key: texts[key] for key in relevant}, relevant, irrelevant, unanswered)


def holds_judgments(source: Source) -> bool:
    """Whether a source of queries also names their documents, as a BEIR folder or a click log does."""
    if inside(source, *_BEIR_JUDGMENTS):
        return True
    try:
        columns = columns_of(_rows(source, Tally()))
    except (
        SearchfitError
    ):  # Lines of text need not make a table. Reading them as queries finds any real fault.
        return False
    return bool(names.find_column(columns, *_DOCUMENT) and names.find_column(columns, *_QUERY))


def _graded(
    rows: Iterable[Row], grades: Grades, known: dict[str, str], texts: dict[str, str], skipped: Tally
) -> Iterator[Click]:
    """Each rated pair. The text of its query is put in `texts`."""
    ids = {" ".join(text.split()): key for key, text in known.items()}
    unpadded = {key.lstrip("0"): text for key, text in known.items() if key.isdecimal()}  # Topic 001 is 1.
    for row in rows:
        given, key = " ".join(row.text(*_QUERY).split()), row.id(*_QUERY_ID)
        key = key or ids.get(given, given)  # A "query" column may hold ids or texts.
        text = known.get(key) or (key.isdecimal() and unpadded.get(key.lstrip("0"))) or given
        if not key or not (documents := row.ids(*_DOCUMENT)):
            skipped.add("no query or no document", row.where)
        elif not text:
            skipped.add("its query id is not among the queries", row.where)
        elif names.is_placeholder(text):
            skipped.add("a placeholder such as (not set)", row.where)
        elif (grade := grades.of(row)) is None:
            skipped.add("not rated", row.where)
        else:
            add_query(texts, key, text, row.where)
            yield from ((key, document, grade, row) for document in documents)


def _check_columns(name: str, columns: list[str], has_queries: bool) -> None:
    query = (*_QUERY, *(_QUERY_ID if has_queries else ()))
    if columns and not (names.find_column(columns, *_DOCUMENT) and names.find_column(columns, *query)):
        raise SearchfitError(
            f"{name} has the columns {names.listed(columns)}. Give one table with 'query' and "
            "'doc_id', or else both --queries and a --qrels table with 'query_id' and 'doc_id'."
        )


def _rows(source: Source, skipped: Tally) -> Iterator[Row]:
    source = inside(source, *_BEIR_JUDGMENTS) or source
    for row in read_rows(
        source, Reading(wanted="judgments", headerless=_COLUMNS, plain=_plain, skipped=skipped)
    ):
        if list(row.values) == names.column_names(4, ()):  # TREC's second column is an unused iteration.
            query, _, document, grade = row.values.values()
            row = Row(row.where, dict(zip(_COLUMNS, (query, document, grade), strict=True)))
        yield row


def _plain(file: File, reading: Reading) -> Iterable[Record]:
    if file.first_line.startswith(("{", "[")):
        return read_json_file(file, reading)
    return (_read_trec_judgments if _has_trec_judgments(file) else read_delimited)(file, reading)


def _has_trec_judgments(file: File) -> bool:
    """Whether the file has three or four cells a line, separated by any white space."""
    widths = {len(line.split()) for line in islice(file.lines(), HEAD_LINES)}
    return widths <= {0, 3, 4} and not set(file.first_line) & set(",;|")


def _read_trec_judgments(file: File, reading: Reading) -> Iterable[Record]:
    return grid_records(numbered(f"{file.name} line", map(str.split, file.lines())), reading)
