"""Files that are one document each: text, Markdown, HTML and PDF."""

import io
import re
import warnings

from bs4 import BeautifulSoup, NavigableString, PageElement, Tag

from searchfit_core.errors import import_extra
from searchfit_core.readers import limits
from searchfit_core.readers.text import decode

SUFFIXES = {".txt", ".text", ".rst", ".md", ".markdown", ".html", ".htm", ".pdf"}

_FRONT_MATTER = re.compile(r"---\n(\w[^\n:]*:.*?)\n---\n", re.DOTALL)
_UNREAD_TAGS = ["title", "script", "style", "template", "noscript", "nav", "svg"]
_INLINE_TAGS = {
    *("a", "abbr", "b", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark", "q", "s", "samp"),
    *("small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr"),
}


def title_and_text(name: str, suffix: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    """A title that opens the document is left out of its text, since the two are joined later."""
    if suffix == ".pdf":
        return "", _pdf(name, data)
    text = decode(name, data, encoding)
    if len(text) > limits.MAX_RECORD_CHARACTERS:
        raise limits.too_long(name)
    if suffix in (".html", ".htm"):
        return _html(text)
    return _markdown(text) if suffix in (".md", ".markdown") else ("", text)


def _markdown(text: str) -> tuple[str, str]:
    title = ""
    if front := _FRONT_MATTER.match(text):
        named = re.search(r"^title:(.*)", front[1], re.MULTILINE)
        title, text = named[1].strip(" \"'") if named else "", text[front.end() :]
    heading = re.match(r"\s*# (.+)", text)
    if heading and title in ("", heading[1].strip()):
        return heading[1].strip(), text[heading.end() :]
    return title, text


def _html(markup: str) -> tuple[str, str]:
    with warnings.catch_warnings(action="ignore"):  # Such as that a short page looks like a file name.
        page = BeautifulSoup(markup, "html.parser")
    heading = page.find("title") or page.find("h1")
    title = " ".join(heading.get_text().split()) if heading else ""
    for tag in page.find_all(_UNREAD_TAGS):
        tag.extract()
    text = " ".join("".join(map(_shown, page.descendants)).split())
    return title, f"{text} ".removeprefix(f"{title} ")


def _shown(node: PageElement) -> str:
    """A node's own text, after a space if a block starts or ends there: <b>in</b>line tags part no words."""
    edge = any(isinstance(tag, Tag) and tag.name not in _INLINE_TAGS for tag in (node, node.previous_sibling))
    return " " * edge + (str(node) if type(node) is NavigableString else "")


def _pdf(name: str, data: bytes) -> str:
    pypdf = import_extra("pypdf", "files")
    try:
        return "\n".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages)
    except Exception as error:  # A broken PDF raises errors of many built-in types as well as pypdf's own.
        raise limits.damaged(name, error) from error
