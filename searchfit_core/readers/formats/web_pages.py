"""HTML pages."""

import io
import re
import warnings
from dataclasses import replace

from bs4 import BeautifulSoup, CData, NavigableString, PageElement, Tag
from bs4.dammit import EncodingDetector

from searchfit_core.corpus.markup import INLINE_TAGS
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.formats.text import document, whole_text

_UNREAD_TAGS = ["script", "style", "template", "noscript", "iframe", "nav", "svg", "xml"]
# A browser takes these for comments, and Python's parser refuses most of them.
_MARKED_SECTION = re.compile(r"<!\[(?!CDATA\[|endif\]--)[^<>]*>")


def read(file: File, reading: Reading) -> list[Record]:
    data = file.read()
    declared = EncodingDetector.find_declared_encoding(data, True)
    file = replace(file, open=lambda: io.BytesIO(data), declared=declared)
    # It warns of such things as a short page that looks like a file name.
    with limits.unpacking(file.name), warnings.catch_warnings(action="ignore"):
        page = BeautifulSoup(_MARKED_SECTION.sub("", whole_text(file)), "html.parser")
    for tag in page.find_all(_UNREAD_TAGS):
        tag.extract()
    titles = [tag.extract() for tag in page.find_all("title")]
    title = next(filter(None, map(_text, [*titles[:1], *page.find_all("h1", limit=1)])), "")
    return document(file, title, f"{_text(page)} ".removeprefix(f"{title} "))


def _text(tag: Tag) -> str:
    """A soft hyphen only says where a line may break."""
    return " ".join("".join(map(_shown, tag.descendants)).replace("\xad", "").split())


def _shown(node: PageElement) -> str:
    """A node's own text, after a space if a block starts or ends there: <b>in</b>line tags part no words."""
    edge = any(isinstance(tag, Tag) and tag.name not in INLINE_TAGS for tag in (node, node.previous_sibling))
    return " " * edge + (str(node) if type(node) in (NavigableString, CData) else "")
