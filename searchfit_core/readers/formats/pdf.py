"""The text layer of a PDF."""

import io
import re
import unicodedata

from searchfit_core.errors import import_extra
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.text import document

# Typesetters draw "fi" as one sign, which no one types in a search.
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# It breaks a word at the end of a line. Elsewhere some fonts give it for a real hyphen.
_SOFT_HYPHEN = re.compile(r"\xad *\n")


def read(file: File, reading: Reading) -> list[Record]:
    with limits.unpacking(file.name):
        pages = import_extra("pypdf", "files").PdfReader(io.BytesIO(file.read())).pages
        texts = [page.extract_text() for page in pages]
    for number, text in enumerate(texts, 1):
        if not text.strip():
            reading.skipped.add("a page with no text layer; a scan needs OCR", f"{file.name} page {number}")
    return document(file, "", _SOFT_HYPHEN.sub("", "\n".join(texts)).translate(_LIGATURES))
