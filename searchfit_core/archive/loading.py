"""`load_pairs`: pairs from our archive, from opensearch-py-ml's, or from any table."""

import math
import os
from collections.abc import Iterable

import pandas as pd

from searchfit_core.archive.legacy import legacy_rows
from searchfit_core.archive.storage import MANIFEST, read_archive
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import PASSAGE_COLUMNS, QUERY_COLUMNS, Pairs
from searchfit_core.readers import names
from searchfit_core.readers.file import File, Reading
from searchfit_core.readers.grades import grade_of
from searchfit_core.readers.inputs import Source, inside, locate, read_rows, source_name
from searchfit_core.readers.registry import TABLES, zip_members
from searchfit_core.readers.rows import Row, texts
from searchfit_core.readers.tally import Tally


def load_pairs(source: Source | Pairs) -> Pairs:
    """Load pairs.zip, a run folder, clean_synthetic_queries.zip, or a table of queries and passages."""
    if isinstance(source, Pairs):
        return source
    source = inside(source, "pairs.zip") or source
    name, skipped = source_name(source), Tally()
    if name.lower().endswith(".zip") and isinstance(file := locate(name), File):
        members = {member.name: member for member in zip_members(file)}
        if MANIFEST in members:
            return read_archive(name, members)
        if not any(member.path.suffix in TABLES for member in members.values()):
            return _from_rows(name, legacy_rows(name, members.values()), "question", skipped)
    headerless = () if isinstance(source, str | os.PathLike) else ("query", "passage")
    rows = read_rows(source, Reading(headerless=headerless, skipped=skipped))
    return _from_rows(name, rows, "real", skipped)


def _from_rows(name: str, rows: Iterable[Row], kind: str, skipped: Tally) -> Pairs:
    ids: dict[str, str] = {}
    doc_ids: dict[str, str] = {}
    queries = []
    columns: dict[str, None] = {}
    for row in rows:
        columns.update(dict.fromkeys(row.values))
        asked, passages = texts(row.get(*names.QUERY)), texts(row.get(*names.PASSAGE))
        passage_ids = [ids.setdefault(passage, str(len(ids))) for passage in passages]
        if len(passages) == 1 and (doc_id := row.id(*names.DOC_ID)):
            doc_ids.setdefault(passages[0], doc_id)
        if not asked or not passages:
            skipped.add("no query or no passage", row.where)
        elif grade_of(row) <= 0:
            skipped.add("labelled as not relevant", row.where)
        else:
            chance = value if isinstance(value := row.values.get("probability"), float) else math.nan
            queries += [(query, key, kind, math.nan, chance, "") for query in asked for key in passage_ids]
    if not queries:
        raise SearchfitError(
            f"{name} holds no pairs. It needs rows with a 'query' and a 'passage', and its columns "
            f"are: {names.listed(columns)}. For a corpus with no queries, run `searchfit generate` first."
        )
    skipped.log()
    return Pairs(
        _passages(ids, doc_ids), pd.DataFrame(queries, columns=QUERY_COLUMNS), {"toxic_cutoff": None}
    )


def _passages(ids: dict[str, str], doc_ids: dict[str, str]) -> pd.DataFrame:
    """The table's document ids are kept if every passage has one. A document's passages end up adjacent."""
    owners = doc_ids if len(doc_ids) == len(ids) else ids
    table = pd.DataFrame(
        [(key, owners[text], "", text) for text, key in ids.items()], columns=PASSAGE_COLUMNS
    )
    return table.iloc[table["doc_id"].factorize()[0].argsort(kind="stable")].reset_index(drop=True)
