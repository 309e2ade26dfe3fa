"""Writing a zip whose bytes depend on its content alone, so that a hash identifies it."""

import io
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from searchfit_core.files import refuse_foreign, written_whole

_SIGNATURE = b"Written by searchfit"
_UNIX = 3


def write_zip(path: Path, members: Mapping[str, Iterable[bytes]]) -> None:
    """Write each member from its blocks of bytes. Only a zip that this function wrote is replaced."""
    refuse_foreign(path, _is_ours, "exists, and searchfit did not write it")
    with written_whole(path) as draft, ZipFile(draft, "w") as archive:
        archive.comment = _SIGNATURE
        for name, blocks in members.items():
            with archive.open(_member(name, ZIP_DEFLATED, 0o644), "w", force_zip64=True) as file:
                file.writelines(blocks)


def zip_bytes(members: Mapping[str, bytes]) -> bytes:
    """Store the members uncompressed: weights hardly shrink, and zlib builds differ in their output."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(_member(name, ZIP_STORED, stat.S_IFREG | 0o644), content)
    return buffer.getvalue()


def _member(name: str, compression: int, mode: int) -> ZipInfo:
    member = ZipInfo(name)  # Dated 1980.
    member.compress_type, member.create_system, member.external_attr = compression, _UNIX, mode << 16
    return member


def _is_ours(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.comment == _SIGNATURE
    except (BadZipFile, OSError):
        return False
