"""Turning a file's bytes into text and lines."""

import re
from collections.abc import Iterator

from bs4.dammit import UnicodeDammit

from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger

_WAY_OUT = "Save it as UTF-8 or, for a corpus, pass --encoding."


def decode(name: str, data: bytes, encoding: str | None = None) -> str:
    """A file's text, with every line ending as a newline."""
    if not data:
        return ""
    decoded = UnicodeDammit(data, [encoding] if encoding else [], user_encodings=["utf-8", "windows-1252"])
    text, used = decoded.unicode_markup, decoded.original_encoding or ""
    expected = (encoding.lower(),) if encoding else ("utf-", "windows-1252")
    if text is None or text.count("\0", 0, 1000) > min(len(text), 1000) / 10 or not used.startswith(expected):
        raise SearchfitError(
            f"{name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. {_WAY_OUT}"
        )
    if not encoding and not used.startswith("utf-"):
        logger.warning("%s is not UTF-8, so it was read as Windows-1252. Wrong letters? %s", name, _WAY_OUT)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def lines(text: str) -> Iterator[str]:
    """Lines with their endings, one at a time. `str.splitlines` would also break at U+2028 and the like."""
    return (match[0] for match in re.finditer(r".+\n?|\n", text))
