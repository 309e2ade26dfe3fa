"""Choosing which passages are worth a slow model's time."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from searchfit_core.corpus.vocabulary import STOP_WORDS
from searchfit_core.corpus.words import words
from searchfit_core.files import fingerprint


def varied_sample(texts: Iterable[str], n: int, seed: int) -> list[int]:
    """The positions, in order, of `n` texts that cover many subjects.

    Each text draws a ticket from its own content, and the ticket worsens with every better one on the
    same subject. So a subject's share grows as the square root of its size, and copies come last. A
    larger `n` only adds to the sample, and a grown corpus brings only its new texts into it.
    """
    table = pd.DataFrame({"text": list(texts)})
    if n >= len(table):
        return list(range(len(table)))
    table["copy"] = table["text"].duplicated()
    table["subject"] = [_subject(text) for text in table["text"]]
    table["ticket"] = [float(int(fingerprint(seed, text), 16)) for text in table["text"]]
    table["ticket"] *= table.groupby(["subject", "copy"])["ticket"].rank(method="first")
    return sorted(table.sort_values(["copy", "ticket"]).index[:n].tolist())


def _subject(text: str) -> str:
    """The word that fills the most of the text's opening."""
    counts = Counter(word for word in words(text[:1000]) if word not in STOP_WORDS["en"])
    return max(counts, key=lambda word: counts[word] * len(word), default="")
