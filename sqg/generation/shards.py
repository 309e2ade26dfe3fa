"""A cache of slow results, written a shard at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from searchfit_core.files import fingerprint, written_whole
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

Rows = Sequence[tuple[Any, ...]]


@dataclass(frozen=True)
class Shards:
    """Rows made from inputs, stored by the input's key. The folder's name stands for the settings."""

    folder: Path
    columns: Sequence[str]
    size: int

    def fill(
        self, label: str, inputs: Mapping[str, Any], run: Callable[[list[list[Any]]], Iterator[list[Rows]]]
    ) -> pd.DataFrame:
        """The rows of every input, with a `key` column. `run` gets the shards of inputs not yet stored.

        Shards are cut in the order of `inputs`, so a resumed run cuts the ones that it would have cut.
        """
        tables = [table[[key in inputs for key in table["key"]]] for table in self._stored()]
        done = {key for table in tables for key in table["key"]}
        missing = [key for key in inputs if key not in done]
        if done:
            logger.info("%s: reusing %d of %d", label, len(done), len(inputs))
        shards = [missing[start : start + self.size] for start in range(0, len(missing), self.size)]
        with progress(label, len(missing)) as advance:
            results = run([[inputs[key] for key in keys] for keys in shards])
            for keys, result in zip(shards, results, strict=True):
                tables.append(self._store(keys, result))
                advance(len(keys))
        if not tables:
            return pd.DataFrame(columns=["key", *self.columns])
        return pd.concat(tables, ignore_index=True).dropna(subset=[self.columns[0]])

    def _stored(self) -> Iterator[pd.DataFrame]:
        for path in sorted(self.folder.glob("*.parquet")):
            try:
                yield pd.read_parquet(path)
            except pa.ArrowInvalid:
                logger.warning("The shard %s is damaged, so its part is done again.", path)
                path.unlink()

    def _store(self, keys: list[str], result: list[Rows]) -> pd.DataFrame:
        """An input that gave no rows is stored as one empty row, so that it is not tried again."""
        empty = [(None,) * len(self.columns)]
        rows = [(key, *row) for key, found in zip(keys, result, strict=True) for row in found or empty]
        table = pd.DataFrame(rows, columns=["key", *self.columns])
        with written_whole(self.folder / f"{fingerprint(keys)}.parquet") as draft:
            table.to_parquet(draft)
        return table
