"""Plain text, and what the other files that are one document each share."""

from typing import Any

from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record


def read(file: File, reading: Reading) -> list[Record]:
    return document(file, "", whole_text(file))


def whole_text(file: File) -> str:
    if file.size > limits.MAX_RECORD_BYTES or len(file.text) > limits.MAX_RECORD_CHARACTERS:
        raise limits.too_long(file.name)
    return file.text


def document(file: File, title: str, text: str, **fields: Any) -> list[Record]:
    """A title that opens the document is left out of its text, since the two are joined later."""
    return [(file.name, {"_id": file.name, **({"title": title} if title else {}), "text": text, **fields})]
