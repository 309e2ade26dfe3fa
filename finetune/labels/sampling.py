"""Drawing partners for labelled items, within and across their classes."""

import numpy as np

from finetune.labels.data import Example, Table

FEW_SHOT_PAIRS = 1000
MOST_CLASS_PAIRS = 20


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
