"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from searchfit_core.readers import limits
from searchfit_core.readers.file import File, Reading, Record, numbered
from searchfit_core.readers.spreadsheets import cell_names


def read_parquet(file: File, reading: Reading) -> Iterator[Record]:
    return numbered(f"{file.name} row", _values(file))


def _values(file: File) -> Iterator[dict]:
    name, size = file.name, file.size
    with limits.unpacking(name):
        # With a buffer it reads a page at a time, and not a row group, which may be the whole file.
        table = pq.ParquetFile(file.stream, buffer_size=2**16, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        limits.check_unpacked(name, size, sum(group.total_byte_size for group in groups))
        cell_names(name, table.schema_arrow.names)
        counted = _range_indexes(table)
        unpacked = 0  # A repeated value is stored once, so the listed sizes can be far too low.
        for batch in table.iter_batches(batch_size=64, use_threads=False):
            unpacked += sum(map(_size, batch.columns))
            limits.check_unpacked(name, size, unpacked)
            for row in batch.to_pylist():
                yield row | {name: next(values) for name, values in counted.items()} if counted else row


def _range_indexes(table: pq.ParquetFile) -> dict[str, Iterator[int]]:
    """pandas saves an index of evenly spaced numbers, such as ids 1 to 9, as a note and not as a column."""
    indexes = (table.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index["name"] not in (None, *table.schema_arrow.names)
    }
    return {name: iter(values) for name, values in ranges.items() if len(values) == table.metadata.num_rows}


def _size(column: pa.Array) -> int:
    """Each batch of a category column carries every category, but only its rows' own values are read."""
    return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).nbytes
