"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from searchfit_core.readers import limits
from searchfit_core.readers.records import Item, record_rows
from searchfit_core.readers.rows import Reading, Row


def parquet_rows(name: str, data: bytes, reading: Reading) -> Iterator[Row]:
    return record_rows(_items(name, data), reading)


def _items(name: str, data: bytes) -> Iterator[Item]:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_unpacked(name, len(data), sum(group.total_byte_size for group in groups))
        number = unpacked = 0
        for batch in file.iter_batches(batch_size=64):
            unpacked += (
                batch.nbytes
            )  # A repeated value is stored once, so the listed sizes can be far too low.
            limits.check_unpacked(name, len(data), unpacked)
            for record in batch.to_pylist():
                number += 1
                yield f"{name} row {number}", record
    except (pa.ArrowException, OSError, ValueError) as error:
        raise limits.damaged(name, error) from error
