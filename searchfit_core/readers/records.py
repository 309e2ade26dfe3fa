"""From records to rows. Hits, bulk lines and nested layouts give the records that they hold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from searchfit_core.errors import SearchfitError
from searchfit_core.readers.datasets import LAYOUTS, Flat
from searchfit_core.readers.file import Reading, Record, numbered
from searchfit_core.readers.names import column_names, is_usual
from searchfit_core.readers.rows import Row, make_row

_BULK_ACTIONS = {"index", "create", "update", "delete"}
_BULK_OPTIONS = {"routing", "pipeline", "version", "version_type", "if_seq_no", "if_primary_term"}


def record_rows(records: Iterable[Record], reading: Reading) -> Iterator[Row]:
    for where, record in _objects(records, reading.headerless):
        if (flat := _flattened(record, reading)) is None:
            yield make_row(where, record)
        else:
            yield from record_rows(numbered(f"{where} part", flat), reading)


def is_known_shape(value: Mapping[Any, Any], reading: Reading) -> bool:
    """Whether an object is a search response, a hit or a layout, and so needs no unwrapping."""
    return search_hits(value) is not None or "_source" in value or _flattened(value, reading) is not None


def _flattened(record: Mapping[Any, Any], reading: Reading) -> Flat | None:
    if LAYOUTS.keys().isdisjoint(record):
        return None
    found = (read(_with_lists(record), reading) for key, read in LAYOUTS.items() if key in record)
    return next((flat for flat in found if flat is not None), None)


def _with_lists(record: Mapping[Any, Any]) -> dict[Any, Any]:
    """A DataFrame holds arrays where a file holds lists."""
    return {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in record.items()}


def _objects(records: Iterable[Record], headerless: tuple[str, ...]) -> Iterator[Record]:
    records = iter(records)
    header: list[str] = []
    for number, (where, value) in enumerate(records):
        if isinstance(value, list | tuple | np.ndarray):
            if not number and _is_header(value):
                header = list(value)
                continue
            names = [*header, *column_names(len(value), () if header else headerless)[len(header) :]]
            yield where, dict(zip(names, value, strict=False))
        elif not isinstance(value, Mapping):
            yield where, {"text": _text(where, value)}
        elif (hits := search_hits(value)) is not None:
            yield from (_hit(*hit) for hit in numbered(f"{where} hit", hits))
        elif isinstance(value.get("_source"), Mapping):
            yield _hit(where, value)
        elif _is_bulk_action(value):
            yield _bulk_document(where, value, next(records, None))
        else:
            yield where, value


def _is_header(cells: Any) -> bool:
    """Whether the first of some lists names the others' cells, as from `csv.reader` or a sheet's API."""
    names = {cell for cell in cells if isinstance(cell, str)}
    return len(names) == len(cells) and sum(map(is_usual, names)) > 1


def search_hits(value: Mapping[Any, Any]) -> list[Any] | None:
    """The hits of a search response, or None if this is something else."""
    outer = value.get("hits")
    return outer["hits"] if isinstance(outer, Mapping) and isinstance(outer.get("hits"), list) else None


def keyed_records(name: str, documents: Mapping[Any, Any]) -> Iterator[Record]:
    """The records of `{id: text}` or `{id: {field: value}}`."""
    for key, value in documents.items():
        where = f"{name} key {key!r}"
        yield where, {**(value if isinstance(value, Mapping) else {"text": _text(where, value)}), "_id": key}


def keyed_grades(label: str, queries: Mapping[Any, Any]) -> list[Record]:
    """The records of `{query: {document: grade}}`, or none if this is something else."""
    if not all(
        isinstance(grades, Mapping) and all(map(np.isscalar, grades.values())) for grades in queries.values()
    ):
        return []
    triples = [(key, *graded) for key, grades in queries.items() for graded in grades.items()]
    return [] if any(is_usual(str(name)) for _, name, _ in triples[:10]) else list(numbered(label, triples))


def _text(where: str, value: Any) -> Any:
    if np.isscalar(value) or value is None or type(value).__module__.startswith("pandas._libs"):
        return value
    raise SearchfitError(f"{where} is a {type(value).__name__}. Give each document as a string or a dict.")


def _hit(where: str, hit: Any) -> Record:
    source = hit.get("_source") if isinstance(hit, Mapping) else None
    if not isinstance(source, Mapping):
        raise SearchfitError(f"{where} has no _source. Export the hits again with their _source.")
    return where, {"_id": hit["_id"], **source} if "_id" in hit else source


def _is_bulk_action(value: Mapping[Any, Any]) -> bool:
    if len(value) != 1:
        return False
    [(action, details)] = value.items()
    return (
        action in _BULK_ACTIONS
        and isinstance(details, Mapping)
        and all(str(key).startswith("_") or key in _BULK_OPTIONS for key in details)
    )


def _bulk_document(where: str, line: Mapping[Any, Any], following: Record | None) -> Record:
    [(action, details)] = line.items()
    if action in ("update", "delete"):
        raise SearchfitError(
            f"{where}: a bulk '{action}' holds no whole document. Keep only index and create."
        )
    if following is None or not isinstance(following[1], Mapping) or _is_bulk_action(following[1]):
        raise SearchfitError(
            f"{where}: no document follows this bulk '{action}'. Add it, or remove the line."
        )
    return _hit(following[0], {**details, "_source": following[1]})
