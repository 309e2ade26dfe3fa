"""Keeping every digit of the numbers in a document that is copied.

An ingest pipeline reads a decimal as a 64-bit float and writes it anew, so 1.10 becomes 1.1. A copy therefore
sends such a number as text, and the pipeline's last script turns it back.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import simplejson

from deploy.index.plan import VECTORS
from deploy.index.scanning import mapped_fields

Path = tuple[str | int, ...]

LONG_RANGE = range(-(2**63), 2**63)
STRING_TYPES = {"keyword", "text", "wildcard", "match_only_text", "search_as_you_type", "flat_object"}


class Number(simplejson.RawJSON):
    """A decimal as its document spells it."""

    def __float__(self) -> float:
        return float(self.encoded_json)

    @property
    def as_double(self) -> str:
        """As Java writes the nearest 64-bit float."""
        value = float(self)
        if value == 0 or math.isinf(value) or 1e-3 <= abs(value) < 1e7:
            return repr(value)
        mantissa, _, exponent = f"{Decimal(repr(value)).normalize():E}".partition("E")
        return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"

    @property
    def copied(self) -> str:
        """As a copy in an index of ours spells it. Only the form of an exponent can differ."""
        text = self.encoded_json
        return text if text == self.as_double else str(Decimal(text))


UNREAD = str.encode
"""A `parse_float` that leaves a decimal as its bytes, which is nine times as fast as making a `Number`."""


def with_exact_numbers(value: Any) -> Any:
    """A copy with a `Number` for each decimal that was left unread."""
    if isinstance(value, dict):
        return {key: with_exact_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_exact_numbers(item) for item in value]
    return Number(value.decode()) if isinstance(value, bytes) else value


def read_numbers(hits: list[dict[str, Any]]) -> None:
    """Read the user's decimals. Those of our vectors, which are most and are seldom needed, stay unread."""
    for source in (hit["_source"] for hit in hits if "_source" in hit):
        source.update({key: with_exact_numbers(value) for key, value in source.items() if key != VECTORS})


def exact_json(value: Any) -> str:
    return simplejson.dumps(value)


def comparable_json(value: Any) -> str:
    """JSON that is equal for values with the same keys and digits."""

    def digits(_: Path, number: Number | int) -> Decimal:
        exact = Decimal(number.encoded_json if isinstance(number, Number) else number)
        return exact or exact.copy_abs()  # A BigDecimal has no negative zero.

    return simplejson.dumps(_with_numbers(value, digits), sort_keys=True, use_decimal=True)


def with_numbers_as_text(document: dict[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """The document with text in place of each number that a pipeline would change, and those places."""
    paths = []

    def protected(path: Path, number: Number | int) -> Number | str:
        if isinstance(number, Number) and number.encoded_json == number.as_double:
            return number
        paths.append(path)
        return number.copied if isinstance(number, Number) else str(number)

    return _with_numbers(document, protected), paths


def rounded_fields(hits: list[dict[str, Any]], mappings: dict[str, Any]) -> set[str]:
    """The fields in which a pipeline would change a number's value, or the string that is indexed for it."""
    strings = tuple(
        f"{name}."
        for name, field in mapped_fields(mappings)
        if any(form.get("type") in STRING_TYPES for form in (field, *field.get("fields", {}).values()))
    )
    found = set()

    def check(path: Path, number: Number | int) -> None:
        if isinstance(number, Number) and number.encoded_json != number.as_double:
            name = ".".join(key for key in path if isinstance(key, str))
            if f"{name}.".startswith(strings) or Decimal(number.encoded_json) != Decimal(number.as_double):
                found.add(name)

    for hit in hits:
        _with_numbers({key: value for key, value in hit["_source"].items() if key != VECTORS}, check)
    return found


def _with_numbers(value: Any, change: Callable[[Path, Number | int], Any], path: Path = ()) -> Any:
    """A copy in which each decimal, and each integer beyond 64 bits, has been through `change`."""
    if isinstance(value, dict):
        return {key: _with_numbers(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item, change, (*path, place)) for place, item in enumerate(value)]
    if isinstance(value, float):  # From a corpus. The index will spell it as Java does.
        return change(path, Number(Number(repr(value)).as_double))
    if isinstance(value, Number) or (isinstance(value, int) and value not in LONG_RANGE):
        return change(path, value)
    return value
