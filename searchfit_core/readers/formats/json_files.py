"""JSON Lines, a JSON array, or any run of JSON values."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record, numbered
from searchfit_core.readers.names import is_usual
from searchfit_core.readers.records import keyed_records, search_hits

# Joining files leaves their byte-order marks between values.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def read(file: File, reading: Reading) -> Iterator[Record]:
    values = json_values(file.name, file.text)
    first = list(islice(values, 2))
    return _contents(file.name, first[0]) if len(first) == 1 else chain(first, values)


def json_values(name: str, text: str) -> Iterator[Record]:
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
            raise SearchfitError(f"{where}: not valid JSON ({error}). Fix or remove that record.") from error
        yield where, value


def _contents(name: str, only: Record) -> Iterator[Record]:
    """The records in a file's only value: an array, `{"data": [...]}`, `{id: {...}}`, or the value itself."""
    value = only[1]
    if isinstance(value, dict) and search_hits(value) is None and not any(map(is_usual, _scalar_keys(value))):
        arrays = [item for item in value.values() if isinstance(item, list)]
        if len(arrays) == 1:
            value = arrays[0]
        elif len(value) > 1 and all(isinstance(item, dict) for item in value.values()):
            return keyed_records(name, value)
    return numbered(f"{name} item", value) if isinstance(value, list) else iter([only])


def _scalar_keys(value: dict[str, Any]) -> list[str]:
    return [key for key, item in value.items() if not isinstance(item, list | dict)]
