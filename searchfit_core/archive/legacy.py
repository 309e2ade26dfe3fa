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
from searchfit_core.readers.files import File
from searchfit_core.readers.rows import Row, make_row

START, MARKER, END = "<|startoftext|>", "QRY:", "<|endoftext|>"


def write_legacy_archive(pairs: Pairs, path: Path | str) -> None:
    """Write the queries that pass the filters, for `SentenceTransformerModel.read_queries`."""
    kept = pairs.kept()
    if kept.empty:
        raise SearchfitError(
            "No query passes the filters, so there is nothing to write. Raise --toxic-cutoff."
        )
    passages = zip(pairs.passages["id"], pairs.passages["text"], strict=True)
    marked = {passage_id: f"{START}{text} {MARKER} " for passage_id, text in passages}
    records = [
        {"query": query, "passage": marked[passage_id]}
        | ({} if math.isnan(chance) else {"probability": chance})
        for query, passage_id, chance in zip(
            kept["query"].tolist(),
            kept["passage_id"],
            kept["probability"].astype(float).tolist(),
            strict=True,
        )
    ]
    write_zip(Path(path), {"synthetic_queries_batch.p": [pickle.dumps(records, protocol=4)]})


def legacy_rows(name: str, members: Iterable[File]) -> Iterator[Row]:
    for member in members:
        place, data = f"{name}: {member.name}", member.read()
        records = load_plain(place, data)
        if not isinstance(records, list):
            raise SearchfitError(f"{place} is not a list of pairs. Zip only the files of queries.")
        unpacked = 0
        for number, record in enumerate(records, 1):
            row = _row(f"{place} item {number}", record)
            unpacked += len(row.values["query"]) + len(row.values["passage"])  # A pickle stores repeats once.
            limits.check_unpacked(place, len(data), unpacked)
            yield row


def _row(where: str, record: Any) -> Row:
    if not isinstance(record, dict):
        raise SearchfitError(
            f"{where} is not a dict with 'query' and 'passage'. Zip only the files of queries."
        )
    query, passage = (
        value if isinstance(value := record.get(key), str) else "" for key in ("query", "passage")
    )
    chance = record.get("probability")
    return make_row(
        where,
        {
            "query": query.partition(END)[0].replace("<|pad|>", ""),
            "passage": passage.strip().removeprefix(START).removesuffix(MARKER),
            "probability": chance if isinstance(chance, float) else None,
        },
    )
