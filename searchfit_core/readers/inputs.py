"""`read_rows`: the one way in for every table, file, folder and Python collection."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd

from searchfit_core.errors import SearchfitError
from searchfit_core.files import read_json
from searchfit_core.logs import logger
from searchfit_core.readers.file import OTHER_ENCODING, File, Reading, Record, numbered
from searchfit_core.readers.records import is_known_shape, keyed_grades, keyed_records, record_rows
from searchfit_core.readers.registry import file_records, folder_records
from searchfit_core.readers.remote import hub_dataset, s3_files
from searchfit_core.readers.rows import Row
from searchfit_core.readers.shops import products
from searchfit_core.redaction import redact

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[Any]
"""A path, an `s3://` or `hf://` address, a DataFrame, a dict keyed by id or by column, or an iterable of
strings, dicts or tuples. A bare string becomes the field "text"."""

# A run's record lists the rest of its files.
_RUN_FILES = {"run.json", "pairs.zip", "deployment.json", "report.html", "report.json"}


def read_rows(source: Source, reading: Reading | None = None) -> Iterator[Row]:
    """The rows of a source, one at a time. With no `reading` to count it in, what is skipped is logged."""
    used = reading or Reading()
    try:
        rows = record_rows(_records(source, used), used)
        yield from products(rows) if used.wanted == "documents" else rows
    finally:  # Wrong letters may be the cause of an error.
        for guess in used.guessed.counted():
            logger.warning(
                "%s%s: not UTF-8, so read as %s. Are the letters wrong? %s",
                ", ".join(guess.examples),
                f" and {more} more" if (more := guess.count - len(guess.examples)) else "",
                guess.reason,
                OTHER_ENCODING,
            )
    if reading is None:
        used.skipped.log()


def source_name(source: Source) -> str:
    """What to call a source in a message."""
    return str(source) if isinstance(source, str | os.PathLike) else f"The {type(source).__name__}"


def inside(source: Source, *members: str) -> Path | None:
    """The first of these files that a source holds, if it is a folder."""
    if not isinstance(source, str | os.PathLike):
        return None
    folder = Path(glob.escape(os.path.expanduser(source)))  # noqa: PTH111
    return next((Path(path) for member in members for path in glob.glob(str(folder / member))), None)  # noqa: PTH207


def locate(source: str | os.PathLike[str]) -> File | list[File]:
    """The file, or the files of the folder, at a path or an `s3://` address."""
    if str(source).startswith("s3://"):
        return s3_files(str(source))
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not str(source) or not os.path.exists(path):  # noqa: PTH110 (pathlib's raises for an overlong name)
        hint = "Download it first." if "://" in str(source) else "Check the path."
        raise SearchfitError(f"There is no file or folder {redact(str(source))[:200]!r}. {hint}")
    return list(_walk(path)) if path.is_dir() else _local(path.name, path)


def _records(source: Source, reading: Reading) -> Iterable[Record]:
    if not isinstance(source, str | os.PathLike):
        return _python_records(source, reading)
    if str(source).startswith("hf://") or inside(source, "dataset_dict.json", "data-00000-of-*.arrow"):
        return numbered(f"{source} row", hub_dataset(str(source)))
    if isinstance(found := locate(source), File):
        return file_records(found, reading)
    return folder_records(str(source), found, reading)


def _walk(top: Path) -> Iterator[File]:
    """Links to folders are not followed. They are listed as files, so that they are counted as unread."""
    for folder, subfolders, names in os.walk(top, onerror=_cannot_list):
        ours = _run_files(Path(folder))
        subfolders[:] = [name for name in subfolders if name not in ours and not name.startswith(".")]
        links = [name for name in subfolders if Path(folder, name).is_symlink()]
        for path in (Path(folder, name) for name in names + links if name not in ours):
            yield _local(path.relative_to(top).as_posix(), path)


def _local(name: str, path: Path) -> File:
    return File(name, partial(_open, str(path)))  # A folder may list millions, and a Path is larger.


def _open(path: str) -> IO[bytes]:
    return Path(path).open("rb")


def _run_files(folder: Path) -> set[str]:
    """What a run wrote in this folder, which is no part of a corpus that is kept there too."""
    if not inside(folder, "pairs.zip", ".searchfit"):
        return set()
    try:
        return _RUN_FILES | set(read_json(folder / "run.json")["written"])
    except (OSError, ValueError, KeyError, TypeError):
        return _RUN_FILES


def _cannot_list(error: OSError) -> None:
    raise SearchfitError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.")


def _python_records(source: Any, reading: Reading) -> Iterable[Record]:
    if isinstance(source, Mapping):
        if is_known_shape(source, reading):
            return [("dict", source)]
        if reading.wanted == "judgments" and (grades := keyed_grades("item", source)):
            return grades
        if not all(isinstance(column, list) for column in source.values()):
            return keyed_records("dict", source)
        if len(set(map(len, source.values()))) > 1:
            raise SearchfitError("The dict's columns differ in length. Give each one a value for every row.")
        source = pd.DataFrame(source, dtype=object)
    if isinstance(source, pd.DataFrame):
        named_index = any(source.index.names) and not set(source.index.names) & set(source.columns)
        frame = source.reset_index() if named_index else source
        if frame.columns.has_duplicates:
            raise SearchfitError("Two columns of the DataFrame have the same name. Rename one.")
        parts = (frame.iloc[start : start + 1000] for start in range(0, len(frame), 1000))
        return numbered("row", (record for part in parts for record in part.to_dict("records")))
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise SearchfitError(f"Cannot read a {type(source).__name__}. Give a path, a DataFrame or a list.")
    return numbered("item", source)
