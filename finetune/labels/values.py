"""Turning a column of cells into labels, or naming the row that is wrong."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from finetune.labels.settings import Kind, LabelSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.readers.grades import grade_of
from searchfit_core.readers.names import YES_OR_NO, find_column
from searchfit_core.readers.rows import Row


def cell(row: Row, column: str) -> str:
    if text := row.text(column):
        return text
    raise SearchfitError(f"{row.where}: {column!r} is empty. Fill it in, or remove the row.")


def class_labels(rows: Sequence[Row], column: str) -> list[str]:
    for row in rows:
        if isinstance(value := row.get(column), list) and len(value) > 1:
            raise SearchfitError(f"{row.where}: {column!r} holds several classes. Give each text one.")
    labels = [cell(row, column) for row in rows]
    if len(labels) > 1 and max(Counter(labels).values()) == 1:
        raise SearchfitError(
            f"No two rows share a value of {column!r}, so it holds no classes. Choose another --label-column."
        )
    return labels


def pair_labels(rows: Sequence[Row], column: str, settings: LabelSettings) -> tuple[Kind, list[Any]]:
    """Whether the column holds 0/1 labels or scores, and its values from 0 to 1."""
    values = np.array([grade_of(row, column) for row in rows])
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
