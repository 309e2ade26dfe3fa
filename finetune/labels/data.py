"""Labelled rows, once read and checked."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from finetune.encoder.groups import text_key
from finetune.labels.settings import Kind, LabelSettings
from searchfit_core.files import fingerprint

KIND_NAMES = {
    "pairs": "positive pairs",
    "binary": "pairs labelled 0 or 1",
    "scored": "scored pairs",
    "classes": "texts with classes",
}


class Example(NamedTuple):
    """Two texts and a number from 0 to 1; or one text, "" and the name of its class."""

    first: str
    second: str
    label: Any

    @property
    def key(self) -> str:
        """What repeats of this row share, even with the texts swapped."""
        return fingerprint(sorted([text_key(self.first), text_key(self.second)]))


@dataclass(frozen=True)
class Table:
    """Rows of one kind. Where `symmetric` is false, the first text is a query and the second a passage."""

    kind: Kind
    rows: list[Example]
    symmetric: bool = True

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Table":
        return cls(value["kind"], [Example(*row) for row in value["rows"]], value["symmetric"])

    def having(self, rows: list[Example]) -> "Table":
        return replace(self, rows=rows)


@dataclass(frozen=True)
class Labelled:
    """A table to train on, with the validation and test tables that the user named, if any."""

    table: Table
    settings: LabelSettings
    validation: Table | None = None
    test: Table | None = None

    @property
    def kind(self) -> Kind:
        return self.table.kind

    @property
    def texts(self) -> list[str]:
        """The distinct texts to search among: all of them, or the passages where there are queries."""
        start = 0 if self.table.symmetric else 1
        return list(dict.fromkeys(text for row in self.table.rows for text in row[start:2] if text))
