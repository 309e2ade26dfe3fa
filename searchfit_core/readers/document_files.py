"""Files that are one document each: plain text, Markdown and MDX, HTML and PDF."""

import io
import re
import tomllib
import unicodedata
import warnings
from dataclasses import replace
from typing import Any

import yaml
from bs4 import BeautifulSoup, CData, NavigableString, PageElement, Tag
from bs4.dammit import EncodingDetector

from searchfit_core.errors import import_extra
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record
from searchfit_core.readers.markup import INLINE_TAGS
from searchfit_core.readers.names import FRONT_MATTER, find_column
from searchfit_core.readers.rows import texts

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_ENTRY = re.compile(r"^(\w[\w-]*) *[:=](.*)(?:\n[ \t-].*)*", re.MULTILINE)
_HEADING = re.compile(r"\s*(?:# (.+)|(.+)\n=+$)", re.MULTILINE)
_CODE = re.compile(r"(^```.*?^```|`[^`\n]+`)", re.DOTALL | re.MULTILINE)
# A statement runs to the next blank line. A component's name starts with a capital.
_MDX = re.compile(
    r"^(?:import [^\n]*?(?:['\"]|\{\n)|export (?:const|default|function|let|\{))(?:.|\n(?!\n))*"
    r"|\{/\*(?:[^*]|\*(?!/))*\*/\}|</?[A-Z][\w.]*(?:\s(?:[^<>{]|\{[^{}]*\}|\{\{[^{}]*\}\})*)?/?>",
    re.MULTILINE,
)

_UNREAD_TAGS = ["script", "style", "template", "noscript", "iframe", "nav", "svg", "xml"]
_HEADING_TAGS = [f"h{level}" for level in range(1, 7)]
_HEADING_MARK = "\ud800"
"""No decoded text has half a character."""
# Text that Markdown would take for a heading, or for a block that hides the headings after it.
_BLOCK_START = re.compile(r"^(?:#|```|~~~|<)")
# A browser takes these for comments, and Python's parser refuses most of them.
_MARKED_SECTION = re.compile(r"<!\[(?!CDATA\[|endif\]--)[^<>]*>")

# Typesetters draw "fi" as one sign, which no one types in a search.
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# It breaks a word at the end of a line. Elsewhere some fonts give it for a real hyphen.
_SOFT_HYPHEN = re.compile(r"\xad *\n")


def read_text(file: File, reading: Reading) -> list[Record]:
    return _document(file, "", _whole_text(file))


def _whole_text(file: File) -> str:
    if file.size > limits.MAX_RECORD_BYTES or len(file.text) > limits.MAX_RECORD_CHARACTERS:
        raise limits.too_long(file.name)
    return file.text


def _document(file: File, title: str, text: str, **fields: Any) -> list[Record]:
    """The file's one record. `text` must not begin with `title`, since the two are joined later."""
    return [(file.name, {"_id": file.name, **({"title": title} if title else {}), "text": text, **fields})]


def read_markdown(file: File, reading: Reading) -> list[Record]:
    text, fields = _whole_text(file), {}
    if (front := _FRONT_MATTER.match(text)) and (
        parsed := _front_matter(front[1], front[2] or "")
    ) is not None:
        text = text[front.end() :]
        fields = {str(name): value for name, value in parsed.items()}
    if file.path.suffix == ".mdx":
        parts = _CODE.split(text)
        text = "".join(part if number % 2 else _MDX.sub("", part) for number, part in enumerate(parts))
    key = find_column((name for name in fields if not isinstance(fields[name], dict)), "title")
    title = " ".join(" ".join(texts(fields.pop(key))).split()) if key else ""
    if (heading := _HEADING.match(text)) and title in ("", named := (heading[1] or heading[2]).strip()):
        title, text = named, text[heading.end() :]
    return _document(file, title, text, **{FRONT_MATTER: fields})


