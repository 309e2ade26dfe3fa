"""Rows from one file or a set of files, wherever they lie: choosing each one's reader."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress
from searchfit_core.readers import limits, prose
from searchfit_core.readers.delimited import delimited_rows, starts_with_tabbed_header
from searchfit_core.readers.excel import excel_rows
from searchfit_core.readers.json_files import json_rows
from searchfit_core.readers.parquet import parquet_rows
from searchfit_core.readers.rows import Reading, Row, make_row
from searchfit_core.readers.text import decode

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
BINARY_READERS = {".parquet": parquet_rows, ".xlsx": excel_rows, ".xlsm": excel_rows}
TABLE_SUFFIXES = {".csv", ".tsv", *JSON_SUFFIXES, *BINARY_READERS}
_UNREAD_SUFFIXES = {".xls", ".ods", ".doc", ".docx", ".xml", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".pkl"}
_NOTES = {"readme", "license", "licence", "notice", "source", "changelog"}


@dataclass(frozen=True)
class File:
    """A file on disk, in a zip or in a bucket. Within a set, `name` is its path from the top."""

    name: str
    fetch: Callable[[], bytes]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    def read(self) -> bytes:
        try:
            data = self.fetch()
        except OSError as error:
            raise SearchfitError(f"Cannot read {self.name}: {error.strerror}. Check the file.") from error
        return limits.gunzip(self.name, data) if data.startswith(b"\x1f\x8b") else data


def file_rows(file: File, reading: Reading) -> Iterator[Row]:
    if file.suffix in _UNREAD_SUFFIXES:
        raise SearchfitError(
            f"{file.name}: searchfit does not read {file.suffix} files. "
            "Unpack it, or save it as JSON Lines, CSV, Parquet, .xlsx, text, HTML or PDF."
        )
    data = file.read()
    if file.suffix in BINARY_READERS:
        return BINARY_READERS[file.suffix](file.name, data, reading)
    if file.suffix == ".zip":
        return set_rows(file.name, zip_members(file.name, data), reading)
    if file.suffix in prose.SUFFIXES - {".txt"}:
        return iter([_document(file, data, reading)])
    text = decode(file.name, data, reading.encoding)
    if file.suffix == ".txt" and not starts_with_tabbed_header(text):
        return iter([make_row(file.name, {"_id": file.name, "text": text})])
    looks_like_json = file.suffix not in TABLE_SUFFIXES and text[:100].lstrip().startswith(("{", "["))
    reader = json_rows if file.suffix in JSON_SUFFIXES or looks_like_json else delimited_rows
    return reader(file.name, text, reading)


def set_rows(name: str, files: Sequence[File], reading: Reading) -> Iterator[Row]:
    """A BEIR set gives its corpus. Any other gives its documents or, if it has none, its tables."""
    files = sorted((file for file in files if not limits.is_hidden(file.name)), key=lambda file: file.name)
    chosen, reason = _choose(files)
    if not chosen:
        endings = " ".join(sorted(prose.SUFFIXES | TABLE_SUFFIXES))
        raise SearchfitError(f"{name} holds no file that searchfit reads. Those end in: {endings}")
    taken = {file.name for file in chosen}
    for file in files:
        if file.name not in taken and not _goes_with_data(file):
            reading.skipped.add(reason, file.name)
    with progress("Reading files", len(chosen)) as advance:
        for file in chosen:
            yield from (file_rows if file.suffix in TABLE_SUFFIXES else _readable_document)(file, reading)
            advance(1)


def zip_members(name: str, data: bytes) -> list[File]:
    archive = limits.open_zip(name, data)
    members = [member for member in archive.namelist() if not member.endswith("/")]
    return [File(member, partial(limits.read_member, name, archive, member)) for member in members]


def _choose(files: Sequence[File]) -> tuple[list[File], str]:
    """The files to read, and why the others are not."""
    tables = [file for file in files if file.suffix in TABLE_SUFFIXES]
    documents = [file for file in files if file.suffix in prose.SUFFIXES]
    top = min((file.name.count("/") for file in files), default=0)
    corpora = [file for file in tables if _stem(file) == "corpus" and file.name.count("/") == top]
    if len(corpora) == 1:
        return corpora, f"only {corpora[0].name} is read"
    if tables and all(map(_goes_with_data, documents)):
        return tables, "not a table"
    return documents, "not a text, Markdown, HTML or PDF file"


def _goes_with_data(file: File) -> bool:
    """Whether a file is a data set's notes, or BEIR's queries and judgments."""
    is_query_table = file.suffix in TABLE_SUFFIXES and (_stem(file) == "queries" or "qrels/" in file.name)
    return is_query_table or _stem(file) in _NOTES


def _stem(file: File) -> str:
    return PurePosixPath(file.name.lower().removesuffix(".gz")).stem


def _document(file: File, data: bytes, reading: Reading) -> Row:
    title, text = prose.title_and_text(file.name, file.suffix, data, reading.encoding)
    return make_row(file.name, {"_id": file.name, "title": title, "text": text})


def _readable_document(file: File, reading: Reading) -> Iterator[Row]:
    """One locked PDF should not stop a folder of thousands. A missing extra should."""
    try:
        yield _document(file, file.read(), reading)
    except SearchfitError as error:
        if isinstance(error.__cause__, ImportError):
            raise
        reading.skipped.add("unreadable file", str(error))
