"""opensearch-py-ml's clean_synthetic_queries.zip: pickled lists of dicts, with GPT-2's markers.

Its pickles are read without running anything that they name.
"""

import io
import math
import pickle
import pickletools
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.files import write_zip
from searchfit_core.pairs import Pairs
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, numbered
from searchfit_core.readers.rows import Row, make_row

START, MARKER, END = "<|startoftext|>", "QRY:", "<|endoftext|>"

_FORMATS = {"f2": "e", "f4": "f", "f8": "d", "i4": "i", "i8": "q"}
_MEMO_WRITES = {"PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"}
_TUPLES = {"TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"}
_CALLS = {"REDUCE", "BUILD"}


def write_legacy_archive(pairs: Pairs, path: Path | str) -> None:
    """Write the queries that pass the filters, for `SentenceTransformerModel.read_queries`."""
    kept = pairs.kept()
    if kept.empty:
        raise SearchfitError(
            "No query passes the filters, so there is nothing to write. Raise --toxic-cutoff."
        )
    passages = pairs.asked_passages()[["id", "text"]].itertuples(index=False)
    marked = {passage_id: f"{START}{text} {MARKER} " for passage_id, text in passages}
    records = [
        {"query": row.query, "passage": marked[row.passage_id]}
        | ({} if math.isnan(row.probability) else {"probability": float(row.probability)})
        for row in kept.itertuples()
    ]
    write_zip(Path(path), {"synthetic_queries_batch.p": [pickle.dumps(records, protocol=4)]})


def legacy_rows(name: str, members: Iterable[File]) -> Iterator[Row]:
    for member in members:
        place, data = f"{name}: {member.name}", member.read()
        records = load_plain(place, data)
        if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
            raise SearchfitError(
                f"{place} is not a list of dicts with 'query' and 'passage'. Zip only the files of queries."
            )
        unpacked = 0
        for where, record in numbered(f"{place} item", records):
            query = _typed(record, "query", "").partition(END)[0].replace("<|pad|>", "")
            passage = _typed(record, "passage", "").strip().removeprefix(START).removesuffix(MARKER)
            unpacked += len(query) + len(passage)  # A pickle stores repeats once.
            limits.check_unpacked(place, len(data), unpacked)
            chance = _typed(record, "probability", math.nan)
            yield make_row(where, {"query": query, "passage": passage, "probability": chance})


def _typed(record: dict[str, Any], key: str, default: Any) -> Any:
    return value if isinstance(value := record.get(key), type(default)) else default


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
