"""Which queries are kept from training so that they can judge it."""

from collections.abc import Sequence

import pandas as pd

from finetune.training.record import Training
from searchfit_core.files import fingerprint
from searchfit_core.pairs import GENERATED, Pairs

SHARE = 0.1
MOST_DOCUMENTS = 200
FEWEST_DOCUMENTS = 3
MOST_QUERIES = 200
# A tenth of fewer could show nothing, so they are better spent on training.
FEWEST_EXTRA_QUERIES = 100
MANY_WITH_SEVERAL = 0.2


def with_documents(pairs: Pairs, toxic_cutoff: float | None) -> pd.DataFrame:
    """The kept queries, each with the `doc_id` of its passage."""
    queries = pairs.kept(toxic_cutoff)
    return queries.assign(doc_id=queries["passage_id"].map(pairs.asked_passages().set_index("id")["doc_id"]))


def choose_documents(queries: pd.DataFrame, seed: int) -> list[str]:
    """The documents whose queries are held out.

    Questions resemble real queries most, and a generator may have written them for few documents, so up to
    half of those documents come first.
    """
    documents = sorted(queries["doc_id"].unique(), key=lambda key: fingerprint(seed, key))
    if len(documents) < FEWEST_DOCUMENTS or _like_a_click_log(queries):
        return []
    asked = set(queries["doc_id"][queries["kind"] == GENERATED])
    first = [key for key in documents if key in asked][: len(asked) // 2]
    rest = [key for key in documents if key not in asked]
    return (first + rest)[: min(MOST_DOCUMENTS, max(1, round(SHARE * len(documents))))]


def split(
    queries: pd.DataFrame, held_out: list[str], indexed: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Queries to train on, and queries to judge by. No wording is in both.

    Where generated queries are `indexed`, a document would rank worse without them, so it gives up only one.
    """
    held = queries["doc_id"].isin(held_out)
    if indexed:
        spare = queries[held & (queries["kind"] == GENERATED)]
        lots = spare.assign(lot=spare["query"].map(fingerprint)).sort_values("lot")
        held = queries.index.isin(lots.drop_duplicates("doc_id").index)
    wording = queries["query"].str.casefold()
    return queries[~held], queries[held & ~wording.isin(wording[~held])]


def of_run(pairs: Pairs, training: Training) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The split that a finished training made. Generated queries that it found poor are on neither side."""
    queries = with_documents(pairs, training.toxic_cutoff)
    if training.left_out_generated:
        queries = queries[queries["kind"] != GENERATED]
    return split(queries, training.held_out, training.query_share > 0)


def hold_out_whole(
    queries: pd.DataFrame, passages: pd.DataFrame, seed: int
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The queries to train on, and the real ones to judge by, each with all of its documents in `passages`.

    This is for real pairs that come besides synthetic queries, and for a table that is like a click log.
    """
    queries = queries.reset_index(drop=True)
    wording = queries["query"].str.casefold()
    documents = queries["passage_id"].map(passages.set_index("id")["doc_id"])
    real = queries.assign(doc_id=documents)[(queries["kind"] == "real") & documents.notna()]
    texts = sorted(wording[real.index].unique(), key=lambda text: fingerprint(seed, text))
    besides_synthetic = (queries["kind"] != "real").any()
    if not (len(texts) >= FEWEST_EXTRA_QUERIES if besides_synthetic else _like_a_click_log(real)):
        return queries, {}
    held = wording.isin(texts[: min(MOST_QUERIES, max(1, round(SHARE * len(texts))))])
    groups = real[held[real.index]].groupby(wording)
    return queries[~held], {rows["query"].iloc[0]: rows["doc_id"].unique().tolist() for _, rows in groups}


def split_log(log: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Queries to train on, and queries to judge by. A query's side depends on its wording alone."""
    sides: tuple[list[str], list[str]] = [], []
    for query in log:
        sides[int(fingerprint(query.casefold().split()), 16) % 2].append(query)
    return tuple(sides[0]), tuple(sides[1])


def _like_a_click_log(queries: pd.DataFrame) -> bool:
    """Whether many queries have several documents, so that holding out a document would not hold them out."""
    if not (queries["kind"] == "real").all():
        return False
    several = queries.groupby("query")["doc_id"].nunique() > 1
    return len(several) >= FEWEST_DOCUMENTS and several.mean() >= MANY_WITH_SEVERAL
