"""Writing results whole, and fingerprinting what they were made from."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

STAGING_PREFIX = ".searchfit-partial-"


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


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def sha256(path: Path) -> str:
    """The lower-case hex SHA-256 of a file."""
    stat = path.stat()
    return _sha256(path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=256)
def _sha256(path: Path, *_version: int) -> str:
    """Stages ask again and again whether a model has changed, so each version of a file is read once."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(path: Path) -> str:
    """A hash of a file, or of the names and contents of all the files in a folder."""
    if path.is_file():
        return sha256(path)
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return fingerprint([(file.relative_to(path).as_posix(), sha256(file)) for file in files])


def fingerprint(*values: Any) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]


def table_hash(table: "pd.DataFrame") -> str:
    """A hash of a table's columns and rows, in order."""
    digest = hashlib.sha256(repr(list(table.columns)).encode())
    for row in table.itertuples(index=False, name=None):
        digest.update(repr(row).encode())
    return digest.hexdigest()


def model_identity(name: str) -> str:
    """What tells one model from another in a cache key: a hub name, or the contents of a local path."""
    return content_hash(Path(name)) if Path(name).exists() else name
