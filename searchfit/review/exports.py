"""The page's grades as files that --qrels reads, and so do other tools."""

import csv
import io
import json
import re
from collections.abc import Callable

from searchfit.evaluation.examples import workbench_bodies
from searchfit.evaluation.metrics import Qrels
from searchfit.evaluation.query_sets import QuerySet
from searchfit_core.files import zip_bytes

COLUMNS = ("query", "doc_id", "relevance")
# What a spreadsheet would run. An id that OpenSearch made may begin with a hyphen, and can do no harm.
FORMULA = re.compile(r"\s*([=+@]|-(?![\w-]*$))")


def _rows(qrels: Qrels) -> list[tuple[str, str, float]]:
    return [(query, key, grade) for query, grades in qrels.items() for key, grade in grades.items()]


def _table(rows: list[tuple[str, str, float | str]], delimiter: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    for *cells, grade in rows:
        writer.writerow([*(f" {cell}" if FORMULA.match(str(cell)) else cell for cell in cells), grade])
    return text.getvalue().encode()


def _lines(records: list[dict[str, object]]) -> bytes:
    return "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in records).encode()


def _csv(qrels: Qrels) -> bytes:
    return "\ufeff".encode() + _table([COLUMNS, *_rows(qrels)], ",")  # Excel needs the mark to read UTF-8.


def _json_lines(qrels: Qrels) -> bytes:
    return _lines([dict(zip(COLUMNS, row, strict=True)) for row in _rows(qrels)])


def _beir(qrels: Qrels) -> bytes:
    ids = {query: f"q{number}" for number, query in enumerate(qrels, 1)}
    rows = [(ids[query], key, grade) for query, key, grade in _rows(qrels)]
    return zip_bytes(
        {
            "queries.jsonl": _lines([{"_id": key, "text": query} for query, key in ids.items()]),
            "qrels/test.tsv": _table([("query-id", "corpus-id", "score"), *rows], "\t"),
        }
    )


def _workbench(qrels: Qrels) -> bytes:
    bodies = workbench_bodies(QuerySet("", {query: query for query in qrels}, qrels), False)
    return zip_bytes({name: json.dumps(body, indent=2).encode() for name, body in bodies.items()})


EXPORTS: dict[str, tuple[str, Callable[[Qrels], bytes]]] = {
    "grades.csv": ("CSV", _csv),
    "grades.jsonl": ("JSON Lines", _json_lines),
    "grades-beir.zip": ("BEIR", _beir),
    "grades-workbench.zip": ("Workbench", _workbench),
}
"""By file name: the format's name, and what writes it."""
