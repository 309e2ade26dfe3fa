"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record, numbered


def read(file: File, reading: Reading) -> Iterator[Record]:
    return numbered(f"{file.name} row", _values(file))


def _values(file: File) -> Iterator[dict]:
    name, size = file.name, file.size
    with limits.unpacking(name):
        # With a buffer it reads a page at a time, and not a row group, which may be the whole file.
        table = pq.ParquetFile(file.stream, buffer_size=2**16, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        limits.check_unpacked(name, size, sum(group.total_byte_size for group in groups))
        unpacked = 0  # A repeated value is stored once, so the listed sizes can be far too low.
        for batch in table.iter_batches(batch_size=64, use_threads=False):
            unpacked += sum(map(_size, batch.columns))
            limits.check_unpacked(name, size, unpacked)
            yield from batch.to_pylist()


def _size(column: pa.Array) -> int:
    """Each batch of a category column carries every category, but only its rows' own values are read."""
    return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).nbytes
