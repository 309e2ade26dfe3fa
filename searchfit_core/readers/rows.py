"""A row of any source, its values as text, and a count of the rows that were skipped."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from searchfit_core.logs import summarised
from searchfit_core.readers import limits
from searchfit_core.readers.names import find_column

# Half of a surrogate pair is legal in JSON, but no tokenizer or UTF-8 file accepts it.
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
# A longer list is a stored embedding, which would take many times the memory of its text.
_LONGEST_NUMBER_LIST = 16

EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class Row:
    """One record. `where` names it in messages; `values` has nested fields under dotted names.

    Cells of CSV and Excel files are strings. Other sources keep their types, with None for what is missing.
    """

    where: str
    values: dict[str, Any]

    def get(self, *names: str) -> Any:
        """The value under the first of `names` that the row has, whatever its case or spaces, or None."""
        column = names[0] if names[0] in self.values else find_column(self.values, *names)
        return None if column is None else self.values[column]

    def text(self, *names: str) -> str:
        """The same value as text: trimmed, with a list's items joined by a space, and "" if missing."""
        value = self.get(*names)
        return value.strip() if type(value) is str else " ".join(texts(value))

    def id(self, *names: str) -> str:
        """The same value as an id, which is not trimmed, since it must match one elsewhere."""
        value = self.get(*names)
        return value if isinstance(value, str) and value.strip() else " ".join(texts(value))

    def ids(self, *names: str) -> list[str]:
        """The ids in a cell that may hold a list of them."""
        value = self.get(*names)
        return texts(value) if isinstance(value, list) else list(filter(None, [self.id(*names)]))


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.values))


def join_parts(parts: list[str]) -> str:
    """The parts with a space between them. A title that the next part opens with is not said twice."""
    repeated = len(parts) > 1 and f"{parts[1]} ".startswith(f"{parts[0]} ")
    return " ".join(parts[repeated:])


def texts(value: Any) -> list[str]:
    """The trimmed, non-blank texts in a value or a list. 3.0 is "3": one gap turns ids into floats."""
    if type(value) is str:
        return [text] if (text := value.strip()) else []
    if isinstance(value, list):
        return [text for item in value for text in texts(item)]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool):  # As the cluster writes it.
        value = str(value).lower()
    text = "" if value is None else str(value).strip()
    return [text] if text else []


def make_row(where: str, record: Mapping[Any, Any]) -> Row:
    """Flatten a record and hold it to the limits. As in OpenSearch, a list of objects gives lists."""
    if _is_plain(record):
        return Row(where, dict(record))
    values: dict[str, Any] = {}
    size = 0
    for name, value in _fields(record, "", 1, where):
        size += sum(len(item) for item in _as_list(value) if isinstance(item, str))
        if size > limits.MAX_RECORD_CHARACTERS:
            raise limits.too_long(where)
        if name in values:
            values[name] = _as_list(values[name])
            values[name].extend(_as_list(value))
        else:
            values[name] = value
    return Row(where, values)


def _is_plain(record: Mapping[Any, Any]) -> bool:
    """Whether a record is already a sound row, as most are."""
    size = 0
    for name, value in record.items():
        if type(name) is not str or not name.isascii():
            return False
        if type(value) is str:
            size += len(value)
            if not value.isascii() and _HALF_CHARACTER.search(value):
                return False
        elif value is not None and type(value) is not int:
            return False
    return size <= limits.MAX_RECORD_CHARACTERS


def _fields(value: Any, name: str, depth: int, where: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not isinstance(value, Mapping | list | tuple):
        yield name, _plain(value)
    elif depth > limits.MAX_NESTING:
        raise limits.too_deep(where)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _fields(item, _plain(f"{name}.{key}" if name else str(key)), depth + 1, where)
    elif set(map(type, value)) <= {float}:
        if len(value) <= _LONGEST_NUMBER_LIST:
            yield name, list(value)
    else:
        for item in value:
            yield from ((key, _as_list(leaf)) for key, leaf in _fields(item, name, depth + 1, where))


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value if value.isascii() else _HALF_CHARACTER.sub("\ufffd", value)
    return None if pd.isna(value) is True else value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@dataclass(frozen=True)
class Counted:
    """How often something happened, and the first few places where it did."""

    reason: str
    count: int
    examples: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.count} ({self.reason}), such as {'; '.join(self.examples)}"


class Tally:
    """Counts what a reader skips, by reason."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, where: str) -> None:
        self._counts[reason] += 1
        if self._counts[reason] <= EXAMPLES:
            self._examples[reason].append(where)

    def counted(self) -> tuple[Counted, ...]:
        return tuple(Counted(why, count, tuple(self._examples[why])) for why, count in self._counts.items())

    def __str__(self) -> str:
        """Sentences to put in an error, each after a space."""
        return "".join(f" Skipped {item}." for item in self.counted())

    def log(self) -> None:
        for item in self.counted():
            summarised.warning("Skipped %s", item)
