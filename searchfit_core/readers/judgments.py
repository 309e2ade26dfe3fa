"""Relevance judgments: BEIR's files, TREC's, or one table of query and document."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.delimited import delimited_rows
from searchfit_core.readers.inputs import Source, read_rows, source_name
from searchfit_core.readers.queries import plain_text, queries_by_id, read_queries
from searchfit_core.readers.rows import Reading, Row, texts
from searchfit_core.readers.tally import Tally
from searchfit_core.readers.text import lines

__all__ = ["Judgments", "read_judgments", "read_queries"]

_COLUMNS = ("query_id", "doc_id", "relevance")
_DOCUMENT = (*names.DOC_ID, "document", "doc", "doc_ids", "relevant_docs")
_WORDS = {"true": 1.0, "yes": 1.0, "relevant": 1.0, "false": 0.0, "no": 0.0, "irrelevant": 0.0}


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
        queries = table if _in_beir_folder(table, "queries.jsonl") else None
    skipped = Tally()
    known = (
        {}
        if queries is None
        else queries_by_id(_in_beir_folder(queries, "queries.jsonl") or queries, skipped)
    )
    rows = _rows(_in_beir_folder(table, "qrels/test.tsv", "qrels/dev.tsv", "test.tsv") or table, skipped)
    judgments = _join(rows, known, skipped)
    skipped.log()
    if not judgments.qrels:
        reasons = "".join(f" Skipped {item.count}: {item.reason}." for item in skipped.counted())
        raise SearchfitError(
            f"{source_name(table)} gives no query a relevant document.{reasons} "
            "Check that --queries and --qrels use the same query ids, and that some grades are 1 or more."
        )
    return judgments


def grade_of(row: Row) -> float | None:
    """A row's grade as a number: 1 if it has no such column, and None if its value is no grade."""
    if names.find_column(row.values, *names.GRADE) is None:
        return 1.0
    text = row.text(*names.GRADE).casefold()
    try:
        return _WORDS[text] if text in _WORDS else float(text.replace(",", "."))
    except ValueError:
        return None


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
            if queries.setdefault(key, text) != text:
                raise SearchfitError(f"{row.where}: the id {key!r} is already another query's. Change one.")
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
    grade = grade_of(row)
    if grade is None or not grade.is_integer() or grade > 1000:
        raise SearchfitError(
            f"{row.where}: the grade {row.text(*names.GRADE)!r} is not a whole number up to 1000. "
            "Use 0 for not relevant, and 1 or more for relevant."
        )
    return int(grade)


def _in_beir_folder(source: Source, *members: str) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    return next((path for member in members if os.path.isfile(path := Path(source, member))), None)  # noqa: PTH113


def _rows(source: Source, skipped: Tally) -> Iterator[Row]:
    if isinstance(source, Mapping) and all(isinstance(grades, Mapping) for grades in source.values()):
        source = [
            (key, document, grade) for key, grades in source.items() for document, grade in grades.items()
        ]
    if (plain := plain_text(source)) is None:
        return map(_without_iteration, read_rows(source, headerless=_COLUMNS, skipped=skipped))
    name, text = plain
    if not any(separator in text.lstrip()[:1000].partition("\n")[0] for separator in ",;") and all(
        len(line.split()) in (0, 3, 4) for line in lines(text[:1000].rpartition("\n")[0] or text)
    ):
        text = "\n".join("\t".join(line.split()) for line in lines(text))
    return map(_without_iteration, delimited_rows(name, text, Reading(headerless=_COLUMNS, skipped=skipped)))


def _without_iteration(row: Row) -> Row:
    """TREC's four unnamed columns are the query, an unused iteration, the document and the grade."""
    if list(row.values) != [f"column {number}" for number in (1, 2, 3, 4)]:
        return row
    query, _, document, grade = row.values.values()
    return Row(row.where, dict(zip(_COLUMNS, (query, document, grade), strict=True)))
