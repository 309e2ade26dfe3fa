"""Passages as places in a document's text, and the windows of words that are cut where no tokenizer is known.

The windows are those of OpenSearch's `text_chunking` processor with `fixed_token_length`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from searchfit_core.corpus.words import has_words, most_words, word_starts

Passage = tuple[str, str, str, str, int]  # PASSAGE_COLUMNS and `start`.

LONGEST_REPEATED_TITLE = 300
"""In UTF-16 units, which is how the cluster measures a string."""


class Cut(NamedTuple):
    """A passage: its place in the document's text, and the title and headings that go before it."""

    start: int
    end: int
    trail: str = ""

    def of(self, text: str) -> str:
        body = text[self.start : self.end]
        return f"{self.trail} {body}" if self.trail else body


def passage_rows(doc_id: str, title: str, text: str, mark: str, cuts: Sequence[Cut]) -> Iterator[Passage]:
    """A document's passages. Where it has several, `mark` and a number follow its id."""
    for number, cut in enumerate(cuts, 1):
        passage_id = doc_id if len(cuts) == 1 else f"{doc_id}{mark}{number}"
        yield passage_id, doc_id, cut.trail if cut.start else title[: cut.end], cut.of(text), cut.start


@dataclass(frozen=True)
class Windows:
    words: int
    overlap: float

    def cuts(self, title: str, text: str) -> list[Cut]:
        spans = passage_spans(text, self.words, self.overlap)
        return [Cut(start, end, repeated_title(title) if start else "") for start, end in spans]

    def cuts_of(self, documents: Sequence[tuple[str, str]]) -> list[list[Cut]]:
        return [self.cuts(title, text) for title, text in documents]


def repeated_title(title: str) -> str:
    """What goes before each later passage of a document. A very long title would crowd out the passage."""
    return title if len(title.encode("utf-16-le")) <= 2 * LONGEST_REPEATED_TITLE else ""


def passage_spans(text: str, tokens: int, overlap: float) -> list[tuple[int, int]]:
    """Where each passage starts and ends. Together they cover the text, unless it has no words at all."""
    if len(text) <= tokens or most_words(text) <= tokens:
        return [(0, len(text))] if has_words(text) else []
    starts = word_starts(text)
    spans = []
    for first in range(0, len(starts), tokens - math.floor(tokens * overlap)):
        start = starts[first] if first else 0
        if first + tokens >= len(starts):
            spans.append((start, len(text)))
            break
        spans.append((start, starts[first + tokens]))
    return spans
