"""JSON Lines, a JSON array, or any run of JSON values."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.file import BLOCK, File, Reading, Record, numbered
from searchfit_core.readers.formats.json_wrappers import unwrap

# Joining files leaves their byte-order marks between values.
_VALUE_START = re.compile(r"[^\s\ufeff]")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")
_DECODER = json.JSONDecoder()
# A cut through a number, a word such as `false` or an escape shows within this many characters of it.
_NEAR_THE_CUT = 16
# A line of JSON Lines may be an array of cells, but a longer one than this is a list of records.
_LONGEST_ROW = 2**22


def read(file: File, reading: Reading) -> Iterable[Record]:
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
