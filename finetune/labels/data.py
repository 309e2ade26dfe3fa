"""Labelled rows: splitting them for training, validation and the test, and drawing pairs from classes."""

import logging
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from finetune.encoder.groups import text_key
from finetune.labels.settings import Kind, LabelSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint

logger = logging.getLogger(__name__)

MOST_HELD_OUT = 5000
MOST_NEIGHBOURS = 20_000

FEW_SHOT_PAIRS = 1000
MOST_CLASS_PAIRS = 20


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


@dataclass(frozen=True)
class Split:
    """`reference` is what a judge may learn from: rows to set a threshold, or neighbours of known class."""

    train: Table
    validation: Table
    test: Table
    reference: Table


def split(data: Labelled, seed: int) -> Split:
    """Hold out whichever of the validation and test tables the user did not name."""
    taken = {row.key for table in (data.validation, data.test) if table for row in table.rows}
    train = data.table.having([row for row in data.table.rows if not taken or row.key not in taken])
    if repeated := len(data.table.rows) - len(train.rows):
        logger.warning("%d rows are in the validation or test table too, and are not trained on.", repeated)
    fraction = min(data.settings.held_out_fraction, MOST_HELD_OUT / max(len(train.rows), 1))
    validation, test = data.validation, data.test
    if test is None:
        train, test = hold_out(train, fraction, seed)
        fraction /= 1 - fraction
    if validation is None:
        train, validation = hold_out(train, fraction, seed)
    if not all(map(_has_contrast, (train, validation, test))):
        raise SearchfitError(
            f"{len(data.table.rows)} rows are too few, or too alike in their labels, to train on some and "
            "judge on others. Add rows, or name separate ones with --validation-table and --test-table."
        )
    neighbours = random.Random(seed).sample(train.rows, min(len(train.rows), MOST_NEIGHBOURS))
    return Split(train, validation, test, train.having(neighbours) if data.kind == "classes" else validation)


def hold_out(table: Table, fraction: float, seed: int) -> tuple[Table, Table]:
    """The rest, and about `fraction` of each class. Repeats of a row stay on one side."""
    by_class = table.kind in ("binary", "classes")
    keys = [row.key for row in table.rows]
    strata: dict[object, list[str]] = defaultdict(list)
    for key, row in dict(zip(keys, table.rows, strict=True)).items():
        strata[row.label if by_class else None].append(key)
    rng, held = random.Random(seed), set()
    for members in strata.values():
        # Two of a class stay, to make a pair to train on.
        count = min(max(round(fraction * len(members)), 1 if by_class else 3), len(members) - 2)
        held.update(rng.sample(members, max(count, 0)))
    sides: tuple[list[Example], list[Example]] = [], []
    for key, row in zip(keys, table.rows, strict=True):
        sides[key in held].append(row)
    return table.having(sides[0]), table.having(sides[1])


def _has_contrast(table: Table) -> bool:
    return len({row.second if table.kind == "pairs" else row.label for row in table.rows}) > 1


def draw_partners(
    classes: np.ndarray, within: int, across: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each item, the indices of `within` others of its class and of `across` items of other classes.

    An item that is alone in its class is its own partner. There must be at least two classes.
    """
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    order, total = np.argsort(codes, kind="stable"), len(codes)
    # In `order` a class is one run, so a partner is some steps on, around the run or around the rest.
    place, size, start = (
        a[:, None] for a in (order.argsort(), counts[codes], (counts.cumsum() - counts)[codes])
    )
    steps = 1 + rng.integers(np.maximum(size - 1, 1), size=(total, within))
    same = start + (place - start + steps) % size
    other = (start + size + rng.integers(total - size, size=(total, across))) % total
    return order[same], order[other]


def training_pairs(table: Table, count: int | None, seed: int) -> list[Example]:
    """The table's pairs. A text with a class gets `count` within it, labelled 1, and as many across, 0."""
    rows = table.rows
    if table.kind != "classes":
        return rows
    count = count or min(max(FEW_SHOT_PAIRS // len(rows), 1), MOST_CLASS_PAIRS)
    drawn = draw_partners(np.array([row.label for row in rows]), count, count, np.random.default_rng(seed))
    return [
        Example(rows[item].first, rows[partner].first, label)
        for label, partners in zip((1.0, 0.0), drawn, strict=True)
        for (item, _), partner in np.ndenumerate(partners)
        if partner != item
    ]
