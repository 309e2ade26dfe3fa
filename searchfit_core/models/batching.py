"""Batches of texts of like length, which waste little on padding."""

from collections.abc import Iterator
from typing import Any

import torch

Features = dict[str, Any]


def by_length(
    rows: torch.Tensor, lengths: torch.Tensor, tokens: int, most: int | None = None
) -> Iterator[torch.Tensor]:
    """Cut `rows`, which are longest first, into batches of about so many tokens."""
    while len(rows):
        size = min(max(1, tokens // max(1, int(lengths[rows[0]]))), most or len(rows))
        yield rows[:size]
        rows = rows[size:]


def rows_of(features: Features, rows: torch.Tensor) -> Features:
    """Those texts of a tokenised batch, without the padding that none of them needs."""
    mask = features["attention_mask"]
    used = mask[rows].bool().any(0)
    return {
        name: value[rows][:, used] if getattr(value, "shape", None) == mask.shape else value
        for name, value in features.items()
    }
