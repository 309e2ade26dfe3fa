"""Reading a labelled table, and telling it from the plain pairs that the retrieval recipe takes."""

import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from finetune.labels.columns import Columns, choose_columns
from finetune.labels.data import KIND_NAMES, Example, Labelled, Table
from finetune.labels.settings import Kind, LabelSettings
from finetune.labels.values import cell, class_labels, pair_labels
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import Reading
from searchfit_core.readers.grades import grade_of
from searchfit_core.readers.inputs import Source, read_rows, source_name
from searchfit_core.readers.names import JUDGED_ID, QUERY, find_column, listed
from searchfit_core.readers.rows import Row, columns_of

HEAD_ROWS = 100


def read_labelled(source: Source, settings: LabelSettings) -> Labelled | None:
    """The table with its labels checked; or None for an archive, a folder or pairs for retrieval.

    A source that gives None is read again by its next reader, so it must not be a one-shot iterator.
    """
    is_path = isinstance(source, str | os.PathLike)
    if is_path and (str(source).lower().endswith(".zip") or os.path.isdir(str(source))):  # noqa: PTH112
        return None
    reading = Reading(wanted="pairs")
    rest = read_rows(source, reading)
    head = list(islice(rest, HEAD_ROWS))
    columns = choose_columns(_names(head), settings)
    asked_for = settings.label_kind or settings.label_column or settings.text_columns
    if not asked_for and not (columns and (columns.label or (len(columns.texts) == 2 and columns.symmetric))):
        return None
    rows = [*head, *rest]
    if columns and not settings.label_kind and _is_for_retrieval(rows, columns, settings):
        return None
    reading.skipped.log()
    table = _table(source_name(source), rows, settings)
    validation, test = (
        read_held_out(path, settings) if path else None
        for path in (settings.validation_table, settings.test_table)
    )
    return Labelled(table, settings, validation, test)


def read_held_out(path: Path, settings: LabelSettings) -> Table:
    """A table to judge on. It is read like the training table if it has its columns, or else by its own."""
    rows = list(read_rows(path))
    names = _names(rows)
    named = [*settings.text_columns, *([settings.label_column] if settings.label_column else [])]
    if not all(find_column(names, name) for name in named):
        settings = LabelSettings(score_min=settings.score_min, score_max=settings.score_max)
    elif settings.label_kind == "pairs":  # That ignores the labels for training; a judge needs them.
        settings = settings.model_copy(update={"label_kind": None})
    return _table(str(path), rows, settings)


def _is_for_retrieval(rows: Sequence[Row], columns: Columns, settings: LabelSettings) -> bool:
    """Whether queries come with documents' ids, or with grades such as 0 to 3, which are no similarities."""
    if settings.text_columns or settings.score_max is not None or columns.label is None:
        return False
    if len(columns.texts) == 1:
        return bool(find_column(columns.texts, *QUERY) and find_column(_names(rows), *JUDGED_ID))
    if columns.symmetric:
        return False
    grades = {grade_of(row, columns.label) for row in rows if row.text(columns.label)} or {0.0}
    if re.search("score|similar", columns.label, re.IGNORECASE):
        return 1 < max(grades) < 5 and all(grade.is_integer() for grade in grades)
    return max(grades) > 1 and (max(grades) < 5 or min(grades) <= 0)


def _names(rows: Sequence[Row]) -> list[str]:
    return columns_of(rows[:HEAD_ROWS])


def _table(name: str, rows: Sequence[Row], settings: LabelSettings) -> Table:
    if len(rows) < 2:
        raise SearchfitError(f"{name} has {len(rows)} rows, which is too few to compare. Add more.")
    columns = _complete_columns(name, _names(rows), settings)
    texts = [[*(cell(row, column) for column in columns.texts), ""] for row in rows]
    kind: Kind
    labels: list
    if columns.label is None:
        kind, labels = "pairs", [1.0] * len(rows)
    elif len(columns.texts) == 1:
        kind, labels = "classes", class_labels(rows, columns.label)
    else:
        kind, labels = pair_labels(rows, columns.label, settings)
    if columns.label and len(set(labels)) == 1:
        way_out = " If every pair belongs together, pass --label-kind pairs." if kind != "classes" else ""
        raise SearchfitError(
            f"{name}: {columns.label!r} is {rows[0].text(columns.label)[:40]!r} in every row, and one class "
            f"has nothing to be told from. Add rows with another value.{way_out}"
        )
    examples = [Example(pair[0], pair[1], label) for pair, label in zip(texts, labels, strict=True)]
    return Table(kind, examples, columns.symmetric)


def _complete_columns(name: str, names: list[str], settings: LabelSettings) -> Columns:
    columns, kind = choose_columns(names, settings), settings.label_kind
    among = f"Its columns are: {listed(names)}."
    if columns is None:
        raise SearchfitError(f"{name}: cannot tell which columns hold the texts. Set --text-columns. {among}")
    if kind and len(columns.texts) != (wanted := 1 if kind == "classes" else 2):
        raise SearchfitError(f"{name}: for {KIND_NAMES[kind]}, name {wanted} in --text-columns. {among}")
    if len({*columns.texts, columns.label}) <= len(columns.texts):
        raise SearchfitError(f"{name}: --text-columns and --label-column name one column twice. {among}")
    if columns.label is None and (len(columns.texts) == 1 or kind not in (None, "pairs")):
        raise SearchfitError(
            f"{name}: cannot tell which column holds the labels. Set --label-column. {among}"
        )
    return columns
