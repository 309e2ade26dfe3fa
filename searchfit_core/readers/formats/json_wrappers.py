"""Finding the records in a file that is one JSON value."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from searchfit_core.readers import names
from searchfit_core.readers.file import Reading, Record, numbered
from searchfit_core.readers.records import is_known_shape, keyed_grades, keyed_records

_DEEPEST = 5


def unwrap(name: str, only: Record, reading: Reading) -> Iterable[Record]:
    """An array, an object keyed by id or by column, a wrapper around one of those, or a lone record."""
    value = only[1]
    if isinstance(value, list):
        return numbered(f"{name} item", value)
    if not isinstance(value, dict) or is_known_shape(value, reading):
        return [only]
    if (rows := _from_columns(value)) is not None:
        return numbered(f"{name} item", rows)
    if reading.wanted == "judgments" and (grades := keyed_grades(f"{name} item", value)):
        return grades
    if _is_keyed(value):
        return keyed_records(name, value)
    found = dict(_collections(value, ""))
    promise = {path: _promise(path, found[path], reading) for path in found}
    best = max(found, key=lambda path: (promise[path], len(found[path])), default=None)
    if best is None or _is_record(value, found[best]):
        return [only]
    alike = [
        path for path in found if (promise[path], _keys(found[path])) == (promise[best], _keys(found[best]))
    ]
    for path in sorted(found.keys() - alike):
        reading.skipped.add(f"another list beside {best!r}", f"{name} {path!r}")
    label = {path: f"{name} {path!r}" if len(found) > 1 else name for path in alike}
    return chain.from_iterable(unwrap(label[path], (label[path], found[path]), reading) for path in alike)


def _from_columns(value: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The forms in which pandas saves a table by its columns."""
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        if not all(isinstance(row, list) for row in value["data"]):
            return None
        return [dict(zip(map(str, value["columns"]), row, strict=False)) for row in value["data"]]
    columns = list(value.values())
    if len(columns) < 2 or not any(map(names.is_usual, value)):
        return None
    if all(isinstance(one, dict) and one.keys() == columns[0].keys() for one in columns):
        return [{name: column[key] for name, column in value.items()} for key in columns[0]]
    if all(isinstance(one, list) and one and len(one) == len(columns[0]) for one in columns):
        is_flat = not any(isinstance(one[0], dict) for one in columns)
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)] if is_flat else None
    return None


def _is_keyed(value: dict[str, Any]) -> bool:
    """Whether the keys are ids: of texts, or of records that have a field in common."""
    items = list(value.values())
    if all(isinstance(item, dict) for item in items) and not any(map(names.is_usual, value)):
        return len(items) > 1 and bool(set(items[0]).intersection(*filter(None, items)))
    are_ids = len(items) > 1 and all(any(map(str.isdigit, key)) for key in value)
    return are_ids and all(isinstance(item, str) for item in items)


def _collections(value: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        if item and (isinstance(item, list) or (isinstance(item, dict) and _is_keyed(item))):
            yield prefix + key, item
        elif isinstance(item, dict) and prefix.count(".") < _DEEPEST:
            yield from _collections(item, f"{prefix}{key}.")


def _keys(collection: Any) -> set[str]:
    first = next(iter(collection.values() if isinstance(collection, Mapping) else collection))
    return set(first) if isinstance(first, dict) else set()


def _promise(path: str, collection: Any, reading: Reading) -> tuple[bool, bool, bool]:
    """How likely a collection is the one wanted: by its name, by having text, and by holding records."""
    keys, holds_queries = _keys(collection), bool(re.search("quer|question", path, re.IGNORECASE))
    has_text = bool(names.find_column(keys, *names.BODY, *names.QUERY))
    return holds_queries != (reading.wanted == "documents"), has_text, bool(keys)


def _is_record(value: dict[str, Any], collection: Any) -> bool:
    """A product with its reviews is a record. A catalogue with a name and a description is a wrapper."""
    own = {key: item for key, item in value.items() if not isinstance(item, list | dict)}
    keys, ids, texts = _keys(collection), (*names.ID, *names.KEY), (*names.BODY, *names.QUERY)
    has_id, holds_text = names.find_column(own, *ids), names.find_column(keys, *texts)
    if names.find_column(own, *texts):
        return bool(has_id) or not (holds_text and names.find_column(keys, *ids, *names.QUERY))
    if not keys:  # A list of plain values is the record's tags, unless there is little else.
        return any(map(names.is_usual, own)) or len(str(own)) > len(str(collection))
    return bool(has_id and names.find_column(own, *names.TITLE) and not holds_text)
