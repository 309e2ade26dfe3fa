"""What a format's reader takes and gives."""

import codecs
import io
import re
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Any, Literal

import chardet
from bs4.dammit import UnicodeDammit

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.rows import Tally
from searchfit_core.scratch import scratch_copy

Record = tuple[str, Any]  # Where it is, for messages, and its value: usually a dict.
Line = tuple[str, list[str]]  # Where it is, and its trimmed cells.
Reader = Callable[["File", "Reading"], Iterable[Record]]

BLOCK = 2**16
HEAD_LINES = 30
OTHER_ENCODING = "Save it as UTF-8 or, for a corpus, name its encoding with --encoding."
_LATIN_1 = ["iso-8859-1", "latin1"]  # On the web these names mean Windows-1252.
_ACCENTED_WORD = re.compile(rb"[A-Za-z\x80-\xff][\x80-\xff]|[\x80-\xff][A-Za-z]")


class EncodingError(SearchfitError):
    """A file is in an encoding that must be named, as the others of its folder probably are."""


@dataclass(frozen=True)
class File:
    """A file on disk, in a zip or in a bucket. Within a folder, `name` is its path from the top.

    `encoding` is the one that the user named, and `declared` the one that the file's own format names.
    A file that is read in neither, and is not Unicode, is counted in `guessed`.
    """

    name: str
    open: Callable[[], IO[bytes]]
    encoding: str | None = None
    declared: str | None = None
    guessed: Tally | None = None

    @property
    def path(self) -> PurePosixPath:
        """The name in lower case and without `.gz`, for its stem and suffix."""
        return PurePosixPath(self.name.lower().removesuffix(".gz"))

    @cached_property
    def stream(self) -> IO[bytes]:
        """The unpacked bytes, open for as long as this object lives. Seek before reading."""
        with self._reading():
            stream = self.open()
            if not stream.seekable():  # A pipe.
                with stream as pipe:
                    stream = scratch_copy(limits.blocks(pipe))
            if stream.read(2) == b"\x1f\x8b":
                with stream as packed:
                    stream = scratch_copy(limits.gunzip(self.name, packed))
        weakref.finalize(self, stream.close)
        return stream

    @property
    def size(self) -> int:
        return limits.size_of(self.stream)

    @property
    def signature(self) -> bytes:
        return self._bytes(0, 8)

    def head(self, count: int) -> bytes:
        return self._bytes(0, count)

    def read(self) -> bytes:
        limits.check_whole(self.name, self.size)
        return self._bytes(0, self.size)

    @cached_property
    def text(self) -> str:
        limits.check_whole(self.name, self.size)
        return "".join(self.pieces())

    @property
    def opening(self) -> str:
        return next(self.pieces(), "")[:2000]

    @property
    def first_line(self) -> str:
        return self.opening.strip().partition("\n")[0]

    def pieces(self) -> Iterator[str]:
        """The text, a block at a time, with every line ending as a newline."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self._codec)(), translate=True)
        size, line = self.size, 1
        for start in range(0, size, BLOCK):
            try:
                piece = decoder.decode(self._bytes(start, BLOCK), final=start + BLOCK >= size)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    line += error.object.count(b"\n", 0, error.start)
                raise SearchfitError(
                    f"{self.name} line {line} is not text in {self._codec}. {OTHER_ENCODING}"
                ) from error
            if not start and piece.count("\0", 0, 1000) > min(len(piece), 1000) / 10:
                raise SearchfitError(f"{self.name} is full of zero bytes, so is not text. {OTHER_ENCODING}")
            line += piece.count("\n")
            yield piece if start else piece.removeprefix("\ufeff")

    def lines(self) -> Iterator[str]:
        """Lines with their endings. `str.splitlines` would also break at U+2028 and the like."""
        begun: list[str] = []
        number = 1
        for piece in self.pieces():
            *ended, rest = piece.split("\n")
            if ended:
                ended[0], begun = "".join([*begun, ended[0]]), []
                number += len(ended)
                # Joining files leaves their byte-order marks at the starts of lines.
                yield from (line.removeprefix("\ufeff") + "\n" for line in ended)
            begun.append(rest)
            if len(begun) * BLOCK > limits.MAX_RECORD_BYTES:
                raise limits.too_long(f"{self.name} line {number}")
        if last := "".join(begun):
            yield last.removeprefix("\ufeff")

    @cached_property
    def _codec(self) -> str:
        if self.encoding:
            return self.encoding
        found = UnicodeDammit(
            sample := self._sample(),
            user_encodings=["utf-8", self.declared or "windows-1252", "windows-1252"],
            exclude_encodings=_LATIN_1,
        ).original_encoding
        name = codecs.lookup(found or "utf-8").name
        if name.startswith("utf") or self.declared in (found, *_LATIN_1):
            return name
        if (likely := _likelier_than_western(sample) if name == "cp1252" else name) is not None:
            raise EncodingError(
                f"{self.name} is not in UTF-8, and reads more like {likely} than Windows-1252. "
                f"{OTHER_ENCODING}"
            )
        if self.guessed:
            self.guessed.add(name, self.name)
        return name

    def _sample(self) -> bytes:
        """The first block that is more than ASCII, and enough of the next not to end inside a character."""
        blocks = (self._bytes(start, BLOCK) for start in range(0, self.size, BLOCK))
        sample = bytearray(next((block for block in blocks if not block.isascii()), b""))
        while not sample[-2:].isascii() and (more := self.stream.read(16)):
            sample += more
        return bytes(sample) + b"  "  # The library misjudges nothing, or a lone byte-order mark.

    def _bytes(self, start: int, count: int) -> bytes:
        with self._reading():
            self.stream.seek(start)
            return self.stream.read(count)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SearchfitError(f"Cannot read {self.name}: {error.strerror}. Check the file.") from error


@dataclass(frozen=True)
class Reading:
    """How to read a source.

    Attributes:
        wanted: What to take from a file that holds several things, as SQuAD's does.
        headerless: Names for the columns of tuples, and of a table whose first line has no name that we
            know. The last may be absent. Without them, such columns are "column 1", "column 2" and so on.
        plain: The reader of a lone file whose ending names no table format, as TREC's files do not.
        skipped: Where empty rows, titles and unread files are counted.
        guessed: Where files are counted under the encoding that was guessed for them.
    """

    encoding: str | None = None
    sheet: str | None = None
    wanted: Literal["documents", "pairs", "queries", "judgments"] = "documents"
    headerless: tuple[str, ...] = ()
    plain: Reader | None = None
    skipped: Tally = field(default_factory=Tally)
    guessed: Tally = field(default_factory=Tally)


def _likelier_than_western(sample: bytes) -> str | None:
    """An encoding that suits the lines with accented words at least twice as well as Windows-1252."""
    lines = b"\n".join(filter(_ACCENTED_WORD.search, sample.splitlines()))
    found = {one["encoding"]: one["confidence"] for one in chardet.detect_all(lines, ignore_threshold=True)}
    best, western = next(iter(found)), lines.decode("cp1252")
    alike = (fit for name, fit in found.items() if not name or lines.decode(name, "replace") == western)
    return best if found[best] > 2 * max(alike, default=0) else None


def numbered(label: str, values: Iterable[Any]) -> Iterator[Record]:
    return ((f"{label} {number}", value) for number, value in enumerate(values, 1))
