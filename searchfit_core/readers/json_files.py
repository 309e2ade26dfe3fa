"""JSON Lines, a JSON array, or any run of JSON values."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.names import is_usual
from searchfit_core.readers.records import Item, keyed_items, record_rows, search_hits
from searchfit_core.readers.rows import Reading, Row

# Joining files leaves their byte-order marks between values.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def json_rows(name: str, text: str, reading: Reading) -> Iterator[Row]:
    values = json_values(name, text)
    first = list(islice(values, 2))
    return record_rows(_contents(name, first[0]) if len(first) == 1 else chain(first, values), reading)


def json_values(name: str, text: str) -> Iterator[Item]:
    """Each top-level value, named by the line on which it starts."""
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start, where = found.start(), f"{name} line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise limits.too_deep(where) from None
        except ValueError as error:
            raise SearchfitError(f"{where}: not valid JSON ({error}). Mend or remove that record.") from error
        yield where, value


def _contents(name: str, only: Item) -> Iterator[Item]:
    """The records in a file's only value: an array, `{"data": [...]}`, `{id: {...}}`, or the value itself."""
    value = only[1]
    if isinstance(value, dict) and search_hits(value) is None and not any(map(is_usual, _scalar_keys(value))):
        arrays = [item for item in value.values() if isinstance(item, list)]
        if len(arrays) == 1:
            value = arrays[0]
        elif len(value) > 1 and all(isinstance(item, dict) for item in value.values()):
            return keyed_items(name, value)
    if isinstance(value, list):
        return ((f"{name} item {number}", item) for number, item in enumerate(value, 1))
    return iter([only])


def _scalar_keys(value: dict[str, Any]) -> list[str]:
    return [key for key, item in value.items() if not isinstance(item, list | dict)]
