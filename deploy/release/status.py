"""What a run has live on a cluster, and how well it has kept."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deploy.cluster.connection import Client
from deploy.index.catalog import Index, Note, checkpoint, look_up, writes_between
from deploy.index.freshness import scan, vector_state
from deploy.release.record import Entry, open_record
from deploy.upload.serving import is_loaded

RETRAIN_SHARE = 0.2
"""The share of new documents from which to advise another run. It is a rule of thumb."""


@dataclass(frozen=True)
class Status:
    alias: str | None = None
    index: str | None = None
    """What the alias serves."""
    model_id: str | None = None
    model_loaded: bool = False
    """It can answer on every node that is meant to run it."""
    documents: int | None = None
    new_documents: int | None = None
    """Those whose id the run's corpus lacks. None without a run folder."""
    missing_vectors: int | None = None
    """Documents that have text and no vector."""
    stale_vectors: int | None = None
    """Documents whose vectors came from another text or model."""
    run_again: bool = False
    advice: tuple[str, ...] = ()


class KnownIds:
    """A set of ids in eight bytes each, for a corpus of millions."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._hashes = np.sort(np.fromiter(map(hash, ids), np.int64))

    def __contains__(self, key: object) -> bool:
        place = self._hashes.searchsorted(hash(key))
        return hash(key) in self._hashes[place : place + 1]


def status(client: Client, record: Path, trained_on: Container[str] | None = None) -> Status:
    """Look at the record's last deployment to this cluster. It reads every document and changes nothing."""
    entries = open_record(client, record).entries
    if not entries:
        return Status(advice=("Nothing from this folder is deployed on this cluster.",))
    last = entries[-1]
    serving = look_up(client, last.alias) if last.alias else None
    note = serving.note if serving else None
    found = Status(last.alias, serving.name if serving else None, None if last.alias else last.model_id)
    if serving and note:
        found = _surveyed(client, replace(found, model_id=note.model_id), serving, note, trained_on)
    found = replace(found, model_loaded=bool(found.model_id and is_loaded(client, found.model_id)))
    return replace(found, advice=tuple(_advice(client, found, last, note)))


def _surveyed(
    client: Client, found: Status, index: Index, note: Note, trained_on: Container[str] | None
) -> Status:
    states: Counter[str] = Counter()
    new = 0
    for hits in scan(client, index.name):
        states.update(vector_state(hit, note) for hit in hits)
        new += sum(hit["_id"] not in trained_on for hit in hits) if trained_on is not None else 0
    return replace(
        found,
        documents=states.total(),
        new_documents=None if trained_on is None else new,
        missing_vectors=states["missing"],
        stale_vectors=states["stale"],
        run_again=new > RETRAIN_SHARE * states.total(),
    )


def _advice(client: Client, found: Status, last: Entry, note: Note | None) -> Iterator[str]:
    again = "Run deploy again" + (f" with --index {last.requested}" if last.requested else "")
    if found.index != last.index:
        serves = f"serves {found.index}" if found.index else "does not exist"
        yield f"The alias {last.alias} {serves}, though this folder last deployed {last.index}."
    elif note and note.source:
        if note.retired:
            yield "A rollback was stopped halfway. Run it again."
        elif not note.settled:
            yield f"The deployment was stopped before its last writes were carried over. {again}."
        elif look_up(client, note.source) and (
            late := writes_between(note.copied, checkpoint(client, note.source))
        ):
            remedy = f"{again}." if last.requested == note.source else f"Point its writers at {last.alias}."
            yield f"{late:,} writes to {note.source} have not reached {found.index}. {remedy}"
    if found.model_id and not found.model_loaded:
        yield f"The model is not loaded, so neural searches and writes fail. {again}."
    if due := (found.missing_vectors or 0) + (found.stale_vectors or 0):
        yield f"{due:,} documents have missing or stale vectors. Run deploy with --index {last.alias}."
    if found.run_again:
        yield f"{found.new_documents:,} of {found.documents:,} documents are new since training. Tune again."
