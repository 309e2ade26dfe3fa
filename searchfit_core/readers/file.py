"""What a format's reader takes and gives."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Literal

from bs4.dammit import UnicodeDammit

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.tally import Tally

Record = tuple[str, Any]  # Where it is, for messages, and its value: usually a dict.
Reader = Callable[["File", "Reading"], Iterable[Record]]


@dataclass(frozen=True)
class File:
    """A file on disk, in a zip or in a bucket. Within a folder, `name` is its path from the top.

    `encoding` is the one that the user named, and `declared` the one that the file's own format names.
    """

    name: str
    fetch: Callable[[], bytes]
    encoding: str | None = None
    declared: str | None = None

    @property
    def path(self) -> PurePosixPath:
        """The name in lower case and without `.gz`, for its stem and suffix."""
        return PurePosixPath(self.name.lower().removesuffix(".gz"))

    def read(self) -> bytes:
        try:
            data = self.fetch()
        except OSError as error:
            raise SearchfitError(f"Cannot read {self.name}: {error.strerror}. Check the file.") from error
        return limits.gunzip(self.name, data) if data.startswith(b"\x1f\x8b") else data

    @cached_property
    def text(self) -> str:
        text = UnicodeDammit(
            self.read(),
            [self.encoding] if self.encoding else [],
            user_encodings=["utf-8", self.declared or "windows-1252", "windows-1252"],
            exclude_encodings=["iso-8859-1", "latin1"],  # On the web these names mean Windows-1252.
        ).unicode_markup
        return re.sub(r"\r\n?", "\n", text or "")

    @property
    def first_line(self) -> str:
        return self.text[:2000].strip().partition("\n")[0]

    def lines(self) -> Iterator[str]:
        """Lines with their endings. `str.splitlines` would also break at U+2028 and the like."""
        return (match[0] for match in re.finditer(r".+\n?|\n", self.text))


@dataclass(frozen=True)
class Reading:
    """How to read a source.

    Attributes:
        wanted: What to take from a file that holds several things, as SQuAD's does.
        headerless: Names for the columns of tuples, and of a table whose first line has no name that we
            know. The last may be absent. Without them, such columns are "column 1", "column 2" and so on.
        plain: The reader of a lone file whose ending names no table format, as TREC's files do not.
        skipped: Where empty rows, titles and unread files are counted.
    """

    encoding: str | None = None
    sheet: str | None = None
    wanted: Literal["documents", "pairs", "queries", "judgments"] = "documents"
    headerless: tuple[str, ...] = ()
    plain: Reader | None = None
    skipped: Tally = field(default_factory=Tally)


def numbered(label: str, values: Iterable[Any]) -> Iterator[Record]:
    return ((f"{label} {number}", value) for number, value in enumerate(values, 1))
