"""Choosing which passages are worth a slow model's time."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import pandas as pd

from searchfit_core.corpus.vocabulary import STOP_WORDS
from searchfit_core.corpus.words import words
from searchfit_core.files import fingerprint, table_rows

SAMPLE_PASSAGES = 20_000
"""A corpus of no more passages than this is never sampled for its size."""
POOL_PASSAGES = 2 * SAMPLE_PASSAGES
"""Evaluation searches the whole of a corpus up to this size, and a pool of about this size from a larger."""
# Finding a text's subject is slow, so in a larger corpus only a random choice of this many compete.
MOST_COMPARED = 100_000


def varied_sample(texts: Sequence[str] | pd.Series, n: int, seed: int) -> list[int]:
    """The positions, in order, of `n` texts that cover many subjects.

    Each text draws a ticket from its own content, and the ticket worsens with every better one on the
    same subject. So a subject's share grows as the square root of its size, and copies come last. Up to
    MOST_COMPARED, a larger `n` only adds to the sample, and a grown corpus brings only new texts into it.
    """
    if n >= len(texts):
        return list(range(len(texts)))
    texts = pd.Series(texts, dtype=str).reset_index(drop=True)
    table = texts.iloc[random_sample(texts, max(n, MOST_COMPARED), seed)].to_frame("text")
    table["copy"] = table["text"].duplicated()
    table["subject"] = [_subject(text) for text in table["text"]]
    table["ticket"] = [float(int(fingerprint(seed, text), 16)) for text in table["text"]]
    table["ticket"] *= table.groupby(["subject", "copy"])["ticket"].rank(method="first")
    return sorted(table.sort_values(["copy", "ticket"]).index[:n].tolist())


def random_sample(texts: pd.Series, n: int, seed: int) -> np.ndarray:
    """The positions, in order, of `n` texts that are chosen by their content alone. Copies come last."""
    if n >= len(texts):
        return np.arange(len(texts))
    hashes = (blake2b(f"{seed} {text}".encode(), digest_size=8) for (text,) in table_rows(texts.to_frame()))
    tickets = np.fromiter((int.from_bytes(one.digest()) for one in hashes), np.uint64, len(texts))
    return np.sort(np.lexsort((tickets, pd.Series(tickets).duplicated()))[:n])


def _subject(text: str) -> str:
    """The word that fills the most of the text's opening."""
    counts = Counter(word for word in words(text[:1000]) if word not in STOP_WORDS["en"])
    return max(counts, key=lambda word: counts[word] * len(word), default="")
