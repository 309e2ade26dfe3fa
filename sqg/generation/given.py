"""Queries that were written elsewhere, such as by a batch job, and the passage that each belongs to."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence

import pandas as pd

from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from searchfit_core.files import table_rows
from searchfit_core.pairs import GENERATED, Pairs
from searchfit_core.readers import names
from searchfit_core.readers.file import Reading
from searchfit_core.readers.inputs import Source, inside, read_rows, source_name
from searchfit_core.readers.rows import EXAMPLES, Tally, texts
from sqg.generators.endpoint import best_fits

logger = logging.getLogger(__name__)

# Not a bare "id", which in a table of queries is the query's own.
DOC_ID = ("doc_id", "corpus_id", "document_id", "docno")
PASSAGE_ID = ("passage_id", "pid")
COLUMNS = ["passage_id", "doc_id", "query"]


def given_queries(source: Source, passages: pd.DataFrame, most: int, *, whole: bool = True) -> pd.DataFrame:
    """The `query` and `passage_id` of a table's queries, or of another run's for the same texts.

    If `passages` are the `whole` corpus, queries that belong to none of them are reported.
    """
    if archive := inside(source, "pairs.zip") or (source_name(source).endswith("pairs.zip") and source):
        found = query_table(passages, questions_by_text(load_pairs(archive), dropped=False).get)
        if whole and found.empty:
            raise SearchfitError(
                f"{source_name(source)} has no generated query for any of these passages. Give "
                "--synthetic-queries a run that read the same corpus with the same settings, or a table."
            )
        return found
    given = read_given(source)
    found = placed(given, passages, most)
    if whole:
        _check_placed(given, found, passages)
    return found


def read_given(source: Source) -> pd.DataFrame:
    """The table's queries, each with a `passage_id`, a `doc_id` or both. A cell may hold a list of them."""
    skipped, found = Tally(), []
    columns: dict[str, None] = {}
    for row in read_rows(source, Reading(wanted="pairs", headerless=("doc_id", "query"), skipped=skipped)):
        columns.update(dict.fromkeys(row.values))
        ids, queries = (row.id(*PASSAGE_ID), row.id(*DOC_ID)), texts(row.get(*names.QUERY))
        if any(ids) and queries:
            found += [(*ids, " ".join(query.split())) for query in queries]
        else:
            skipped.add("no id" if queries else "no query", row.where)
    if not found:
        raise SearchfitError(
            f"{source_name(source)} has no row with a 'query' and a 'doc_id' or 'passage_id', which "
            f"--synthetic-queries needs. Its columns are: {names.listed(columns)}."
        )
    skipped.log()
    return pd.DataFrame(found, columns=COLUMNS, dtype=str)


def placed(given: pd.DataFrame, passages: pd.DataFrame, most: int) -> pd.DataFrame:
    """The `query` and `passage_id` of those whose ids are known. A passage is full with `most` queries."""
    has_passage = given["passage_id"].isin(passages["id"])
    loose = given[~has_passage]
    # A document that was one passage when its queries were written may be several now.
    owners = loose["doc_id"].mask(loose["doc_id"] == "", loose["passage_id"])
    parts = defaultdict(list)
    named = passages[passages["doc_id"].isin(owners.unique())]
    for doc_id, passage_id, text in zip(named["doc_id"], named["id"], named["text"], strict=True):
        parts[doc_id].append((passage_id, text))
    asked = defaultdict(list)
    for position, doc_id, query in zip(loose.index, owners, loose["query"], strict=True):
        if doc_id in parts:
            asked[doc_id].append((position, query))
    found = given["passage_id"][has_passage].to_dict()
    for doc_id, numbered in asked.items():
        (ids, bodies), (positions, queries) = zip(*parts[doc_id], strict=True), zip(*numbered, strict=True)
        found.update(zip(positions, (ids[best] for best in best_fits(queries, bodies, most)), strict=True))
    known = given[given.index.isin(list(found))]
    return pd.DataFrame(
        {"query": known["query"], "passage_id": [found[one] for one in known.index]}, dtype=str
    )


def _check_placed(given: pd.DataFrame, found: pd.DataFrame, passages: pd.DataFrame) -> None:
    """Warn of queries whose ids the corpus lacks, or raise if that is all of them."""
    lost = given.drop(found.index)
    if lost.empty:
        return
    ids = lost["doc_id"].mask(lost["doc_id"] == "", lost["passage_id"]).unique()[:EXAMPLES]
    shown, own = names.listed(ids), names.listed(passages["doc_id"].unique()[:EXAMPLES])
    if found.empty:
        raise SearchfitError(
            f"No id in --synthetic-queries is in the corpus. It has ids such as {shown}, and the corpus has "
            f"{own}. Name the corpus's column of ids with --id-field, or use the ids of `inspect --jsonl`."
        )
    logger.warning(
        "%d of the %d queries in --synthetic-queries are left out, since the corpus lacks their ids, such as "
        "%s.",
        len(lost),
        len(given),
        shown,
    )


def questions_by_text(pairs: Pairs, *, dropped: bool = True) -> dict[str, list[str]]:
    """The generated queries of each passage that has any, under its text, which outlasts its id."""
    queries = pairs.queries if dropped else pairs.kept()
    lists = queries[queries["kind"] == GENERATED].groupby("passage_id")["query"].agg(list).to_dict()
    asked = pairs.asked_passages()
    return {text: lists[key] for key, text in zip(asked["id"], asked["text"], strict=True) if key in lists}


def query_table(passages: pd.DataFrame, queries_of: Callable[[str], Sequence[str] | None]) -> pd.DataFrame:
    """The `query` and `passage_id` of all that `queries_of` has for these passages' texts."""
    rows = [
        (query, key) for key, text in table_rows(passages[["id", "text"]]) for query in queries_of(text) or ()
    ]
    return pd.DataFrame(rows, columns=["query", "passage_id"], dtype=str)
