"""HTML pages."""

import io
import warnings
from dataclasses import replace

from bs4 import BeautifulSoup, NavigableString, PageElement, Tag
from bs4.dammit import EncodingDetector

from searchfit_core.corpus.markup import INLINE_TAGS
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.text import document, whole_text

_UNREAD_TAGS = ["title", "script", "style", "template", "noscript", "nav", "svg"]


def read(file: File, reading: Reading) -> list[Record]:
    data = file.read()
    declared = EncodingDetector.find_declared_encoding(data, True)
    file = replace(file, open=lambda: io.BytesIO(data), declared=declared)
    with warnings.catch_warnings(action="ignore"):  # Such as that a short page looks like a file name.
        page = BeautifulSoup(whole_text(file), "html.parser")
    heading = page.find("title") or page.find("h1")
    title = " ".join(heading.get_text().split()) if heading else ""
    for tag in page.find_all(_UNREAD_TAGS):
        tag.extract()
    text = " ".join("".join(map(_shown, page.descendants)).split())
    return document(file, title, f"{text} ".removeprefix(f"{title} "))


def _shown(node: PageElement) -> str:
    """A node's own text, after a space if a block starts or ends there: <b>in</b>line tags part no words."""
    edge = any(isinstance(tag, Tag) and tag.name not in INLINE_TAGS for tag in (node, node.previous_sibling))
    return " " * edge + (str(node) if type(node) is NavigableString else "")
