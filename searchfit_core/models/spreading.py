"""Sharing the encoding of passages among several processes, on one machine or many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity
from searchfit_core.models.embedding import load_model
from searchfit_core.models.fast_encoding import FastEncoding
from searchfit_core.processes import everywhere, gather, own_device, rank

Encode = Callable[[Sequence[str], str], np.ndarray]


@dataclass(frozen=True)
class SharedModel:
    """What another process needs to load the same model. One that finds no such folder takes no share."""

    name: str
    identity: str
    max_seq_length: int | None
    device: str


def encode_together(model: SharedModel, own: Encode, texts: Sequence[str], side: str) -> np.ndarray:
    """In the first of several processes: the vectors of `texts`, of which `own` computes this one's share."""
    able = everywhere(partial(_who_has, model))
    # The texts come longest first, so dealing them out in turn gives each process as much work.
    shares = {process: texts[place :: len(able)] for place, process in enumerate(able)}
    parts = everywhere(partial(_encode_share, model, shares, side), own=own)
    places = np.concatenate([np.arange(place, len(texts), len(able)) for place in range(len(able))])
    return np.concatenate([part for part in parts if part is not None])[places.argsort()]


def _who_has(model: SharedModel) -> list[int]:
    return [process for process, has in enumerate(gather(rank() == 0 or bool(_loaded(model)))) if has]


def _encode_share(
    model: SharedModel, shares: dict[int, Sequence[str]], side: str, own: Encode | None = None
) -> list[np.ndarray | None]:
    texts = shares.get(rank())
    return gather(encode(texts, side) if texts and (encode := own or _loaded(model)) else None)


@lru_cache(maxsize=2)
def _loaded(shared: SharedModel) -> FastEncoding | None:
    if fingerprint(model_identity(shared.name)) != shared.identity:
        return None
    try:
        model = load_model(shared.name, own_device(shared.device))
    except SearchfitError:
        return None
    model.max_seq_length = shared.max_seq_length
    return FastEncoding(model)
