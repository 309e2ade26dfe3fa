"""Which queries are kept from training so that they can judge it."""

import pandas as pd

from searchfit_core.files import fingerprint
from searchfit_core.pairs import Pairs

SHARE = 0.1
MOST_DOCUMENTS = 200
FEWEST_DOCUMENTS = 3


def with_documents(pairs: Pairs, toxic_cutoff: float | None) -> pd.DataFrame:
    """The kept queries, each with the `doc_id` of its passage."""
    queries = pairs.kept(toxic_cutoff)
    return queries.assign(doc_id=queries["passage_id"].map(pairs.passages.set_index("id")["doc_id"]))


def choose_documents(queries: pd.DataFrame, seed: int) -> list[str]:
    """The documents whose queries are held out.

    Questions resemble real queries most, and a generator may have written them for few documents, so up to
    half of those documents come first.
    """
    documents = sorted(queries["doc_id"].unique(), key=lambda key: fingerprint(seed, key))
    if len(documents) < FEWEST_DOCUMENTS:
        return []
    asked = set(queries["doc_id"][queries["kind"] == "question"])
    first = [key for key in documents if key in asked][: len(asked) // 2]
    rest = [key for key in documents if key not in asked]
    return (first + rest)[: min(MOST_DOCUMENTS, max(1, round(SHARE * len(documents))))]


def split(queries: pd.DataFrame, held_out: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Queries to train on, and queries to judge by. No wording is in both."""
    held = queries["doc_id"].isin(held_out)
    wording = queries["query"].str.casefold()
    return queries[~held], queries[held & ~wording.isin(wording[~held])]
