"""`read_rows`: the one way in for every table, file, folder and Python collection."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import hub
from searchfit_core.readers.files import File, file_rows, set_rows
from searchfit_core.readers.records import Item, keyed_items, record_rows, search_hits
from searchfit_core.readers.rows import Reading, Row
from searchfit_core.readers.s3 import s3_files
from searchfit_core.readers.tally import Tally

__all__ = ["Row", "Source", "read_rows"]

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[Any]


def read_rows(
    source: Source,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    headerless: tuple[str, ...] = (),
    skipped: Tally | None = None,
) -> Iterator[Row]:
    """The rows of a source, in order. A row that cannot be parsed is an error that names its line.

    Args:
        source: A path, an `s3://` or `hf://` address, a DataFrame, a dict keyed by id or by column, or an
            iterable of strings, dicts or tuples. A bare string becomes the field "text".
        encoding: Of text files. By default UTF-8, UTF-16 with a byte-order mark, or Windows-1252.
        sheet: Of a workbook.
        headerless: Names for the columns of tuples, and of a table whose first line has no name that we
            know. The last may be absent. Without them, such columns are "column 1", "column 2" and so on.
        skipped: Where to count empty rows, titles and unread files. By default they are logged at the end.
    """
    reading = Reading(encoding, sheet, headerless, skipped or Tally())
    if not isinstance(source, str | os.PathLike):
        yield from record_rows(_items(source), reading)
    elif str(source).startswith("hf://"):
        yield from record_rows(_numbered(f"{source} row", hub.hub_dataset(str(source))), reading)
    elif isinstance(found := locate(source), File):
        yield from file_rows(found, reading)
    elif hub.is_saved_dataset(folder := Path(source).expanduser()):
        yield from record_rows(_numbered(f"{folder.name} row", hub.saved_dataset(folder)), reading)
    else:
        yield from set_rows(str(source), found, reading)
    if skipped is None:
        reading.skipped.log()


def source_name(source: Source) -> str:
    """What to call a source in a message."""
    return str(source) if isinstance(source, str | os.PathLike) else f"The {type(source).__name__}"


def locate(source: str | os.PathLike[str]) -> File | list[File]:
    """The file, or the files of the folder, at a path or an `s3://` address."""
    if str(source).startswith("s3://"):
        return s3_files(str(source))
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not str(source) or not os.path.exists(path):  # noqa: PTH110 (pathlib's raises for an overlong name)
        hint = "Download it first." if "://" in str(source) else "Check the path."
        raise SearchfitError(f"There is no file or folder {str(source)[:200]!r}. {hint}")
    return list(_walk(path)) if path.is_dir() else File(path.name, path.read_bytes)


def single_file(source: Source) -> File | None:
    """The file that a source names, if it names just one."""
    if not isinstance(source, str | os.PathLike) or str(source).startswith("hf://"):
        return None
    return found if isinstance(found := locate(source), File) else None


def _walk(top: Path) -> Iterator[File]:
    """Links to folders are not followed. They are listed as files, so that they are counted as unread."""
    for folder, subfolders, names in os.walk(top, onerror=_cannot_list):
        # A run folder kept inside the corpus is no part of it.
        subfolders[:] = [name for name in subfolders if not any(Path(folder, name).glob("pairs.zip"))]
        links = [name for name in subfolders if Path(folder, name).is_symlink()]
        for path in (Path(folder, name) for name in names + links):
            yield File(path.relative_to(top).as_posix(), path.read_bytes)


def _cannot_list(error: OSError) -> None:
    raise SearchfitError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.")


def _items(source: Any) -> Iterable[Item]:
    if isinstance(source, pd.DataFrame):
        named_index = any(source.index.names) and not set(source.index.names) & set(source.columns)
        frame = source.reset_index() if named_index else source
        if frame.columns.has_duplicates:
            raise SearchfitError("Two columns of the DataFrame have the same name. Rename one.")
        return _numbered("row", frame.to_dict("records"))
    if isinstance(source, Mapping):
        return _mapping_items(source)
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise SearchfitError(f"Cannot read a {type(source).__name__}. Give a path, a DataFrame or a list.")
    return _numbered("item", source)


def _mapping_items(source: Mapping[Any, Any]) -> Iterable[Item]:
    if search_hits(source) is not None:
        return [("response", source)]
    if not all(isinstance(column, list) for column in source.values()):
        return keyed_items("dict", source)
    if len(set(map(len, source.values()))) > 1:
        raise SearchfitError("The dict's columns differ in length. Give each one a value for every row.")
    return _items(pd.DataFrame(source, dtype=object))


def _numbered(label: str, values: Iterable[Any]) -> Iterator[Item]:
    return ((f"{label} {number}", value) for number, value in enumerate(values, 1))
