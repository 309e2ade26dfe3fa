"""What reading a corpus found."""

from dataclasses import dataclass

import pandas as pd

from searchfit_core.readers.tally import Counted


@dataclass(frozen=True)
class Lengths:
    """Lengths in characters."""

    shortest: int
    median: int
    percentile_95: int
    longest: int

    @classmethod
    def of(cls, texts: pd.Series) -> "Lengths":
        return cls(*(round(length) for length in texts.str.len().quantile([0, 0.5, 0.95, 1])))


@dataclass(frozen=True)
class CorpusSummary:
    """What `inspect` shows.

    Attributes:
        fields_found: Each field, with the number of rows in which it is not blank.
        fields_used: The fields that are joined, in order, as the corpus spells them.
        id_field: None where documents are numbered by position, from 0.
        rows: Records read, of which `documents` were kept.
        split_documents: Documents of more than one passage.
        skipped: What was left out, and why.
        notes: What was kept but is worth a look.
    """

    fields_found: dict[str, int]
    fields_used: tuple[str, ...]
    id_field: str | None
    title_field: str | None
    rows: int
    documents: int
    split_documents: int
    passages: int
    passage_characters: Lengths
    skipped: tuple[Counted, ...]
    notes: tuple[Counted, ...]
