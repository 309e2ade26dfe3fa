"""What a grade or a pair's label is, in every kind of table: a number, of which above 0 means relevant."""

import math

from searchfit_core.errors import SearchfitError
from searchfit_core.readers.names import GRADE, find_column
from searchfit_core.readers.rows import Row

_WORDS = {
    **dict.fromkeys(("true", "yes", "relevant", "positive"), 1.0),
    **dict.fromkeys(("false", "no", "irrelevant", "negative"), 0.0),
}


def grade_of(row: Row, column: str | None = None) -> float:
    """The grade in this column, or else in one with a usual name. A row with no such column has grade 1."""
    if (column := column or find_column(row.values, *GRADE)) is None:
        return 1.0
    text = row.text(column)
    try:
        if math.isfinite(grade := float(_WORDS.get(text.casefold(), text.replace(",", ".")))):
            return grade
    except ValueError:
        pass
    raise SearchfitError(
        f"{row.where}: {column!r} is {text[:40]!r}, but a grade or a pair's label is a number, such as "
        "0 for not relevant and 1 for relevant. Fix it, or rename the column if it holds something else."
    )
