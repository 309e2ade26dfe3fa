"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record, numbered


def read(file: File, reading: Reading) -> Iterator[Record]:
    return numbered(f"{file.name} row", _values(file.name, file.read()))


def _values(name: str, data: bytes) -> Iterator[dict]:
    with limits.unpacking(name):
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_unpacked(name, len(data), sum(group.total_byte_size for group in groups))
        unpacked = 0  # A repeated value is stored once, so the listed sizes can be far too low.
        for batch in file.iter_batches(batch_size=64):
            unpacked += sum(map(_size, batch.columns))
            limits.check_unpacked(name, len(data), unpacked)
            yield from batch.to_pylist()


def _size(column: pa.Array) -> int:
    """Each batch of a category column carries every category, but only its rows' own values are read."""
    return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).nbytes
