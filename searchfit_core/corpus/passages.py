"""Splitting a text as OpenSearch's `text_chunking` processor does with `fixed_token_length`.

Training and the cluster then embed the same passages.
"""

import math
from collections.abc import Sequence

import pandas as pd

from searchfit_core.corpus.documents import Document
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.words import has_words, most_words, word_starts
from searchfit_core.pairs import PASSAGE_COLUMNS
from searchfit_core.progress import progress

LONGEST_REPEATED_TITLE = 300
"""In UTF-16 units, which is how the cluster measures a string."""


def passage_table(documents: Sequence[Document], settings: CorpusSettings) -> pd.DataFrame:
    mark, rows = "#", []
    while any(mark in document.id for document in documents):  # No document's id can then be a passage's.
        mark *= 2
    with progress("Splitting documents", len(documents)) as advance:
        for doc_id, title, text in documents:
            spans = passage_spans(text, settings.passage_tokens, settings.passage_overlap)
            for number, (start, end) in enumerate(spans, 1):
                passage_id = doc_id if len(spans) == 1 else f"{doc_id}{mark}{number}"
                heading = repeated_title(title) if start else title[:end]
                passage = f"{heading} {text[start:end]}" if start and heading else text[start:end]
                rows.append((passage_id, doc_id, heading, passage, start))
            advance(1)
    return pd.DataFrame(rows, columns=[*PASSAGE_COLUMNS, "start"])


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
