"""Files that are one document each: text, Markdown, HTML and PDF."""

import io
import re
import warnings

from bs4 import BeautifulSoup, NavigableString, PageElement, Tag

from searchfit_core.corpus.markup import INLINE_TAGS
from searchfit_core.errors import import_extra
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record

_FRONT_MATTER = re.compile(r"---\n(\w[^\n:]*:.*?)\n---\n", re.DOTALL)
_UNREAD_TAGS = ["title", "script", "style", "template", "noscript", "nav", "svg"]


def read_text(file: File, reading: Reading) -> list[Record]:
    return _document(file, "", _text(file))


def read_markdown(file: File, reading: Reading) -> list[Record]:
    title, text = "", _text(file)
    if front := _FRONT_MATTER.match(text):
        named = re.search(r"^title:(.*)", front[1], re.MULTILINE)
        title, text = named[1].strip(" \"'") if named else "", text[front.end() :]
    heading = re.match(r"\s*# (.+)", text)
    if heading and title in ("", heading[1].strip()):
        title, text = heading[1].strip(), text[heading.end() :]
    return _document(file, title, text)


def read_html(file: File, reading: Reading) -> list[Record]:
    with warnings.catch_warnings(action="ignore"):  # Such as that a short page looks like a file name.
        page = BeautifulSoup(_text(file), "html.parser")
    heading = page.find("title") or page.find("h1")
    title = " ".join(heading.get_text().split()) if heading else ""
    for tag in page.find_all(_UNREAD_TAGS):
        tag.extract()
    text = " ".join("".join(map(_shown, page.descendants)).split())
    return _document(file, title, f"{text} ".removeprefix(f"{title} "))


def _shown(node: PageElement) -> str:
    """A node's own text, after a space if a block starts or ends there: <b>in</b>line tags part no words."""
    edge = any(isinstance(tag, Tag) and tag.name not in INLINE_TAGS for tag in (node, node.previous_sibling))
    return " " * edge + (str(node) if type(node) is NavigableString else "")


def read_pdf(file: File, reading: Reading) -> list[Record]:
    with limits.unpacking(file.name):
        pages = import_extra("pypdf", "files").PdfReader(io.BytesIO(file.read())).pages
        return _document(file, "", "\n".join(page.extract_text() for page in pages))


def _text(file: File) -> str:
    if len(file.text) > limits.MAX_RECORD_CHARACTERS:
        raise limits.too_long(file.name)
    return file.text


def _document(file: File, title: str, text: str) -> list[Record]:
    """A title that opens the document is left out of its text, since the two are joined later."""
    return [(file.name, {"_id": file.name, **({"title": title} if title else {}), "text": text})]
