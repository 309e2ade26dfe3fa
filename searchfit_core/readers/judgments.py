"""Relevance judgments: BEIR's files, TREC's, or one table of query and document."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.file import File, Reading, Record, numbered
from searchfit_core.readers.formats import delimited
from searchfit_core.readers.formats.grid import HEAD_LINES, grid_records
from searchfit_core.readers.grades import grade_of
from searchfit_core.readers.inputs import Source, inside, read_rows, source_name
from searchfit_core.readers.queries import add_query, queries_by_id
from searchfit_core.readers.rows import Row, texts
from searchfit_core.readers.tally import Tally

_COLUMNS = ("query_id", "doc_id", "relevance")
_DOCUMENT = (*names.DOC_ID, "document", "doc", "doc_ids", "relevant_docs")


@dataclass(frozen=True)
class Judgments:
    """Query texts by id, and for each the grades of its relevant documents, all of them 1 or more."""

    queries: dict[str, str]
    qrels: dict[str, dict[str, int]]


def read_judgments(queries: Source | None, qrels: Source | None) -> Judgments:
    """Join queries to their judgments. With one of them None, the other is a BEIR folder or holds both."""
    table = queries if qrels is None else qrels
    if table is None:
        raise SearchfitError("There are no judgments to read. Pass --queries and --qrels.")
    if qrels is None or queries is None:
        queries = inside(table, "queries.jsonl")
    skipped, ids = Tally(), (*names.QUERY_ID, "_id", "id")
    known = {} if queries is None else queries_by_id(queries, skipped, *ids)
    judgments = _join(_rows(table, skipped), known, skipped)
    if not judgments.qrels:
        raise SearchfitError(
            f"{source_name(table)} gives no query a relevant document.{skipped} "
            "Check that --queries and --qrels use the same query ids, and that some grades are 1 or more."
        )
    skipped.log()
    return judgments


def _join(rows: Iterable[Row], known: dict[str, str], skipped: Tally) -> Judgments:
    ids = {text: key for key, text in known.items()}
    queries: dict[str, str] = {}
    qrels: dict[str, dict[str, int]] = {}
    for row in rows:
        _check_columns(row, bool(known))
        given, key = row.text(*names.QUERY, "text"), row.id(*names.QUERY_ID, "topic")
        key = key or ids.get(given, given)  # A "query" column may hold ids or texts.
        text, value = known.get(key, given), row.get(*_DOCUMENT)
        documents = texts(value) if isinstance(value, list) else list(filter(None, [row.id(*_DOCUMENT)]))
        if not key or not documents:
            skipped.add("no query or no document", row.where)
        elif not text:
            skipped.add("its query id is not among the queries", row.where)
        elif (grade := _whole_grade(row)) > 0:
            add_query(queries, key, text, row.where)
            grades = qrels.setdefault(key, {})
            grades.update({document: max(grade, grades.get(document, 0)) for document in documents})
    return Judgments(queries, qrels)


def _check_columns(row: Row, has_queries: bool) -> None:
    query = (*names.QUERY, "text", *((*names.QUERY_ID, "topic") if has_queries else ()))
    if names.find_column(row.values, *_DOCUMENT) is None or names.find_column(row.values, *query) is None:
        raise SearchfitError(
            f"{row.where} has the columns {names.listed(row.values)}. Give one table with 'query' and "
            "'doc_id', or else both --queries and a --qrels table with 'query_id' and 'doc_id'."
        )


def _whole_grade(row: Row) -> int:
    if not (grade := grade_of(row)).is_integer() or grade > 1000:
        raise SearchfitError(f"{row.where}: the grade {grade:g} is not a whole number up to 1000. Round it.")
    return int(grade)


def _rows(source: Source, skipped: Tally) -> Iterable[Row]:
    if isinstance(source, Mapping) and all(isinstance(grades, Mapping) for grades in source.values()):
        source = [(key, *graded) for key, grades in source.items() for graded in grades.items()]
    source = inside(source, "qrels/test.tsv", "qrels/dev.tsv", "test.tsv") or source
    reading = Reading(headerless=_COLUMNS, plain=_plain, skipped=skipped)
    return map(_without_iteration, read_rows(source, reading))


def _plain(file: File, reading: Reading) -> Iterable[Record]:
    """TREC's judgments are separated by any white space."""
    is_spaced = all(len(line.split()) in (0, 3, 4) for line in islice(file.lines(), HEAD_LINES))
    if not is_spaced or set(file.first_line) & set(",;"):
        return delimited.read(file, reading)
    return grid_records(numbered(f"{file.name} line", map(str.split, file.lines())), reading)


def _without_iteration(row: Row) -> Row:
    """TREC's four unnamed columns are the query, an unused iteration, the document and the grade."""
    if list(row.values) != names.column_names(4, ()):
        return row
    query, _, document, grade = row.values.values()
    return Row(row.where, dict(zip(_COLUMNS, (query, document, grade), strict=True)))
