"""Model outputs kept on disk, so that none is computed twice and a kill loses one shard at most."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from searchfit_core.files import fingerprint, written_whole
from searchfit_core.progress import progress

SHARD = 512


class Store:
    """Arrays by key, for one model."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._values: dict[str, np.ndarray] = {}
        for shard in sorted(folder.glob("*.npz")):
            with np.load(shard) as stored:
                self._values.update(zip(stored["keys"].tolist(), stored["values"], strict=True))

    def put(self, keys: Sequence[str], values: np.ndarray) -> None:
        with written_whole(self._folder / f"{fingerprint(keys)}.npz") as draft:
            np.savez(draft, keys=np.array(keys), values=values)
        self._values.update(zip(keys, values, strict=True))

    def get(
        self,
        label: str,
        keys: Sequence[str],
        sizes: Sequence[int],
        compute: Callable[[list[int]], np.ndarray],
    ) -> np.ndarray:
        """The value of each key. `compute` is given the positions of the missing ones, largest first."""
        missing = {key: row for row, key in enumerate(keys) if key not in self._values}
        rows = sorted(missing.values(), key=lambda row: -sizes[row])
        if rows:
            with progress(label, sum(sizes[row] for row in rows)) as advance:
                for start in range(0, len(rows), SHARD):
                    shard = rows[start : start + SHARD]
                    self.put([keys[row] for row in shard], compute(shard))
                    advance(sum(sizes[row] for row in shard))
        return np.array([self._values[key] for key in keys], dtype=np.float32)
