"""Rows to train on, rows to choose by, and rows to report on, with none in two of them."""

import logging
import random
from collections import defaultdict
from dataclasses import dataclass

from finetune.labels.data import Example, Labelled, Table
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

MOST_HELD_OUT = 5000
MOST_NEIGHBOURS = 20_000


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
