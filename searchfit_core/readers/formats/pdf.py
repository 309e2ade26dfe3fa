"""The text layer of a PDF."""

import io
import unicodedata

from searchfit_core.errors import import_extra
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.text import document

# Typesetters draw "fi" as one sign, which no one types in a search.
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


def read(file: File, reading: Reading) -> list[Record]:
    with limits.unpacking(file.name):
        pages = import_extra("pypdf", "files").PdfReader(io.BytesIO(file.read())).pages
        return document(file, "", "\n".join(page.extract_text() for page in pages).translate(_LIGATURES))
