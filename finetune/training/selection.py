"""Which passages and queries each part of the recipe trains on."""

import logging

import pandas as pd

from searchfit_core.corpus.sampling import varied_sample
from searchfit_core.files import fingerprint
from searchfit_core.pairs import Pairs

logger = logging.getLogger(__name__)

# A passage that the head starts from scores lower than one it has not seen, so a mix of the two ranks badly.
# The start is cheap beside the training, and takes as many passages as memory allows.
START_PASSAGES = 100_000


def start_size(corpus: int, head_passages: int) -> int:
    """How many of the corpus's passages the head starts from, with a time budget or without."""
    return min(corpus, max(START_PASSAGES, head_passages))


def with_real(
    passages: pd.DataFrame, queries: pd.DataFrame, real: Pairs | None, weight: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the real pairs. Each names its passage by text or document id; a new text joins the corpus."""
    queries = queries.assign(weight=1.0)
    if real is None:
        return passages, queries
    known = dict(zip(passages["text"], passages["id"], strict=True))
    known |= passages.drop_duplicates("doc_id").set_index("doc_id")["id"].to_dict()
    ids = [known.get(text) or f"real-{fingerprint(text)}" for text in real.passages["text"]]
    renamed = real.kept()["passage_id"].map(dict(zip(real.passages["id"], ids, strict=True)))
    passages = pd.concat([passages, real.passages.assign(id=ids, doc_id=ids)], ignore_index=True)
    return passages.drop_duplicates("id"), pd.concat(
        [queries, real.kept().assign(passage_id=renamed, weight=weight)]
    )


def sample(
    passages: pd.DataFrame, queries: pd.DataFrame, most: int | None, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A varied sample of the passages, and its queries, each with its passage's `row`."""
    if most is not None and len(passages) > most:
        logger.info("Training on a varied sample of %d of the %d passages.", most, len(passages))
        passages = varied(passages, queries, most, seed)
    rows = queries["passage_id"].map(pd.Series(range(len(passages)), index=passages["id"]))
    return passages, queries[rows.notna().to_numpy()].assign(row=rows.dropna().to_numpy(int))


def varied(passages: pd.DataFrame, queries: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    """At most so many passages: first those with a real query, then with any, then the others `encoded`.

    A larger `most` only adds to them.
    """
    if len(passages) <= most:
        return passages
    asked, encoded = passages["id"].isin(queries["passage_id"]), passages["encoded"]
    real = passages["id"].isin(queries["passage_id"][queries["kind"] == "real"])
    parts: list[pd.DataFrame] = []
    for part in (passages[rows] for rows in (real, asked & ~real, encoded & ~asked, ~encoded)):
        if left := most - sum(map(len, parts)):
            parts.append(part.iloc[varied_sample(part["text"], left, seed)])
    return pd.concat(parts)
