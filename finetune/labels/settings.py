"""How a labelled table is read and split."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from searchfit_core.settings import Settings

Kind = Literal["pairs", "binary", "scored", "classes"]


class LabelSettings(Settings):
    """Which columns hold what, and which rows are kept from training."""

    label_kind: Kind | None = None
    """Positive pairs, 0/1 pairs, scored pairs or texts with classes (default: as the table looks)."""
    text_columns: tuple[str, ...] = Field(default=(), max_length=2)
    """The two columns of a pair, or the one column of texts with classes (default: by their names)."""
    label_column: str | None = None
    """The column of labels, scores or classes (default: by its name)."""
    score_min: float = 0
    """The score of a pair with nothing in common."""
    score_max: float | None = None
    """The score of a pair that means the same (default: 1 or 5, whichever fits)."""
    class_pairs: int | None = Field(default=None, ge=1)
    """Pairs drawn for each text within its class, and as many across (default: more for small tables)."""
    validation_table: Path | None = None
    """Rows that choose the best epoch and the threshold (default: held out from training)."""
    test_table: Path | None = None
    """Rows that the report is made from (default: held out from training)."""
    held_out_fraction: float = Field(default=0.1, gt=0, le=0.4)
    """The share of rows held out for validation, and again for the test; at most about 5,000 each."""
