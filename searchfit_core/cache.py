"""Slow results kept on disk, so that none is computed twice and a kill loses one shard at most."""

import logging
import sqlite3
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, written_whole
from searchfit_core.processes import process_count
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

ARRAYS_IN_SHARD = 512
LOCK_WAIT_SECONDS = 600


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


class ArrayCache:
    """A vector or a number for each key, in SQLite. The folder's name stands for the model and its settings.

    Nothing stays in memory between calls, and several threads or processes may share a folder.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / "arrays.sqlite"

    def get(
        self, label: str, keys: list[str], sizes: list[int], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """The value of each key. `compute` is given the positions of the missing ones, largest first."""
        rows = sorted({key: row for row, key in enumerate(keys)}.values(), key=lambda row: -sizes[row])
        inputs = {keys[row]: row for row in rows}
        found = self.stored(inputs)
        run, size = partial(map, compute), ARRAYS_IN_SHARD * process_count()
        for shard, values in computed(label, inputs, found, run, size, sizes.__getitem__):
            self.put(shard, values)
            found.update(zip(shard, values, strict=True))
        return np.array([found[key] for key in keys], dtype=np.float32)

    def stored(self, keys: Iterable[str]) -> dict[str, Any]:
        """The values of those keys that have one."""

        def read(database: sqlite3.Connection) -> dict[str, Any]:
            query = "SELECT key, is_number, value FROM arrays WHERE key = ?"
            rows = (row for key in wanted for row in database.execute(query, [key]))
            return {key: np.frombuffer(value, "<f4")[0 if one else ...] for key, one, value in rows}

        wanted = list(keys)
        return self._transaction(read) if self.path.exists() else {}

    def put(self, keys: Sequence[str], values: Any) -> None:
        def write(database: sqlite3.Connection) -> None:
            rows = ((key, arrays.ndim == 1, one.tobytes()) for key, one in zip(keys, arrays, strict=True))
            database.executemany("INSERT OR REPLACE INTO arrays VALUES (?, ?, ?)", rows)

        arrays = np.asarray(values, "<f4")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._transaction(write)

    def _transaction(self, work: Callable[[sqlite3.Connection], Any], *, first_try: bool = True) -> Any:
        try:
            with closing(sqlite3.connect(self.path, LOCK_WAIT_SECONDS)) as database, database:
                database.execute("PRAGMA page_size = 16384")  # Smaller pages are left a quarter empty.
                database.execute("CREATE TABLE IF NOT EXISTS arrays (key TEXT PRIMARY KEY, is_number, value)")
                database.execute("BEGIN")
                return work(database)
        except sqlite3.DatabaseError as error:
            if not (first_try and error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)):
                raise SearchfitError(
                    f"Cannot use {self.path}: {error}. Fix that and run the command again."
                ) from error
        logger.warning("%s is damaged, so what it held is computed again.", self.path)
        self.path.unlink(missing_ok=True)
        return self._transaction(work, first_try=False)


class RowCache:
    """A list of tuples for each key, a shard to a file. The folder's name stands for what made them.

    An empty list is stored as a row of nulls, so it is not tried again.
    """

    def __init__(self, folder: Path, columns: Sequence[str]) -> None:
        self.folder, self.columns = folder, columns
        self.values: dict[str, Any] = {}
        for path in sorted(folder.glob("[!.]*.parquet")):
            try:
                self.values.update(self._read(path))
            except ValueError:
                logger.warning("The shard %s is damaged, so its part is done again.", path)
                path.unlink()

    def fill(
        self,
        label: str,
        inputs: Mapping[str, Any],
        run: Callable[[list[list[Any]]], Iterable[Any]],
        size: int,
    ) -> None:
        """Store a value for each key of `inputs`, as `computed` gives them."""
        if 0 < (reused := sum(key in self.values for key in inputs)) < len(inputs):
            logger.info("%s: reusing %d of %d", label, reused, len(inputs))
        for keys, values in computed(label, inputs, self.values, run, size):
            self.put(keys, values)

    def put(self, keys: Sequence[str], values: Any) -> None:
        """None is work that did not finish, and is not stored."""
        done = {key: value for key, value in zip(keys, values, strict=True) if value is not None}
        empty = [(None,) * len(self.columns)]
        rows = [(key, *row) for key, found in done.items() for row in found or empty]
        with written_whole(self.folder / f"{fingerprint(list(done))}.parquet") as draft:
            pd.DataFrame(rows, columns=["key", *self.columns]).to_parquet(draft)
        self.values.update(done)

    def _read(self, path: Path) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, *row in pd.read_parquet(path).itertuples(index=False):
            found.setdefault(key, []).extend([] if pd.isna(row[0]) else [tuple(row)])
        return found


def computed(
    label: str,
    inputs: Mapping[str, Any],
    stored: Container[str],
    run: Callable[[list[list[Any]]], Iterable[Any]],
    size: int,
    cost: Callable[[Any], int] = lambda _: 1,
) -> Iterator[tuple[list[str], Any]]:
    """The keys that are not `stored`, in shards, each with the values that `run` yields for its inputs.

    Shards are cut in the order of `inputs`, so a resumed run cuts the ones that it would have cut.
    """
    missing = [key for key in inputs if key not in stored]
    shards = [missing[start : start + size] for start in range(0, len(missing), size)]
    total = sum(cost(inputs[key]) for key in missing)
    with progress(label, total) if missing else nullcontext(lambda _: None) as advance:
        results = run([[inputs[key] for key in keys] for keys in shards])
        for keys, values in zip(shards, results, strict=True):
            yield keys, values
            advance(sum(cost(inputs[key]) for key in keys))
