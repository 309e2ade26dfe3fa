"""Queries that were written elsewhere, such as by a batch job, and the passage that each belongs to."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from searchfit_core.corpus.words import words
from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.file import Reading
from searchfit_core.readers.inputs import Source, read_rows, source_name
from searchfit_core.readers.rows import EXAMPLES, Tally, texts

logger = logging.getLogger(__name__)

# Not a bare "id", which in a table of queries is the query's own.
DOC_ID = ("doc_id", "corpus_id", "document_id", "docno")
PASSAGE_ID = ("passage_id", "pid")
# Words match on their first letters, which stands in for stemming in any language.
STEM_LETTERS = 4
COLUMNS = ["passage_id", "doc_id", "query"]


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
        found.update(zip(positions, (ids[best] for best in _best_fits(queries, bodies, most)), strict=True))
    known = given[given.index.isin(list(found))]
    return pd.DataFrame(
        {"query": known["query"], "passage_id": [found[one] for one in known.index]}, dtype=str
    )


def check_placed(given: pd.DataFrame, found: pd.DataFrame, passages: pd.DataFrame) -> None:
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


def _best_fits(queries: Sequence[str], passages: Sequence[str], most: int) -> list[int]:
    """For each query, the passage with room that has most of its words, rare ones above all."""
    if len(passages) == 1:
        return [0] * len(queries)
    holders = defaultdict(list)
    for number, passage in enumerate(passages):
        for stem in _stems(passage):
            holders[stem].append(number)
    taken: Counter[int] = Counter()
    chosen: dict[str, int] = {}
    for query in dict.fromkeys(queries):
        scores = [0.0] * len(passages)
        for stem in sorted(_stems(query)):
            for number in holders[stem]:
                scores[number] += 1 / len(holders[stem])
        chosen[query] = max(range(len(passages)), key=lambda number: (taken[number] < most, scores[number]))
        taken[chosen[query]] += 1
    return [chosen[query] for query in queries]


def _stems(text: str) -> set[str]:
    return {word[:STEM_LETTERS] for word in words(text)}
