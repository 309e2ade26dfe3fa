"""Writing a zip whose bytes depend on its content alone."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from searchfit_core.errors import SearchfitError
from searchfit_core.files import written_whole

_SIGNATURE = b"Written by searchfit"
_UNIX = 3


def write_zip(path: Path, members: Mapping[str, Iterable[bytes]]) -> None:
    """Write each member from its blocks of bytes. Only a zip that this function wrote is replaced."""
    if path.exists() and not _is_ours(path):
        raise SearchfitError(
            f"{path} exists, and searchfit did not write it. Move it, or choose another --out."
        )
    with written_whole(path) as draft, ZipFile(draft, "w") as archive:
        archive.comment = _SIGNATURE
        for name, blocks in members.items():
            member = ZipInfo(name)  # Dated 1980.
            member.compress_type, member.create_system, member.external_attr = (
                ZIP_DEFLATED,
                _UNIX,
                0o644 << 16,
            )
            with archive.open(member, "w", force_zip64=True) as file:
                file.writelines(blocks)


def _is_ours(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.comment == _SIGNATURE
    except (BadZipFile, OSError):
        return False
