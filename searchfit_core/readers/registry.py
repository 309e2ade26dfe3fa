"""Which reader reads which file, and which files of a folder or a zip are read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO

from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress
from searchfit_core.readers import feeds, limits
from searchfit_core.readers.document_files import read_html, read_markdown, read_pdf, read_text
from searchfit_core.readers.file import EncodingError, File, Reader, Reading, Record
from searchfit_core.readers.json_files import read_json_file
from searchfit_core.readers.parquet import read_parquet
from searchfit_core.readers.reports import names_queries
from searchfit_core.readers.spreadsheets import (
    has_tabbed_header,
    read_delimited,
    read_excel,
)

# A table holds many records, and a document file holds one.
TABLES: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json_file),
    **dict.fromkeys((".xlsx", ".xlsm"), read_excel),
    ".parquet": read_parquet,
}
DOCUMENTS: dict[str, Reader] = {
    **dict.fromkeys((".txt", ".text", ".rst", ".adoc"), read_text),
    **dict.fromkeys((".md", ".markdown", ".mdx"), read_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    ".pdf": read_pdf,
}
_UNREAD = {
    *(".xls", ".xlsb", ".ods", ".doc", ".docx", ".pptx", ".xml", ".tar", ".tgz", ".bz2", ".xz", ".zst"),
    *(".pkl", ".feather", ".arrow", ".orc", ".avro"),
}
_BEFORE_XML = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"
_JSON_LINE = re.compile(r'\{"[^\t]*\}')
_NOTES = {"readme", "license", "licence", "notice", "source", "changelog"}


def file_records(file: File, reading: Reading) -> Iterable[Record]:
    file, suffix = _for(reading, file), file.path.suffix
    if suffix == ".zip":
        return folder_records(file.name, zip_members(file), reading)
    if reader := _by_content(file) or TABLES.get(suffix, reading.plain):
        return reader(file, reading)
    if (
        suffix not in DOCUMENTS
        and file.head(100).lstrip(_BEFORE_XML).startswith(b"<")
        and feeds.is_feed(file)
    ):
        return feeds.read_feed(file, reading)
    if suffix in _UNREAD:
        unless = " other than RSS and Atom feeds" if suffix == ".xml" else ""
        raise SearchfitError(
            f"{file.name}: searchfit does not read {suffix} files{unless}. "
            "Unpack it, or save it as JSON Lines, CSV, Parquet, .xlsx, text, HTML or PDF."
        )
    if suffix in DOCUMENTS and not (suffix == ".txt" and has_tabbed_header(file)):
        return DOCUMENTS[suffix](file, reading)
    if file.first_line.lower().startswith(("<!doctype html", "<html")):
        return read_html(file, reading)
    return (read_json_file if file.first_line.startswith(("{", "[")) else read_delimited)(file, reading)


def _by_content(file: File) -> Reader | None:
    """The reader of a file that is plainly of one format, whatever its ending says."""
    suffix, signature = file.path.suffix, file.signature
    if signature.startswith(b"PK\x03\x04") and TABLES.get(suffix) is not read_excel and suffix not in _UNREAD:
        raise SearchfitError(f"{file.name} is a workbook or a zip. End its name in .xlsx or .zip.")
    if signature.startswith(b"PAR1\x15"):  # Athena and Hive give theirs no ending.
        return read_parquet
    if signature.startswith(b"%PDF-"):
        return read_pdf
    is_json = TABLES.get(suffix) is read_delimited and _JSON_LINE.fullmatch(file.first_line)
    return read_json_file if is_json else None


def folder_records(name: str, files: Sequence[File], reading: Reading) -> Iterator[Record]:
    """A BEIR set gives its corpus. Any other gives its documents or, if it has none, its tables."""
    files = sorted((file for file in files if not _is_hidden(file.name)), key=lambda file: file.name)
    chosen, reason = _choose(files)
    if reading.wanted == "queries" and (reports := _query_reports(name, chosen)):
        chosen, reason = reports, "a table with no queries"
    if not chosen:
        endings = " ".join(sorted(DOCUMENTS | TABLES))
        raise SearchfitError(f"{name} holds no file that searchfit reads. Those end in: {endings}")
    taken = {file.name for file in chosen}
    for file in files:
        if file.name not in taken and not _goes_with_data(file):
            reading.skipped.add(reason, file.name)
    with progress("Reading files", len(chosen)) as advance:
        for file in chosen:
            yield from (_readable_document if file.path.suffix in DOCUMENTS else file_records)(file, reading)
            advance(1)


def zip_members(file: File) -> list[File]:
    archive = limits.open_zip(file.name, file.stream)
    members = [name for name in archive.namelist() if not name.endswith("/") and not _is_hidden(name)]

    def open_member(member: str) -> IO[bytes]:  # It holds on to `file`, which keeps the zip open.
        return limits.open_member(file.name, archive, member)

    return [File(member, partial(open_member, member)) for member in members]


def _for(reading: Reading, file: File) -> File:
    """A copy to read from, which is closed when it is dropped, however long the folder's list lives."""
    return replace(file, encoding=reading.encoding, guessed=reading.guessed)


