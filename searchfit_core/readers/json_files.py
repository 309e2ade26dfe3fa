"""JSON Lines, a JSON array or any run of JSON values, and the records inside a wrapper object."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits, names
from searchfit_core.readers.file import BLOCK, File, Reading, Record, numbered
from searchfit_core.readers.records import is_known_shape, keyed_grades, keyed_records

# Joining files leaves their byte-order marks between values.
_VALUE_START = re.compile(r"[^\s\ufeff]")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")
_DECODER = json.JSONDecoder()
# A cut through a number, a word such as `false` or an escape shows within this many characters of it.
_NEAR_THE_CUT = 16
# A line of JSON Lines may be an array of cells, but a longer one than this is a list of records.
_LONGEST_ROW = 2**22

_DEEPEST = 5


def read_json_file(file: File, reading: Reading) -> Iterable[Record]:
    cursor = _Cursor(file.name, file)
    if cursor.is_at_records():
        return numbered(f"{file.name} item", cursor.items())
    values = cursor.values()
    first = list(islice(values, 2))
    return unwrap(file.name, first[0], reading) if len(first) == 1 else chain(first, values)


def json_values(name: str, file: File) -> Iterator[Record]:
    """Each top-level value, named by the line on which it starts."""
    return _Cursor(name, file).values()


class _Cursor:
    """A place in a file of JSON, with only as much of its text as the next value needs."""

    def __init__(self, name: str, file: File) -> None:
        self.name, self.file, self.pieces = name, file, file.pieces()
        self.text, self.at, self.line = "", 0, 1
        self.dropped_column = 0

    def values(self) -> Iterator[Record]:
        while self._peek():
            yield self._where(), self._value()

    def is_at_records(self) -> bool:
        """Whether what follows is an array to be read an item at a time."""
        if self._peek() != "[":
            return False
        if _ARRAY_OF_OBJECTS.match(self.text, self.at):
            return True
        while len(self.text) < _LONGEST_ROW and self._read_more():
            pass
        try:
            _DECODER.raw_decode(self.text, self.at)
        except (ValueError, RecursionError):
            return len(self.text) >= _LONGEST_ROW
        return False

    def items(self) -> Iterator[Any]:
        """The items of an array, or of several in a row, as joining pages of results gives."""
        while self._peek():
            self._take("[")
            is_open = self._peek() != "]" or not self._take("]")
            while is_open:
                self._peek()
                yield self._value()
                is_open = self._take(",]") == ","

    def _peek(self) -> str:
        """Move to the next character that is no space, and return it. It is "" at the end."""
        while not (found := _VALUE_START.search(self.text, self.at)):
            self._move(len(self.text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def _take(self, expected: str) -> str:
        if not (found := self._peek()) or found not in expected:
            raise self._invalid(f"Expecting {' or '.join(map(repr, expected))}", self.at)
        self.at += 1
        return found

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except RecursionError:
                raise limits.too_deep(self._where()) from None
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or len(self.text) - error.pos < _NEAR_THE_CUT
                if not (is_cut and self._read_more()):
                    raise self._invalid(error.msg, error.pos) from error
            except ValueError as error:  # A number of thousands of digits.
                raise self._invalid(str(error), self.at) from error
            else:
                if len(self.text) - end >= _NEAR_THE_CUT or not self._read_more():
                    self._move(end)
                    return value

    def _read_more(self) -> bool:
        """Drop what is done and double what is not, so that a long value is parsed only a few times."""
        waiting = len(self.text) - self.at
        if waiting > limits.MAX_RECORD_BYTES:
            limits.check_whole(self.name, self.file.size)
        if not (more := list(islice(self.pieces, waiting // BLOCK + 1))):
            return False
        self.dropped_column = self._column(self.at) - 1
        self.text, self.at = "".join([self.text[self.at :], *more]), 0
        return True

    def _move(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def _column(self, at: int) -> int:
        newline = self.text.rfind("\n", 0, at)
        return at - newline + (self.dropped_column if newline < 0 else 0)

    def _where(self) -> str:
        return f"{self.name} line {self.line}"

    def _invalid(self, fault: str, at: int) -> SearchfitError:
        line = self.line + self.text.count("\n", self.at, at)
        near = self.text[at : at + 20].partition("\n")[0]
        return SearchfitError(
            f"{self._where()}: not valid JSON ({fault}: line {line} column {self._column(at)})"
            f"{near and f', at {near!r}'}. Fix or remove that record."
        )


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
    likelihood = {path: _likelihood(path, found[path], reading) for path in found}
    best = max(found, key=lambda path: (likelihood[path], len(found[path])), default=None)
    if best is None or _is_record(value, found[best]):
        return [only]
    alike = [
        path
        for path in found
        if (likelihood[path], _keys(found[path])) == (likelihood[best], _keys(found[best]))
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


def _likelihood(path: str, collection: Any, reading: Reading) -> tuple[bool, bool, bool]:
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
