"""Splitting a text as OpenSearch's `text_chunking` processor does with `fixed_token_length`.

Training and the cluster then embed the same passages.
"""

import math
from collections.abc import Iterator

from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.words import has_words, most_words, word_starts

Passage = tuple[str, str, str, str, int]  # PASSAGE_COLUMNS and `start`.

LONGEST_REPEATED_TITLE = 300
"""In UTF-16 units, which is how the cluster measures a string."""


def split(doc_id: str, title: str, text: str, mark: str, settings: CorpusSettings) -> Iterator[Passage]:
    """A document's passages. Where it has several, `mark` and a number follow its id."""
    spans = passage_spans(text, settings.passage_tokens, settings.passage_overlap)
    for number, (start, end) in enumerate(spans, 1):
        passage_id = doc_id if len(spans) == 1 else f"{doc_id}{mark}{number}"
        heading = repeated_title(title) if start else title[:end]
        passage = f"{heading} {text[start:end]}" if start and heading else text[start:end]
        yield passage_id, doc_id, heading, passage, start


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
