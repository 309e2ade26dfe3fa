"""Limits on input. They lie far above real use, and stop a broken file from taking all the memory."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PureWindowsPath
from zipfile import ZipFile

from searchfit_core.errors import SearchfitError, first_line

MAX_RECORD_CHARACTERS = 20_000_000
MAX_NESTING = 50
MAX_UNPACKED_BYTES = 32 * 2**30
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


def gunzip(name: str, data: bytes) -> bytes:
    """Unpack gzip, stopping at the limit, since its header does not give a size to trust."""
    unpacked = io.BytesIO()
    with unpacking(name), gzip.open(io.BytesIO(data)) as file:
        while block := file.read(2**22):
            unpacked.write(block)
            check_unpacked(name, len(data), unpacked.tell())
    return unpacked.getvalue()


def open_zip(name: str, data: bytes) -> ZipFile:
    """Open a zip once its listing is within the limit and no member's name climbs out of it."""
    with unpacking(name):
        archive = ZipFile(io.BytesIO(data))
    check_unpacked(name, len(data), sum(member.file_size for member in archive.infolist()))
    for member in archive.namelist():
        if PureWindowsPath(member).anchor or ".." in PureWindowsPath(member).parts:
            raise SearchfitError(
                f"{name} is refused: its member {member!r} points outside the archive. "
                "Zip the files again from inside their folder."
            )
    return archive


def read_member(name: str, archive: ZipFile, member: str) -> bytes:
    """A member's bytes, in memory. Asking for the listed size keeps a false listing from unpacking more."""
    with unpacking(name), archive.open(member) as file:
        return file.read(archive.getinfo(member).file_size + 1)
