"""`load_pairs`: pairs from our archive, from opensearch-py-ml's, or from any table."""

import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import pandas as pd

from searchfit_core.archive.legacy import legacy_rows
from searchfit_core.archive.storage import MANIFEST, read_archive
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.pairs import NEGATIVE_COLUMNS, PASSAGE_COLUMNS, QUERY_COLUMNS, Pairs
from searchfit_core.readers import limits, names
from searchfit_core.readers.file import File, Reading
from searchfit_core.readers.grades import find_grades
from searchfit_core.readers.inputs import Source, inside, locate, read_rows, source_name
from searchfit_core.readers.registry import TABLES, zip_members
from searchfit_core.readers.rows import Row, Tally, columns_of, texts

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


@dataclass
class _Passages:
    """Numbers each distinct text, and remembers the document that the table says it is of."""

    ids: dict[str, str] = field(default_factory=dict)
    documents: dict[str, str] = field(default_factory=dict)

    def add(self, found: Sequence[str], doc_ids: Sequence[str]) -> list[str]:
        if len(found) == len(doc_ids):
            for text, doc_id in zip(found, doc_ids, strict=True):
                self.documents.setdefault(text, doc_id)
        return [self.ids.setdefault(text, str(len(self.ids))) for text in found]

    def table(self) -> pd.DataFrame:
        """Document ids are kept if every passage has one. A document's passages end up adjacent."""
        owners = self.documents if len(self.documents) == len(self.ids) else self.ids
        rows = [(key, owners[text], "", text) for text, key in self.ids.items()]
        table = pd.DataFrame(rows, columns=PASSAGE_COLUMNS)
        return table.iloc[table["doc_id"].factorize()[0].argsort(kind="stable")].reset_index(drop=True)


def table_pairs(
    name: str,
    source: Iterable[Row],
    kind: str,
    skipped: Tally,
    corpus: pd.DataFrame | None = None,
    grade_column: str | None = None,
) -> Pairs:
    """`load_pairs` describes the last two arguments."""
    rows = _named(name, list(source))
    columns = columns_of(rows)
    _check_columns(name, columns, corpus is not None)
    wrong_columns = [column for column in columns if names.is_negative(column)]
    roles = (names.QUERY, names.PASSAGE, names.JUDGED_ID, (*names.QUERY_ID, "id"), ("probability",))
    taken = [*wrong_columns, *filter(None, (names.find_column(columns, *role) for role in roles))]
    grades = find_grades(name, rows, taken, grade_column)
    known = {} if corpus is None else _first_passages(corpus, rows)
    passages, queries, negatives = _Passages(), [], []
    for row in rows:
        asked, doc_ids = texts(row.get(*names.QUERY)), row.ids(*names.JUDGED_ID)
        right = passages.add(*_right_passages(row, doc_ids, known))
        wrong = passages.add(texts([row.get(column) for column in wrong_columns]), [] if right else doc_ids)
        if not asked or not (right or wrong):
            is_unknown = asked and doc_ids and corpus is not None
            skipped.add(
                "its document is not in the corpus" if is_unknown else "no query or no passage", row.where
            )
        elif (grade := grades.of(row)) is None:
            skipped.add("not rated", row.where)
        elif grade <= 0:
            skipped.add("labelled as not relevant", row.where)
            wrong += [] if grades.are_clicks else right  # A result that no one clicked may still be right.
        else:
            chance = value if isinstance(value := row.values.get("probability"), float) else math.nan
            queries += [(query, key, kind, math.nan, chance, "") for query in asked for key in right]
        negatives += [(query, key) for query in asked for key in wrong]
    if not queries:
        raise SearchfitError(f"{name} holds no pairs.{skipped} Give it rows with a query and its passage.")
    skipped.log()
    found = pd.DataFrame(queries, columns=QUERY_COLUMNS)
    return Pairs(passages.table(), found, {"toxic_cutoff": None}, _usable(name, negatives, found))


def _first_passages(corpus: pd.DataFrame, rows: list[Row]) -> dict[str, str]:
    """The text with which each document that the rows name begins."""
    named = corpus[corpus["doc_id"].isin({key for row in rows for key in row.ids(*names.JUDGED_ID)})]
    return dict(zip(named["doc_id"][::-1], named["text"][::-1], strict=True))


def _right_passages(row: Row, doc_ids: list[str], known: dict[str, str]) -> tuple[list[str], list[str]]:
    """The row's passages and their documents' ids. The corpus's text stands in for none, or for a part."""
    given, held = texts(row.get(*names.PASSAGE)), [key for key in doc_ids if key in known]
    is_part = len(given) == len(held) == 1 and given[0] in known[held[0]]
    is_negative = any(map(names.is_negative, row.values))
    return ([known[key] for key in held], held) if is_part or not (given or is_negative) else (given, doc_ids)


def _usable(name: str, negatives: list[tuple[str, str]], queries: pd.DataFrame) -> pd.DataFrame:
    """A negative needs a right passage to be told from, and is none if another row says that it is right."""
    right, asked = set(zip(queries["query"], queries["passage_id"], strict=True)), set(queries["query"])
    given = dict.fromkeys(negatives)
    kept = [pair for pair in given if pair[0] in asked and pair not in right]
    if kept:
        logger.info("%s gives %d hard negatives.", name, len(kept))
    if left := len(given) - len(kept):
        logger.warning("Skipped %d hard negatives (also given as right, or of a query with no pair).", left)
    return pd.DataFrame(kept, columns=NEGATIVE_COLUMNS, dtype=str)


def _named(name: str, rows: list[Row]) -> list[Row]:
    """Columns with no header are a query, its passage, and then a grade or else wrong passages."""
    columns = columns_of(rows)
    is_bare = len(columns) > 1 and columns == names.column_names(len(columns), ())
    if not is_bare or not all(any(" " in row.text(column) for row in rows) for column in columns[:2]):
        return rows  # A column of single words holds ids.
    header = ["query", "passage", *(f"negative_{number}" for number in range(1, len(columns) - 1))]
    if len(columns) == 3 and not any(" " in row.text(columns[2]) for row in rows):
        header[2] = "relevance"
    logger.warning("%s has no header, so its columns are read as %s.", name, names.listed(header))
    return [Row(row.where, dict(zip(header, row.values.values(), strict=False))) for row in rows]


def _check_columns(name: str, columns: list[str], has_corpus: bool) -> None:
    has_query, has_ids = (
        names.find_column(columns, *names.QUERY),
        names.find_column(columns, *names.JUDGED_ID),
    )
    if has_query and (names.find_column(columns, *names.PASSAGE) or (has_ids and has_corpus)):
        return
    if has_query and has_ids:
        raise SearchfitError(
            f"{name} names its documents by {has_ids!r}, and has no text for them. Give their corpus too: "
            f"`searchfit run CORPUS --real-pairs {name}`. Or add a 'passage' column."
        )
    raise SearchfitError(
        f"{name} holds no pairs. It needs a header with 'query' and 'passage', and its columns "
        f"are: {names.listed(columns)}. For a corpus with no queries, run `searchfit generate` first."
    )
