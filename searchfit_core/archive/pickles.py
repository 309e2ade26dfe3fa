"""Reading a pickle of plain data without running anything that it names."""

import io
import pickle
import pickletools
import struct
from typing import Any

from searchfit_core.errors import SearchfitError, first_line

_FORMATS = {"f2": "e", "f4": "f", "f8": "d", "i4": "i", "i8": "q"}
_MEMO_WRITES = {"PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"}
_TUPLES = {"TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"}
_CALLS = {"REDUCE", "BUILD"}


def load_plain(name: str, data: bytes) -> Any:
    """Lists, dicts, strings and numbers, with NumPy's numbers as Python's. Anything else is refused."""
    try:
        _check_opcodes(data)
        return _Unpickler(io.BytesIO(data)).load()
    except Exception as error:  # The pickle module documents no limit to what bad data may raise.
        raise SearchfitError(
            f"{name} is refused: it is not a pickle of plain lists, dicts, text and numbers "
            f"({first_line(error)}). Nothing in it was run. Save the pairs as a table with query and "
            "passage columns instead."
        ) from error


def _check_opcodes(data: bytes) -> None:
    """Stop what would crash the unpickler itself: a vast memo index, or nested tuples to hash."""
    after_tuple = False
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name in _MEMO_WRITES:
            if argument is not None and argument > len(data):
                raise pickle.UnpicklingError("its memo is larger than the file")
        elif opcode.name != "FRAME":
            if after_tuple and opcode.name not in _CALLS:
                raise pickle.UnpicklingError("it holds a tuple")
            after_tuple = opcode.name in _TUPLES


class _NumberType:
    """Stands in for `numpy.dtype`, so that not even NumPy is handed the file's data."""

    def __init__(self, code: str, align: bool, copy: bool) -> None:
        _check_flat(code, align, copy)
        self.format = _FORMATS[code]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _check_flat(*state)
        self.format = (">" if state[1] == ">" else "<") + self.format


def _check_flat(*values: Any) -> None:
    if any(isinstance(value, tuple) for value in values):
        raise pickle.UnpicklingError("it holds a tuple")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "numpy", "dtype":
                return lambda *arguments: _NumberType(*arguments)
            case "numpy.core.multiarray" | "numpy._core.multiarray", "scalar":
                return lambda kind, data: struct.unpack(kind.format, data)[0]
            case "_codecs", "encode":  # How protocol 2 spells the bytes of a number.
                return lambda text, encoding: {"latin1": str.encode(text[:8], "latin1")}[str.lower(encoding)]
        raise pickle.UnpicklingError(f"it names {module}.{name}")
