"""pairs.zip: a manifest and JSON Lines tables. docs/formats.md describes it."""

import json
from collections.abc import Container, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from searchfit_core.errors import SearchfitError
from searchfit_core.files import ROWS_AT_ONCE, table_rows, write_zip
from searchfit_core.pairs import NEGATIVE_COLUMNS, PASSAGE_COLUMNS, QUERY_COLUMNS, Pairs
from searchfit_core.readers.file import File
from searchfit_core.readers.json_files import json_values
from searchfit_core.readers.registry import zip_members
from searchfit_core.scratch import batched, mapped_table

FORMAT = "searchfit-pairs"
VERSION = 1
MANIFEST = "manifest.json"

# A float may be null, and the table of negatives may be absent.
_OPTIONAL = ("start", "fields")
_COLUMNS = {
    "passages": [*PASSAGE_COLUMNS, *_OPTIONAL],
    "queries": QUERY_COLUMNS,
    "negatives": NEGATIVE_COLUMNS,
}
_NUMBERS = {"start": int, "toxicity": float, "probability": float}
_ACCEPTED: dict[type, tuple[type, ...]] = {str: (str,), int: (int,), float: (float, int, type(None))}


def write_archive(pairs: Pairs, path: Path | str) -> None:
    """Write pairs whole or not at all. The same content gives the same bytes."""
    _check_ids("The pairs", pairs)
    tables = {"passages": pairs.passages, "queries": pairs.queries}
    tables |= {"negatives": pairs.negatives} if len(pairs.negatives) else {}
    counts = {table: len(frame) for table, frame in tables.items()}
    manifest = {"format": FORMAT, "format_version": VERSION, "counts": counts, "made_with": pairs.manifest}
    write_zip(
        Path(path),
        {
            MANIFEST: [json.dumps(manifest, indent=2, sort_keys=True).encode() + b"\n"],
            **{f"{table}.jsonl": _lines(table, frame) for table, frame in tables.items()},
        },
    )


def read_made_with(path: Path) -> dict[str, Any]:
    """The `manifest` of an archive's pairs, read without its tables."""
    members = {member.name: member for member in zip_members(File(path.name, lambda: path.open("rb")))}
    return _manifest(str(path), members)["made_with"]


def _manifest(name: str, members: Mapping[str, File]) -> dict[str, Any]:
    manifest = next((value for _, value in _values(name, members, MANIFEST)), None)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _broken(name, f"its {MANIFEST} is not searchfit's")
    if (version := manifest.get("format_version")) != VERSION:
        raise SearchfitError(
            f"{name} has format version {version!r}, and this searchfit reads version {VERSION}. "
            "Upgrade searchfit to read a newer archive."
        )
    made_with = manifest.get("made_with")
    if not isinstance(made_with, dict) or type(made_with.get("toxic_cutoff")) not in _ACCEPTED[float]:
        raise _broken(name, f"'made_with' in {MANIFEST} is missing or malformed")
    return manifest


def read_archive(name: str, members: Mapping[str, File]) -> Pairs:
    manifest = _manifest(name, members)
    tables = [table for table in _COLUMNS if table != "negatives" or "negatives.jsonl" in members]
    frames = {table: _read_table(name, members, table) for table in tables}
    if manifest.get("counts") != {table: len(frame) for table, frame in frames.items()}:
        raise _broken(name, f"its tables do not have the counts in {MANIFEST}")
    pairs = Pairs(manifest=manifest["made_with"], **frames)
    _check_ids(name, pairs)
    return pairs


def _types(table: str, present: Container[str]) -> dict[str, type]:
    columns = (column for column in _COLUMNS[table] if column not in _OPTIONAL or column in present)
    return {column: _NUMBERS.get(column, str) for column in columns}


def _lines(table: str, frame: pd.DataFrame) -> Iterator[bytes]:
    types = _types(table, frame.columns)
    blanks = {column: "" for column, kind in types.items() if kind is str}
    frame, encoder = frame[list(types)], json.JSONEncoder(ensure_ascii=False)
    for start in range(0, len(frame), ROWS_AT_ONCE):
        block = frame.iloc[start : start + ROWS_AT_ONCE].astype(types).fillna(blanks)
        rows = table_rows(block.astype(object).where(block.notna(), None))
        records = [dict(zip(types, row, strict=True)) for row in rows]
        for record in records if "fields" in types else ():
            record["fields"] = json.loads(record["fields"] or "{}")
        yield "".join(encoder.encode(record) + "\n" for record in records).encode()


def _values(name: str, members: Mapping[str, File], member: str) -> Iterator[tuple[str, Any]]:
    if member not in members:
        raise _broken(name, f"it has no {member}")
    return json_values(f"{name}: {member}", members[member])


def _read_table(name: str, members: Mapping[str, File], table: str) -> pd.DataFrame:
    """The passages are mapped from disk, since they may be larger than memory."""
    values = _values(name, members, f"{table}.jsonl")
    first = list(islice(values, 1))
    types = _types(table, next((record for _, record in first if isinstance(record, dict)), ()))
    rows = (_row(where, record, types) for where, record in chain(first, values))
    batches = batched((row, sum(len(one) for one in row if type(one) is str)) for row in rows)
    try:
        if table == "passages":
            return mapped_table(batches, types)
        frames = (pd.DataFrame(batch, columns=list(types)).astype(types) for batch in chain([[]], batches))
        return pd.concat(frames, ignore_index=True)
    except (ValueError, OverflowError) as error:
        raise _broken(name, f"{table}.jsonl holds a value that cannot be stored: {error}") from error


def _row(where: str, record: Any, types: Mapping[str, type]) -> list[Any]:
    if "fields" in types and isinstance(record, dict):
        if not isinstance(fields := record.get("fields", {}), dict):
            raise _broken(where, "'fields' is not an object")
        record["fields"] = json.dumps(fields, ensure_ascii=False) if fields else ""
    for column, kind in types.items():
        if not isinstance(record, dict) or type(record.get(column)) not in _ACCEPTED[kind]:
            raise _broken(where, f"{column!r} is missing or is not of type {kind.__name__}")
    for column in _OPTIONAL if "text" in types else ():
        if column in record and column not in types:
            raise _broken(where, f"it has a {column!r}, and the first passage has none")
    return [record.get(column) for column in types]


def _check_ids(name: str, pairs: Pairs) -> None:
    ids = pairs.passages["id"]
    wanted = pd.concat([pairs.queries["passage_id"], pairs.negatives["passage_id"]])
    if ids.nunique(dropna=False) < len(ids):
        raise _broken(name, f"two passages have the id {ids[ids.duplicated()].iloc[0]!r}")
    if len(unknown := wanted[~wanted.isin(pairs.asked_passages()["id"])]):
        raise _broken(name, f"a query names the passage {unknown.iloc[0]!r}, which is not there")


def _broken(name: str, cause: str) -> SearchfitError:
    return SearchfitError(
        f"{name} is not a sound archive: {cause}. Fix that, or run `searchfit generate` again."
    )
