"""RSS and Atom feeds, such as Google Merchant's, an item at a time."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bs4.dammit import EncodingDetector

from searchfit_core.errors import SearchfitError
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record, numbered

SUFFIXES = (".xml", ".rss", ".atom")
OPENING = 4000
_ROOT = re.compile(rb"<(?:\w+:)?(?:rss|feed|RDF)[\s>]")
_GOOGLE = "http://base.google.com/ns/1.0"
_ITEMS = ("item", "entry")
_OTHER_NAMES = {"guid": "id", "content:encoded": "content"}


def is_feed(file: File) -> bool:
    return bool(_ROOT.search(file.head(OPENING).replace(b"\0", b"")))  # UTF-16 has a zero beside each.


def read_feed(file: File, reading: Reading) -> Iterator[Record]:
    return numbered(f"{file.name} item", map(_fields, _Items(_as_declared(file))))


def _as_declared(file: File) -> File:
    return replace(file, declared=EncodingDetector.find_declared_encoding(file.head(OPENING).lstrip()))


class _Items:
    """A feed's items. Entities are refused, so it can neither name another file nor unfold without end."""

    def __init__(self, file: File) -> None:
        self.file, self.depth, self.size = file, 0, 0
        self.builder, self.finished = TreeBuilder(), list[Element]()
        self.google: set[str] = set()
        self.parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse
        parser.buffer_text = parser.specified_attributes = True

    def __iter__(self) -> Iterator[Element]:
        pieces = self.file.pieces()
        try:
            for piece in chain([next(pieces).lstrip()], filter(None, pieces), [""]):
                self.parser.Parse(piece, not piece)
                yield from self.finished
                self.finished.clear()
        except expat.ExpatError as error:
            raise SearchfitError(
                f"{self._where()}: not valid XML ({expat.ErrorString(error.code)}). Export the feed again, "
                "with each & and < in a text written as &amp; and &lt;."
            ) from error

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.google |= {name.removeprefix("xmlns:") for name in attributes if attributes[name] == _GOOGLE}
        if self.depth or tag.rpartition(":")[2] in _ITEMS:
            self.depth += 1
            self.builder.start(self._named(tag), attributes)
            self._count(len(tag))
            if self.depth > limits.MAX_NESTING:
                raise limits.too_deep(self._where())

    def _end(self, tag: str) -> None:
        if self.depth:
            self.depth -= 1
            element = self.builder.end(self._named(tag))
            if not self.depth:
                self.finished.append(element)
                self.builder, self.size = TreeBuilder(), 0

    def _named(self, tag: str) -> str:
        """Merchant's fields under `g:`, whichever prefix the feed gives them."""
        prefix, _, name = tag.rpartition(":")
        return f"g:{name}" if prefix in self.google else tag

    def _text(self, text: str) -> None:
        if self.depth:
            self.builder.data(text)
            self._count(len(text))

    def _count(self, characters: int) -> None:
        self.size += characters
        if self.size > limits.MAX_RECORD_CHARACTERS:
            raise limits.too_long(self._where())

    def _refuse(self, name: str, *_: Any) -> None:
        raise SearchfitError(
            f"{self._where()}: searchfit reads no XML entity such as {name[:40]!r}. Write out its text, and "
            "remove the DOCTYPE."
        )

    def _where(self) -> str:
        return f"{self.file.name} line {self.parser.CurrentLineNumber}"


def _fields(item: Element) -> dict[str, Any]:
    """Children by name. Merchant's `g:id` comes before the feed's own `id`, and that before a `media:id`."""
    ranked: dict[str, dict[int, list[Any]]] = {}
    for child in item:
        prefix, _, name = _OTHER_NAMES.get(child.tag, child.tag).rpartition(":")
        rank = 0 if prefix == "g" else 2 if prefix else 1
        if child.get("rel", "alternate") == "alternate" and (value := _value(child)):
            ranked.setdefault(name, {}).setdefault(rank, []).append(value)
    best = {name: found[min(found)] for name, found in ranked.items()}
    return {name: values if len(values) > 1 else values[0] for name, values in best.items()}


def _value(element: Element) -> Any:
    text = (element.text or "").strip()
    is_prose = element.tag.rpartition(":")[2] in ("title", "description", "summary", "content", "encoded")
    if len(element) and (text or is_prose):
        return " ".join(" ".join(element.itertext()).split())
    return _fields(element) if len(element) else text or element.get("href") or element.get("term")