def _front_matter(fence: str, block: str) -> dict[str, Any] | None:
    """None for prose between two rules. A value such as `1.10` or `No` stays text."""
    parsed: Any
    try:
        parsed = tomllib.loads(block, parse_float=str) if fence == "+++" else _yaml(block)
    except (tomllib.TOMLDecodeError, yaml.YAMLError, RecursionError):  # Often a colon in an unquoted title.
        if len(entries := list(_ENTRY.finditer(block))) == 1 and entries[0][0].strip() == block.strip():
            return {entries[0][1]: entries[0][2].strip(" \"'")}
        return {
            name: value for entry in entries for name, value in (_front_matter(fence, entry[0]) or {}).items()
        } or None
    return parsed if isinstance(parsed, dict) else None


def _yaml(block: str) -> Any:
    """Aliases can make a small block unfold without end, so a block with any gives only its flat values."""
    parsed = yaml.load(block, yaml.BaseLoader) or {}
    if isinstance(parsed, dict) and "*" in block and yaml.AliasToken in map(type, yaml.scan(block)):
        return {name: value for name, value in parsed.items() if _is_text(value)}
    return parsed


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(one, str) for one in value))


def read_html(file: File, reading: Reading) -> list[Record]:
    data = file.read()
    declared = EncodingDetector.find_declared_encoding(data, True)
    file = replace(file, open=lambda: io.BytesIO(data), declared=declared)
    # It warns of such things as a short page that looks like a file name.
    with limits.unpacking(file.name), warnings.catch_warnings(action="ignore"):
        page = BeautifulSoup(_MARKED_SECTION.sub("", _whole_text(file)), "html.parser")
    for tag in page.find_all(_UNREAD_TAGS):
        tag.extract()
    titles = [tag.extract() for tag in page.find_all("title")]
    title = next(filter(None, map(_visible_text, [*titles[:1], *page.find_all("h1", limit=1)])), "")
    link = page.select_one('link[rel="canonical" i][href]')
    address = {"url": link["href"]} if link else {}
    return _document(file, title, _with_headings(page, title), **address)


def _with_headings(page: Tag, title: str) -> str:
    """A page's text with its headings as Markdown has them, so that it is cut and linked at its sections."""
    tags = [tag for tag in page.find_all(_HEADING_TAGS) if not tag.find_parent(_HEADING_TAGS)]
    headings = []
    for tag in tags:
        name = _visible_text(tag).rstrip(
            "¶#\u200b "
        )  # Site generators end a heading with a sign that links to it.
        if name and not (tag.name == "h1" and name == title):
            headings.append(f"{'#' * int(tag.name[1])} {name}{_anchor(tag, name)}")
            tag.replace_with(_HEADING_MARK)
    first, *bodies = _visible_text(page).split(_HEADING_MARK)
    blocks = [f"{first} ".removeprefix(f"{title} ").strip()]
    for heading, body in zip(headings, bodies, strict=True):
        blocks += [heading, _BLOCK_START.sub(r"\\\g<0>", body.strip())]
    return "\n\n".join(filter(None, blocks))


def _anchor(heading: Tag, name: str) -> str:
    """Its id or its section's, where the name does not give it."""
    section = heading.parent if heading.parent and heading.parent.name == "section" else heading
    key = heading.get("id") or section.get("id")
    return f" {{#{key}}}" if key and key != name.lower().replace(" ", "-") else ""


def _visible_text(tag: Tag) -> str:
    """The text of a tag, without the soft hyphens that mark where a line may break."""
    return " ".join("".join(map(_node_text, tag.descendants)).replace("\xad", "").split())


def _node_text(node: PageElement) -> str:
    """A node's own text, after a space if a block starts or ends there: <b>in</b>line tags part no words."""
    edge = any(isinstance(tag, Tag) and tag.name not in INLINE_TAGS for tag in (node, node.previous_sibling))
    text = str(node) if type(node) in (NavigableString, CData) else ""
    return f" {text}" if edge else text


def read_pdf(file: File, reading: Reading) -> list[Record]:
    with limits.unpacking(file.name):
        pages = import_extra("pypdf", "files").PdfReader(io.BytesIO(file.read())).pages
        found = [page.extract_text() for page in pages]
    for number, text in enumerate(found, 1):
        if not text.strip():
            reading.skipped.add("a page with no text layer; a scan needs OCR", f"{file.name} page {number}")
    return _document(file, "", _SOFT_HYPHEN.sub("", "\n".join(found)).translate(_LIGATURES))
