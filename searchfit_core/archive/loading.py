"""`load_pairs`: pairs from our archive, from opensearch-py-ml's, or from any table."""

import hashlib
import os
from collections.abc import Mapping
from copy import deepcopy

import pandas as pd

from searchfit_core.archive.legacy import legacy_rows
from searchfit_core.archive.storage import MANIFEST, read_archive
from searchfit_core.archive.tables import table_pairs
from searchfit_core.pairs import Pairs
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading
from searchfit_core.readers.inputs import Source, inside, locate, read_rows, source_name
from searchfit_core.readers.registry import TABLES, zip_members
from searchfit_core.readers.tally import Tally

_last_read: dict[str, Pairs] = {}


def load_pairs(
    source: Source | Pairs, corpus: pd.DataFrame | None = None, grade_column: str | None = None
) -> Pairs:
    """Load pairs.zip, a run folder, clean_synthetic_queries.zip, or a table of queries and passages.

    Args:
        corpus: Passages in which to find the documents that a table names only by id. Each stands for its
            first passage.
        grade_column: Where a table's grades are, if its name does not say so.
    """
    if isinstance(source, Pairs):
        return source
    source = inside(source, "pairs.zip") or source
    name, skipped = source_name(source), Tally()
    if name.lower().endswith(".zip") and isinstance(file := locate(name), File):
        members = {member.name: member for member in zip_members(file)}
        if MANIFEST in members:
            return _archive(name, file, members)
        if not any(member.path.suffix in TABLES for member in members.values()):
            return table_pairs(name, legacy_rows(name, members.values()), "question", skipped)
    headerless = () if isinstance(source, str | os.PathLike) else ("query", "passage")
    rows = read_rows(source, Reading(wanted="pairs", headerless=headerless, skipped=skipped))
    return table_pairs(name, rows, "real", skipped, corpus, grade_column)


def load_each(sources: Source | Pairs) -> list[Pairs]:
    """`load_pairs` of each path or DataFrame in a list of them, or else of the one source."""
    many = sources if isinstance(sources, list | tuple) else ()
    if many and all(isinstance(one, str | os.PathLike | pd.DataFrame) for one in many):
        return [load_pairs(one) for one in many]
    return [load_pairs(sources)]


def _archive(name: str, file: File, members: Mapping[str, File]) -> Pairs:
    """Every stage of a run opens the same archive, so the last one is kept. A caller may edit its copy."""
    digest = hashlib.sha256()
    file.stream.seek(0)
    for block in limits.blocks(file.stream):
        digest.update(block)
    if not (pairs := _last_read.get(digest.hexdigest())):
        _last_read.clear()
        pairs = _last_read[digest.hexdigest()] = read_archive(name, members)
    passages, queries, negatives = (
        one.copy(deep=False) for one in (pairs.passages, pairs.queries, pairs.negatives)
    )
    return Pairs(passages, queries, deepcopy(pairs.manifest), negatives)
