"""Slow results kept on disk, so that none is computed twice and a kill loses one shard at most."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from filelock import FileLock

from searchfit_core.files import fingerprint, written_whole
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

ARRAYS_IN_SHARD = 512


def cached_folder(folder: Path, make: Callable[[Path], None]) -> Path:
    """`folder`, which `make` fills the first time. Processes that start together make it once."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with written_whole(folder) as draft:
                    draft.mkdir()
                    make(draft)
    return folder


class Cache(ABC):
    """Values by key, a shard to a file. The folder's name stands for the model and its settings."""

    suffix: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.values: dict[str, Any] = {}
        for path in sorted(folder.glob(f"[!.]*{self.suffix}")):
            try:
                self.values.update(self._read(path))
            except (ValueError, EOFError, BadZipFile):
                logger.warning("The shard %s is damaged, so its part is done again.", path)
                path.unlink()

    def put(self, keys: Sequence[str], values: Any) -> None:
        with written_whole(self.folder / f"{fingerprint(keys)}{self.suffix}") as draft:
            self._write(draft, keys, values)
        self.values.update(zip(keys, values, strict=True))

    def fill(
        self,
        label: str,
        inputs: Mapping[str, Any],
        run: Callable[[list[list[Any]]], Iterable[Any]],
        size: int,
        cost: Callable[[Any], int] = lambda _: 1,
    ) -> None:
        """Store a value for each key of `inputs`. `run` gets the missing inputs in shards, and yields each.

        Shards are cut in the order of `inputs`, so a resumed run cuts the ones that it would have cut.
        """
        missing = [key for key in inputs if key not in self.values]
        shards = [missing[start : start + size] for start in range(0, len(missing), size)]
        if 0 < len(missing) < len(inputs):
            logger.info("%s: reusing %d of %d", label, len(inputs) - len(missing), len(inputs))
        total = sum(cost(inputs[key]) for key in missing)
        with progress(label, total) if missing else nullcontext(lambda _: None) as advance:
            results = run([[inputs[key] for key in keys] for keys in shards])
            for keys, values in zip(shards, results, strict=True):
                self.put(keys, values)
                advance(sum(cost(inputs[key]) for key in keys))

    @abstractmethod
    def _read(self, path: Path) -> dict[str, Any]: ...

    @abstractmethod
    def _write(self, path: Path, keys: Sequence[str], values: Any) -> None: ...


class ArrayCache(Cache):
    """A vector or a number for each key."""

    suffix = ".npz"

    def get(
        self, label: str, keys: list[str], sizes: list[int], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """The value of each key. `compute` is given the positions of the missing ones, largest first."""
        rows = sorted({key: row for row, key in enumerate(keys)}.values(), key=lambda row: -sizes[row])
        inputs = {keys[row]: row for row in rows}
        self.fill(label, inputs, partial(map, compute), ARRAYS_IN_SHARD, sizes.__getitem__)
        return np.array([self.values[key] for key in keys], dtype=np.float32)

    def _read(self, path: Path) -> dict[str, Any]:
        with path.open("rb") as file, np.load(file) as stored:
            return dict(zip(stored["keys"].tolist(), stored["values"], strict=True))

    def _write(self, path: Path, keys: Sequence[str], values: Any) -> None:
        np.savez(path, keys=np.array(keys), values=values)


class RowCache(Cache):
    """A list of tuples for each key. An empty list is stored as a row of nulls, so it is not tried again."""

    suffix = ".parquet"

    def __init__(self, folder: Path, columns: Sequence[str]) -> None:
        super().__init__(folder)
        self.columns = columns

    def put(self, keys: Sequence[str], values: Any) -> None:
        """None is work that did not finish, and is not stored."""
        done = {key: value for key, value in zip(keys, values, strict=True) if value is not None}
        super().put(list(done), list(done.values()))

    def _read(self, path: Path) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, *row in pd.read_parquet(path).itertuples(index=False):
            found.setdefault(key, []).extend([] if pd.isna(row[0]) else [tuple(row)])
        return found

    def _write(self, path: Path, keys: Sequence[str], values: Any) -> None:
        empty = [(None,) * len(self.columns)]
        rows = [(key, *row) for key, found in zip(keys, values, strict=True) for row in found or empty]
        pd.DataFrame(rows, columns=["key", *self.columns]).to_parquet(path)
