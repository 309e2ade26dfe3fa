"""Reading a labelled table, and telling it from the plain pairs that the recipe for search takes."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from finetune.encoder.settings import KIND_NAMES
from finetune.labels.data import Example, Labelled, Table
from finetune.labels.settings import Kind, LabelSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import Reading
from searchfit_core.readers.grades import grade_of, scale_of
from searchfit_core.readers.inputs import Source, read_rows, source_name
from searchfit_core.readers.names import (
    BODY,
    GRADE,
    JUDGED_ID,
    PASSAGE,
    QUERY,
    YES_OR_NO,
    find_column,
    listed,
    named_column,
)
from searchfit_core.readers.rows import Row, columns_of

logger = logging.getLogger(__name__)

HEAD_ROWS = 100

STEMS = ("sentence", "question", "text", "sent", "query", "title", "q", "s")
TWINS = [(stem + one, stem + two) for stem in STEMS for one, two in ("12", "ab")] + [("left", "right")]
CLASSES = ("label", "category", "class", "intent", "topic", "label_text", "target")


@dataclass(frozen=True)
class Columns:
    """One or two columns of text, and the label's. `symmetric` is false for a query and a passage."""

    texts: tuple[str, ...]
    label: str | None
    symmetric: bool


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
    columns = _choose_columns(_names(head), settings)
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
    scale = scale_of(rows, columns.label)
    grades = {grade_of(row, columns.label, scale) for row in rows if row.text(columns.label)} or {0.0}
    if re.search("score|similar", columns.label, re.IGNORECASE):
        return 1 < max(grades) < 5 and all(grade.is_integer() for grade in grades)
    return max(grades) > 1 and (max(grades) < 5 or min(grades) <= 0)


def _names(rows: Sequence[Row]) -> list[str]:
    return columns_of(rows[:HEAD_ROWS])


def _table(name: str, rows: Sequence[Row], settings: LabelSettings) -> Table:
    if len(rows) < 2:
        raise SearchfitError(f"{name} has {len(rows)} rows, which is too few to compare. Add more.")
    columns = _complete_columns(name, _names(rows), settings)
    texts = [[*(_cell(row, column) for column in columns.texts), ""] for row in rows]
    kind: Kind
    labels: list
    if columns.label is None:
        kind, labels = "pairs", [1.0] * len(rows)
    elif len(columns.texts) == 1:
        kind, labels = "classes", _class_labels(rows, columns.label)
    else:
        kind, labels = _pair_labels(rows, columns.label, settings)
    if columns.label and len(set(labels)) == 1:
        way_out = " If every pair belongs together, pass --label-kind pairs." if kind != "classes" else ""
        raise SearchfitError(
            f"{name}: {columns.label!r} is {rows[0].text(columns.label)[:40]!r} in every row, and one class "
            f"has nothing to be told from. Add rows with another value.{way_out}"
        )
    examples = [Example(pair[0], pair[1], label) for pair, label in zip(texts, labels, strict=True)]
    return Table(kind, examples, columns.symmetric)


def _complete_columns(name: str, names: list[str], settings: LabelSettings) -> Columns:
    columns, kind = _choose_columns(names, settings), settings.label_kind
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


def _choose_columns(names: Sequence[str], settings: LabelSettings) -> Columns | None:
    """The columns that the settings name, or else those with usual names. None if there are none."""
    label = named_column(names, settings.label_column, "--label-column") if settings.label_column else None
    texts = tuple(named_column(names, name, "--text-columns") for name in settings.text_columns)
    texts = texts or _usual_texts([name for name in names if name != label], settings)
    if not texts:
        return None
    if settings.label_kind == "pairs":
        label = None
    elif label is None:
        usual = CLASSES if len(texts) == 1 else GRADE
        label = find_column([name for name in names if name not in texts], *usual)
    return Columns(texts, label, symmetric=texts != _query_and_passage(texts))


def _usual_texts(names: Sequence[str], settings: LabelSettings) -> tuple[str, ...]:
    if settings.label_kind != "classes":
        for twins in TWINS:
            first, second = (find_column(names, name) for name in twins)
            if first and second:
                return first, second
        if pair := _query_and_passage(names):
            return pair
    text = find_column(names, "sentence", "utterance", *BODY, *QUERY)
    return (text,) if text else ()


def _query_and_passage(names: Sequence[str]) -> tuple[str, ...]:
    query, passage = find_column(names, *QUERY), find_column(names, *PASSAGE)
    return (query, passage) if query and passage else ()


def _cell(row: Row, column: str) -> str:
    if text := row.text(column):
        return text
    raise SearchfitError(f"{row.where}: {column!r} is empty. Fill it in, or remove the row.")


def _class_labels(rows: Sequence[Row], column: str) -> list[str]:
    for row in rows:
        if isinstance(value := row.get(column), list) and len(value) > 1:
            raise SearchfitError(f"{row.where}: {column!r} holds several classes. Give each text one.")
    labels = [_cell(row, column) for row in rows]
    if len(labels) > 1 and max(Counter(labels).values()) == 1:
        raise SearchfitError(
            f"No two rows share a value of {column!r}, so it holds no classes. Choose another --label-column."
        )
    return labels


def _pair_labels(rows: Sequence[Row], column: str, settings: LabelSettings) -> tuple[Kind, list[Any]]:
    """Whether the column holds 0/1 labels or scores, and its values from 0 to 1."""
    scale = scale_of(rows, column)
    values = np.array([grade_of(row, column, scale) for row in rows])
    outside = ~np.isin(values, (0, 1))
    meant_as_binary = find_column([column], *YES_OR_NO) and (values % 1 == 0).all()
    looks_binary = settings.score_max is None and (meant_as_binary or not outside.any())
    if settings.label_kind == "binary" or (settings.label_kind is None and looks_binary):
        _refuse(rows, column, outside, "not 0 or 1. Fix it or, for graded labels, pass --label-kind scored")
        return "binary", values.tolist()

    low, high = settings.score_min, settings.score_max
    if high is None:
        # By the bulk of the scores, so that one slip is reported and does not change the range.
        high = 1 if np.percentile(values, 90) <= 1 else 5
    if high <= low:
        raise SearchfitError(f"The scores cannot run from {low:g} to {high:g}. Raise --score-max.")
    advice = f"outside {low:g} to {high:g}. Fix it, or set --score-min and --score-max"
    _refuse(rows, column, (values < low) | (values > high), advice)
    logger.info("Reading %r as scores from %g to %g", column, low, high)
    return "scored", ((values - low) / (high - low)).tolist()


def _refuse(rows: Sequence[Row], column: str, wrong: np.ndarray, advice: str) -> None:
    if wrong.any():
        row = rows[int(wrong.argmax())]
        raise SearchfitError(f"{row.where}: {column!r} is {row.text(column)}, which is {advice}.")
