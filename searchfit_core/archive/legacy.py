"""opensearch-py-ml's clean_synthetic_queries.zip: pickled lists of dicts, with GPT-2's markers."""

import math
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from searchfit_core.archive.pickles import load_plain
from searchfit_core.archive.zips import write_zip
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import Pairs
from searchfit_core.readers import limits
from searchfit_core.readers.file import File, numbered
from searchfit_core.readers.rows import Row, make_row

START, MARKER, END = "<|startoftext|>", "QRY:", "<|endoftext|>"


def write_legacy_archive(pairs: Pairs, path: Path | str) -> None:
    """Write the queries that pass the filters, for `SentenceTransformerModel.read_queries`."""
    kept = pairs.kept()
    if kept.empty:
        raise SearchfitError(
            "No query passes the filters, so there is nothing to write. Raise --toxic-cutoff."
        )
    passages = pairs.asked_passages()[["id", "text"]].itertuples(index=False)
    marked = {passage_id: f"{START}{text} {MARKER} " for passage_id, text in passages}
    records = [
        {"query": row.query, "passage": marked[row.passage_id]}
        | ({} if math.isnan(row.probability) else {"probability": float(row.probability)})
        for row in kept.itertuples()
    ]
    write_zip(Path(path), {"synthetic_queries_batch.p": [pickle.dumps(records, protocol=4)]})


def legacy_rows(name: str, members: Iterable[File]) -> Iterator[Row]:
    for member in members:
        place, data = f"{name}: {member.name}", member.read()
        records = load_plain(place, data)
        if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
            raise SearchfitError(
                f"{place} is not a list of dicts with 'query' and 'passage'. Zip only the files of queries."
            )
        unpacked = 0
        for where, record in numbered(f"{place} item", records):
            query = _typed(record, "query", "").partition(END)[0].replace("<|pad|>", "")
            passage = _typed(record, "passage", "").strip().removeprefix(START).removesuffix(MARKER)
            unpacked += len(query) + len(passage)  # A pickle stores repeats once.
            limits.check_unpacked(place, len(data), unpacked)
            chance = _typed(record, "probability", math.nan)
            yield make_row(where, {"query": query, "passage": passage, "probability": chance})


def _typed(record: dict[str, Any], key: str, default: Any) -> Any:
    return value if isinstance(value := record.get(key), type(default)) else default
