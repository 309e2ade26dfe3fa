"""Writing results and reproducible zips whole, and fingerprinting what they were made from."""

import hashlib
import io
import json
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from searchfit_core.errors import SearchfitError

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 4096
STAGING_PREFIX = ".searchfit-partial-"
# What Finder and Explorer leave in a folder that was only looked at or copied.
LITTER = (".DS_Store", "._", "Thumbs.db", "desktop.ini")
RESTORE = "Restore it, or move it away and run the command that wrote it."

_ZIP_COMMENT = b"Written by searchfit"
_UNIX = 3


def files_in(folder: Path, litter: bool = False) -> list[str]:
    """The relative path of every file below `folder`."""
    files = (file for file in sorted(folder.rglob("*")) if litter or not file.name.startswith(LITTER))
    return [file.relative_to(folder).as_posix() for file in files if file.is_file()]


def refuse_foreign(
    path: Path, ours: Callable[[Path], bool], fault: str = "holds something that searchfit did not write"
) -> None:
    """The guard before any result is replaced: raise unless nothing is there, or `ours` recognises it."""
    if (path.is_file() or files_in(path)) and not ours(path):
        raise SearchfitError(f"{path} {fault}, so it is left alone. Move it, or choose another --out.")


@contextmanager
def written_whole(target: Path) -> Iterator[Path]:
    """Yield a path at which to create a file or folder; it replaces `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=target.parent) as staging:
        draft = Path(staging) / "new" / target.name
        draft.parent.mkdir()
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(staging) / "old")
        draft.replace(target)


def write_json(target: Path, value: Any) -> None:
    """Write `value` as indented JSON, whole or not at all."""
    with written_whole(target) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path, remedy: str = RESTORE) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SearchfitError(f"{path} is cut off or damaged ({error}). {remedy}") from error


def check_json_files(folder: Path) -> None:
    """Name a damaged file, which the libraries that read a model or a checkpoint do not."""
    for name in files_in(folder):
        if name.endswith(".json"):
            read_json(folder / name, f"Restore it, or move {folder} away and run the command that wrote it.")


def sha256(path: Path) -> str:
    """The lower-case hex SHA-256 of a file."""
    stat = path.stat()
    return _sha256(path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=256)
def _sha256(path: Path, *_version: int) -> str:
    """Stages ask again and again whether a model has changed, so each version of a file is read once."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(path: Path, litter: bool = False) -> str:
    """A hash of a file, or of the names and contents of all the files in a folder."""
    if path.is_file():
        return sha256(path)
    return fingerprint([(name, sha256(path / name)) for name in files_in(path, litter)])


def fingerprint(*values: Any) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]


def table_hash(table: "pd.DataFrame") -> str:
    """A hash of a table's columns and rows, in order."""
    digest = hashlib.sha256(repr(list(table.columns)).encode())
    for row in table_rows(table):
        digest.update(repr(row).encode())
    return digest.hexdigest()


def table_rows(table: "pd.DataFrame") -> Iterator[tuple[Any, ...]]:
    """Rows as plain values. It is several times as fast as `itertuples` on Arrow's columns."""
    for start in range(0, len(table), ROWS_AT_ONCE):
        block = table.iloc[start : start + ROWS_AT_ONCE]
        yield from zip(*(column.to_numpy(object) for _, column in block.items()), strict=True)


def model_identity(name: str) -> str:
    """What tells one model from another in a cache key: a hub name, or the contents of a local path."""
    return content_hash(Path(name)) if Path(name).exists() else name


def write_zip(path: Path, members: Mapping[str, Iterable[bytes]]) -> None:
    """Write a zip whose bytes depend on its members alone. Only a zip that searchfit wrote is replaced."""
    refuse_foreign(path, _is_our_zip, "exists, and searchfit did not write it")
    with written_whole(path) as draft, ZipFile(draft, "w") as archive:
        archive.comment = _ZIP_COMMENT
        for name, blocks in members.items():
            with archive.open(_zip_member(name, ZIP_DEFLATED, 0o644), "w", force_zip64=True) as file:
                file.writelines(blocks)


def zip_bytes(members: Mapping[str, bytes]) -> bytes:
    """An uncompressed zip: weights hardly shrink, and zlib builds differ in their output."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(_zip_member(name, ZIP_STORED, stat.S_IFREG | 0o644), content)
    return buffer.getvalue()


def _zip_member(name: str, compression: int, mode: int) -> ZipInfo:
    member = ZipInfo(name)  # Dated 1980.
    member.compress_type, member.create_system, member.external_attr = compression, _UNIX, mode << 16
    return member


def _is_our_zip(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.comment == _ZIP_COMMENT
    except (BadZipFile, OSError):
        return False
