"""TREC's topics and judgments. Older topics are SGML with tags left open, which no XML parser accepts."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from searchfit_core.readers.file import File, Reading, Record, numbered
from searchfit_core.readers.formats.grid import HEAD_LINES, grid_records

_TOPIC = re.compile(r"<(?:top|topic)(?=[\s>])", re.IGNORECASE)
_NUMBER = re.compile(r"""<(?:num|number|qid|id)>\s*(?:Number:)?\s*([^\s<]+)""", re.IGNORECASE)
_NUMBER_ATTRIBUTE = re.compile(r"""[^>]*\b(?:number|num|id)\s*=\s*["']?([^\s"'>]+)""", re.IGNORECASE)
# The shortest statement of the need that a topic has.
_TEXTS = [
    re.compile(rf"<(?:\w+-)?{tag}\b[^>]*>\s*(?:<!\[CDATA\[|Topic:|Description:)?([^<]*)", re.IGNORECASE)
    for tag in ("query", "title", "question", "desc(?:ription)?")
]


def has_topics(file: File) -> bool:
    return file.first_line.startswith("<") and bool(_TOPIC.search(file.text))


def read_topics(file: File, reading: Reading) -> Iterator[Record]:
    for where, topic in numbered(f"{file.name} topic", _TOPIC.split(file.text)[1:]):
        number = _NUMBER_ATTRIBUTE.match(topic) or _NUMBER.search(topic)
        found = (match[1].strip().removesuffix("]]>") for text in _TEXTS if (match := text.search(topic)))
        query = html.unescape(" ".join(next(filter(None, found), "").split()))
        yield where, {"id": number and number[1], "query": query}


def has_judgments(file: File) -> bool:
    """They are three or four cells a line, separated by any white space."""
    widths = {len(line.split()) for line in islice(file.lines(), HEAD_LINES)}
    return widths <= {0, 3, 4} and not set(file.first_line) & set(",;|")


def read_judgments(file: File, reading: Reading) -> Iterable[Record]:
    return grid_records(numbered(f"{file.name} line", map(str.split, file.lines())), reading)
