"""JSON Lines, a JSON array, or any run of JSON values."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.json_wrappers import unwrap

# Joining files leaves their byte-order marks between values.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def read(file: File, reading: Reading) -> Iterable[Record]:
    values = json_values(file.name, file.text)
    first = list(islice(values, 2))
    return unwrap(file.name, first[0], reading) if len(first) == 1 else chain(first, values)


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
