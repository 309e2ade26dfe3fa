"""From records to rows. OpenSearch's hits and bulk lines give the documents that they hold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import Record
from searchfit_core.readers.names import column_names
from searchfit_core.readers.rows import Row, make_row

_BULK_ACTIONS = {"index", "create", "update", "delete"}
_BULK_OPTIONS = {"routing", "pipeline", "version", "version_type", "if_seq_no", "if_primary_term"}


def record_rows(records: Iterable[Record], headerless: tuple[str, ...] = ()) -> Iterator[Row]:
    records = iter(records)
    for where, value in records:
        if isinstance(value, list | tuple | np.ndarray):
            yield make_row(where, dict(zip(column_names(len(value), headerless), value, strict=True)))
        elif not isinstance(value, Mapping):
            yield make_row(where, {"text": _text(where, value)})
        elif (hits := search_hits(value)) is not None:
            yield from (_hit(f"{where} hit {number}", hit) for number, hit in enumerate(hits, 1))
        elif isinstance(value.get("_source"), Mapping):
            yield _hit(where, value)
        elif _is_bulk_action(value):
            yield _bulk_document(where, value, next(records, None))
        else:
            yield make_row(where, value)


def search_hits(value: Mapping[Any, Any]) -> list[Any] | None:
    """The hits of a search response, or None if this is something else."""
    outer = value.get("hits")
    return outer["hits"] if isinstance(outer, Mapping) and isinstance(outer.get("hits"), list) else None


def keyed_records(name: str, documents: Mapping[Any, Any]) -> Iterator[Record]:
    """The records of `{id: text}` or `{id: {field: value}}`."""
    for key, value in documents.items():
        where = f"{name} key {key!r}"
        yield where, {**(value if isinstance(value, Mapping) else {"text": _text(where, value)}), "_id": key}


def _text(where: str, value: Any) -> Any:
    if np.isscalar(value) or value is None or type(value).__module__.startswith("pandas._libs"):
        return value
    raise SearchfitError(f"{where} is a {type(value).__name__}. Give each document as a string or a dict.")


def _hit(where: str, hit: Any) -> Row:
    source = hit.get("_source") if isinstance(hit, Mapping) else None
    if not isinstance(source, Mapping):
        raise SearchfitError(f"{where} has no _source. Export the hits again with their _source.")
    return make_row(where, {"_id": hit["_id"], **source} if "_id" in hit else source)


def _is_bulk_action(value: Mapping[Any, Any]) -> bool:
    if len(value) != 1:
        return False
    [(action, details)] = value.items()
    return (
        action in _BULK_ACTIONS
        and isinstance(details, Mapping)
        and all(str(key).startswith("_") or key in _BULK_OPTIONS for key in details)
    )


def _bulk_document(where: str, line: Mapping[Any, Any], following: Record | None) -> Row:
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