def _choose(files: Sequence[File]) -> tuple[list[File], str]:
    """The files to read, and why the others are not."""
    tables = [file for file in files if file.path.suffix in TABLES]
    tables = tables or [file for file in files if _is_feed(file)]
    documents = [file for file in files if file.path.suffix in DOCUMENTS]
    top = min((file.name.count("/") for file in files), default=0)
    corpora = [file for file in tables if file.path.stem == "corpus" and file.name.count("/") == top]
    if len(corpora) == 1:
        return corpora, f"only {corpora[0].name} is read"
    if tables and all(map(_goes_with_data, documents)):
        return tables, "not a table"
    return documents, "not a text, Markdown, HTML or PDF file"


def _is_feed(file: File) -> bool:
    return file.path.suffix in feeds.SUFFIXES and feeds.is_feed(replace(file))


def _query_reports(name: str, files: Sequence[File]) -> list[File]:
    """Search Console's zip has the same columns of numbers for its queries, its pages and its countries."""
    sheets = [file for file in files if TABLES.get(file.path.suffix) is read_delimited]
    headers = [re.split("[\t,;]", replace(file).first_line.replace('"', "")) for file in sheets]
    subjects: dict[tuple[str, ...], set[str]] = {}
    for subject, *measures in headers:
        subjects.setdefault(tuple(measures), set()).add(subject)
    if not any(len(measures) > 1 and len(found) > 1 for measures, found in subjects.items()):
        return []
    named = [file for file, header in zip(sheets, headers, strict=True) if names_queries(header[0])]
    if not (named := named or [file for file in sheets if names_queries(file.path.stem)]):
        raise SearchfitError(f"It is not clear which table of {name} has the queries. Give that file alone.")
    return named


def _is_hidden(name: str) -> bool:
    """Whether a file is what an operating system or an editor leaves beside the user's own."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in name.removeprefix("./").split("/"))


def _goes_with_data(file: File) -> bool:
    """Whether a file is a data set's notes, or BEIR's queries and judgments."""
    is_query_table = file.path.suffix in TABLES and (file.path.stem == "queries" or "qrels/" in file.name)
    return is_query_table or file.path.stem in _NOTES


def _readable_document(file: File, reading: Reading) -> Iterator[Record]:
    """One locked PDF should not stop a folder of thousands. A missing extra or encoding should."""
    try:
        yield from DOCUMENTS[file.path.suffix](_for(reading, file), reading)
    except SearchfitError as error:
        if isinstance(error, EncodingError) or isinstance(error.__cause__, ImportError):
            raise
        reading.skipped.add("unreadable file", str(error))
