"""A cross-encoder that remembers its scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from searchfit_core.cache import ArrayCache
from searchfit_core.devices import resolve_device
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.models.checkpoints import Checkpoint, Classifier

MAX_TOKENS = 256


class Reranker:
    """Reads a query and a text together. `flag` is the setting that named the model, for messages."""

    def __init__(self, name: str, flag: str, cache: Path, device: str, tokens: int = MAX_TOKENS) -> None:
        self._name, self._flag, self._tokens = name, flag, tokens
        checkpoint = Checkpoint(name, flag)
        if checkpoint.config.num_labels != 1:
            raise SearchfitError(f"'{name}' does not give one relevance score. Give {flag} a cross-encoder.")
        self._classifier = Classifier(checkpoint, resolve_device(device), tokens)
        self._store = ArrayCache(cache / "relevance" / fingerprint(checkpoint.identity, tokens))

    def logits(self, label: str, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Raw scores, whatever activation the checkpoint would put on them."""

        def compute(rows: list[int]) -> np.ndarray:
            return self._classifier.logits([pairs[row] for row in rows])[:, 0].numpy()

        sizes = [min(len(query) + len(text), 5 * self._tokens) for query, text in pairs]
        scores = self._store.get(label, [fingerprint(pair) for pair in pairs], sizes, compute)
        if not np.isfinite(scores).all() or (len(set(pairs)) > 1 and np.ptp(scores) == 0):
            raise SearchfitError(
                f"'{self._name}' gives scores that are all equal or are not numbers. "
                f"Give {self._flag} another model."
            )
        return scores
