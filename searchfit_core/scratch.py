"""Data that may be larger than memory, in temporary files.

The system deletes each file when its last user lets go of it, even after a kill.
"""

import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any, Generic, TypeVar

import numpy as np
import pandas as pd
import platformdirs
import pyarrow as pa

from searchfit_core.errors import SearchfitError

KEPT_IN_MEMORY = 2**20
"""A file of no more bytes than this never reaches the disk."""

Item = TypeVar("Item")


def scratch_folder() -> str:
    """TMPDIR if it is set, or else the user's cache folder, since /tmp is often held in memory."""
    if not os.environ.get("TMPDIR"):
        with suppress(OSError):
            if os.access(folder := platformdirs.user_cache_dir("searchfit", ensure_exists=True), os.W_OK):
                return folder
    return tempfile.gettempdir()


def scratch_file() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(KEPT_IN_MEMORY, dir=scratch_folder())


def append(file: IO[bytes], data: Any) -> None:
    try:
        file.write(data)
        file.flush()
    except OSError as error:
        with suppress(OSError):  # Closing tries the write again, and would hide this error with its own.
            file.close()
        raise SearchfitError(
            f"Cannot write a temporary file in {scratch_folder()}: {error.strerror}. "
            "Make room there, or set TMPDIR to a folder on a larger disk."
        ) from error


def scratch_copy(blocks: Iterable[bytes]) -> IO[bytes]:
    """The blocks as a file that is open at its start."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(scratch_file())
        for block in blocks:
            append(file, block)
        on_failure.pop_all()
    file.seek(0)
    return file


def batched(sized: Iterable[tuple[Item, int]]) -> Iterator[list[Item]]:
    """Batches of about a megabyte, from items that come with their lengths in characters."""
    batch, size = [], 0
    for item, length in sized:
        batch.append(item)
        if (size := size + length + 200) > 2**20:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Spool(Generic[Item]):
    """Batches of items that came once, to be read any number of times."""

    def __init__(self, batches: Iterable[list[Item]]) -> None:
        self._file, self._starts, self._count = scratch_file(), [], 0
        self.close = weakref.finalize(self, self._file.close)
        for batch in batches:
            self._starts.append(self._file.tell())
            self._count += len(batch)
            append(self._file, pickle.dumps(batch))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        return (item for batch in self.batches() for item in batch)

    def batches(self) -> Iterator[list[Item]]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)


def mapped_table(batches: Iterable[Sequence[Sequence[Any]]], types: Mapping[str, type]) -> pd.DataFrame:
    """Batches of rows as a table of `str` and `int` columns, whose text is mapped from disk.

    Each column is one Arrow array. To pick rows from several, as an IPC file would give, Arrow first
    joins them in memory.
    """
    with ExitStack() as files:
        numbers = {name: files.enter_context(scratch_file()) for name in types}
        texts = {name: files.enter_context(scratch_file()) for name in types if types[name] is str}
        for name in texts:
            append(numbers[name], np.int64(0).tobytes())
        count = 0
        for batch in filter(None, batches):
            count += len(batch)
            for name, values in zip(types, zip(*batch, strict=True), strict=True):
                if name in texts:
                    _, offsets, data = pa.array(values, pa.large_string()).buffers()
                    ends = np.frombuffer(offsets, np.int64)[1 : len(batch) + 1]
                    append(numbers[name], (ends + texts[name].tell()).tobytes())
                    append(texts[name], data[: ends[-1]])
                else:
                    append(numbers[name], np.array(values, np.int64).tobytes())
        columns = {
            name: pd.array(
                pa.LargeStringArray.from_buffers(count, _mapped(numbers[name]), _mapped(texts[name])), "str"
            )
            if name in texts
            else np.frombuffer(_mapped(numbers[name]), np.int64).copy()
            for name in types
        }
    return pd.DataFrame(columns, copy=False)


def _mapped(file: IO[bytes]) -> pa.Buffer:
    """The mapping has a handle of its own, so the file may then be closed."""
    if file.tell() > KEPT_IN_MEMORY:
        return pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    file.seek(0)
    return pa.py_buffer(file.read())
