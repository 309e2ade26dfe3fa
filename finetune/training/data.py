"""What a search model is trained on, and which passages and queries each part of the recipe takes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from searchfit_core.corpus.sampling import SAMPLE_PASSAGES, random_sample, varied_sample
from searchfit_core.files import fingerprint, table_hash
from searchfit_core.pairs import Pairs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    """A corpus with its queries, and perhaps `real` pairs besides."""

    pairs: Pairs
    real: Pairs | None = None
    log: tuple[str, ...] = ()
    """Users' queries that come with no relevant passage."""

    def identity(self) -> list[Any]:
        """What tells this set from another."""
        tables = [table for one in (self.pairs, self.real) if one for table in (one.passages, one.queries)]
        tables += [one.negatives for one in (self.pairs, self.real) if one and len(one.negatives)]
        return [list(map(table_hash, tables)), self.pairs.manifest, self.log]

    def negatives(self) -> dict[str, list[str]]:
        """The texts of each query's hard negatives, in the order in which its file gave them."""
        found: dict[str, list[str]] = {}
        for one in filter(None, (self.pairs, self.real)):
            texts = one.negatives["passage_id"].map(one.asked_passages().set_index("id")["text"])
            for query, text in zip(one.negatives["query"], texts, strict=True):
                found.setdefault(query, []).append(text)
        return found


def usable_passages(pairs: Pairs, real: Pairs | None, most: int, seed: int) -> pd.DataFrame:
    """The passages that training may use. Of a large corpus: those with a query, and others up to `most`."""
    passages, most = pairs.passages, max(most, SAMPLE_PASSAGES)
    if len(passages) <= most:
        return passages
    named = passages["id"].isin(pairs.asked_passages()["id"])
    if real is not None:
        texts = real.passages["text"]
        named |= passages["text"].isin(texts) | passages["doc_id"].isin(texts)
    chosen = named.to_numpy(copy=True)
    if (room := most - chosen.sum()) > 0:
        others = np.flatnonzero(~chosen)
        chosen[others[random_sample(passages["id"].iloc[others], room, seed)]] = True
    logger.info("Training draws on %d of the %d passages.", chosen.sum(), len(passages))
    return passages[chosen]


def with_real_pairs(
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


def sample_passages(
    passages: pd.DataFrame, queries: pd.DataFrame, most: int | None, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A varied sample of the passages, and its queries, each with its passage's `row`."""
    if most is not None and len(passages) > most:
        logger.info("Training on a varied sample of %d of the %d passages.", most, len(passages))
        passages = _varied(passages, queries, most, seed)
    rows = queries["passage_id"].map(pd.Series(range(len(passages)), index=passages["id"]))
    return passages, queries[rows.notna().to_numpy()].assign(row=rows.dropna().to_numpy(int))


def with_log(queries: pd.DataFrame, log: Sequence[str], weight: float) -> pd.DataFrame:
    """Add real queries that have no passage. The teacher alone ranks for them."""
    logged = pd.DataFrame({"query": list(dict.fromkeys(log)), "kind": "logged", "weight": weight, "row": -1})
    return pd.concat([queries, logged]) if log else queries


def _varied(passages: pd.DataFrame, queries: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    """At most so many passages: first those with a real query, then with any, then the others.

    A larger `most` only adds to them.
    """
    if len(passages) <= most:
        return passages
    asked = passages["id"].isin(queries["passage_id"])
    real = passages["id"].isin(queries["passage_id"][queries["kind"] == "real"])
    parts: list[pd.DataFrame] = []
    for part in (passages[rows] for rows in (real, asked & ~real, ~asked)):
        if left := most - sum(map(len, parts)):
            parts.append(part.iloc[varied_sample(part["text"], left, seed)])
    return pd.concat(parts)
