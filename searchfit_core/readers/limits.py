"""Limits on input. They lie far above real use, and stop a broken file from taking all the memory or disk."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PureWindowsPath
from typing import IO
from zipfile import ZipFile

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.scratch import scratch_copy

MAX_RECORD_CHARACTERS = 20_000_000
MAX_RECORD_BYTES = 6 * MAX_RECORD_CHARACTERS  # JSON may spell a character as \u0000.
MAX_NESTING = 50
MAX_WHOLE_BYTES = 2 * 2**30
MAX_UNPACKED_BYTES = 512 * 2**30
MAX_UNPACKED_RATIO = 200
ALWAYS_UNPACKED_BYTES = 256 * 2**20


def too_long(where: str) -> SearchfitError:
    return SearchfitError(
        f"{where}: this record passes the limit of {MAX_RECORD_CHARACTERS:,} characters. "
        "Split it into several."
    )


def too_deep(where: str) -> SearchfitError:
    return SearchfitError(
        f"{where}: this record passes the limit of {MAX_NESTING} nested levels. Flatten it."
    )


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Around a library that opens a binary format. For a broken file they raise errors of almost any type."""
    try:
        yield
    except SearchfitError:
        raise
    except Exception as error:
        cause = first_line(error)
        raise SearchfitError(f"{name} is damaged or locked ({cause}). Copy or export it again.") from error


def check_unpacked(name: str, packed: int, unpacked: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed))
    if unpacked > limit:
        raise SearchfitError(
            f"{name} unpacks to more than {limit:,} bytes, the limit for a file of its size. "
            "If it is sound, save it without compression or in several parts."
        )


def check_whole(name: str, size: int) -> None:
    """Before a file that cannot be read a record at a time is taken into memory."""
    if size > MAX_WHOLE_BYTES:
        raise SearchfitError(
            f"{name} must be read whole, and passes the limit of {MAX_WHOLE_BYTES:,} bytes for that. "
            "Save it as JSON Lines, CSV or Parquet with one record a row, or in several parts."
        )


def size_of(stream: IO[bytes]) -> int:
    return stream.seek(0, io.SEEK_END)


def blocks(stream: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(stream.read, 2**20), b"")


def gunzip(name: str, packed: IO[bytes]) -> Iterator[bytes]:
    """Unpack gzip, stopping at the limit, since its header does not give a size to trust."""
    size = size_of(packed)
    packed.seek(0)
    with unpacking(name), gzip.open(packed) as file:
        for block in blocks(file):
            check_unpacked(name, size, file.tell())
            yield block


def open_zip(name: str, stream: IO[bytes]) -> ZipFile:
    """Open a zip once its listing is within the limit and no member's name climbs out of it."""
    with unpacking(name):
        archive = ZipFile(stream)
    check_unpacked(name, size_of(stream), sum(member.file_size for member in archive.infolist()))
    for member in archive.namelist():
        if PureWindowsPath(member).anchor or ".." in PureWindowsPath(member).parts:
            raise SearchfitError(
                f"{name} is refused: its member {member!r} points outside the archive. "
                "Zip the files again from inside their folder."
            )
    return archive


def open_member(name: str, archive: ZipFile, member: str) -> IO[bytes]:
    """A copy in which it is cheap to seek. `zipfile` stops at the listed size, even if that is false."""
    with unpacking(name), archive.open(member) as file:
        return scratch_copy(blocks(file))
