"""Splitting a text as OpenSearch's `text_chunking` processor does with `fixed_token_length`.

Training and the cluster then embed the same passages.
"""

import math

from searchfit_core.corpus.words import has_words, most_words, word_starts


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
