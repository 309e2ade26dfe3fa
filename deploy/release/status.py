"""What is live on a cluster, and how well it has kept."""

import shlex
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deploy.cluster.connection import Client
from deploy.cluster.lease import holder
from deploy.index.contested import contested
from deploy.index.freshness import lacks_queries, scan, vector_state
from deploy.index.keywords import lost_copies
from deploy.index.paging import written
from deploy.index.plan import VECTORS
from deploy.index.state import (
    Index,
    IndexState,
    Source,
    checkpoint,
    family_of,
    indexes_of,
    is_emptied,
    last_deployed,
    look_up,
    names_of,
    several_indexes,
    users_writes,
    writes_between,
)
from deploy.query.drift import search_faults
from deploy.release.record import Entry, named_alias, open_record
from deploy.upload.lifecycle import is_loaded
from searchfit_core.errors import SearchfitError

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
    without_queries: int | None = None
    """Documents that have no generated queries yet. None unless the index has such queries."""
    run_again: bool = False
    advice: tuple[str, ...] = ()
    ok: bool = True
    """False if something is broken, and then `advice` has the command that mends it."""


class KnownIds:
    """A set of ids in eight bytes each, for a corpus of millions."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._hashes = np.sort(np.fromiter(map(hash, ids), np.int64))

    def __contains__(self, key: object) -> bool:
        place = self._hashes.searchsorted(hash(key))
        return hash(key) in self._hashes[place : place + 1]


@dataclass(frozen=True)
class _Commands:
    """The commands that mend a fault, as the user would type them."""

    folder: str
    url: str
    alias: str | None

    def deploy(self, concrete: str | None = None) -> str:
        where = ["--index", concrete, "--alias"] if concrete else ["--index"]
        words = [*where, self.alias] if self.alias else []
        return f"`{shlex.join(['searchfit', 'deploy', self.folder, '--url', self.url, *words])}`"

    def update(self) -> str:
        words = ["searchfit", "update", self.folder, "--url", self.url, "--index", str(self.alias)]
        return f"`{shlex.join(words)}`"

    def rollback(self) -> str:
        return f"`{shlex.join(['searchfit', 'rollback', '--url', self.url, '--index', str(self.alias)])}`"


def status(
    client: Client, record: Path | None, index: str | None = None, trained_on: Container[str] | None = None
) -> Status:
    """Look at the alias `index`, or else at the record's last deployment. It changes nothing."""
    history = open_record(client, record)
    last = history.entries[-1] if history.entries and not index else None
    alias = named_alias(client, index) if index else last.alias if last else history.last_alias
    commands = _Commands(
        str(record.parent) if record else "RUN_FOLDER", client.transport.get_connection().host, alias
    )
    if alias:
        found, faults = _of_alias(client, alias, commands, trained_on)
    else:
        found = _with_model(client, Status(), last.model_id) if last else Status()
        faults = list(_unloaded(found, commands))
    if index and not (found.index or faults):
        raise SearchfitError(f"The cluster has no alias '{index}'. GET /_cat/aliases lists them.")
    return replace(found, advice=(*faults, *_remarks(found, last, commands)), ok=not faults)


def _of_alias(
    client: Client, alias: str, commands: _Commands, trained_on: Container[str] | None
) -> tuple[Status, list[str]]:
    running = holder(client, names_of(client, alias))
    indexes, family = indexes_of(client, alias), family_of(client, alias)
    if len(indexes) > 1:
        return Status(alias), [several_indexes(alias, indexes)]
    serving = indexes[0] if indexes else None
    state = serving.state if serving else None
    found = Status(alias, serving.name if serving else None)
    found = _with_model(client, found, state.model_id) if state else found
    if running:
        return found, [f"{running}. Look again when it has ended."]
    faults = [
        f"{fault} Then run {commands.rollback() if sync is not index.state else commands.deploy()}."
        for index, sync, fault in contested(family)
    ]
    # Writes may be waiting, so this is said without first reading every document.
    if unfinished := list(_unfinished(family, serving, commands)):
        return found, faults + unfinished
    faults += list(_moved(alias, serving, last_deployed(family), commands))
    if unloaded := list(_unloaded(found, commands)):
        faults += unloaded
    elif serving:
        faults += [f"{fault} Run {commands.deploy()}." for fault in search_faults(client, alias, serving)]
    if serving and state:
        faults += _missed_writes(client, serving, state, commands)
        found = _surveyed(client, found, serving, state, trained_on)
        if lost := lost_copies(serving.mappings, state.plan):
            faults.append(
                f"The mapping of {', '.join(lost)} has lost searchfit's copy_to, so keywords miss what was "
                f"written since. Keep it when you put the mapping, and run {commands.deploy()}."
            )
    if due := (found.missing_vectors or 0) + (found.stale_vectors or 0):
        faults.append(
            f"{due:,} documents have missing or stale vectors, as a partial update in _bulk leaves them. "
            f"Run {commands.deploy() if found.without_queries is None else commands.update()}."
        )
    return found, faults


def _with_model(client: Client, found: Status, model_id: str) -> Status:
    return replace(found, model_id=model_id, model_loaded=is_loaded(client, model_id))


def _unloaded(found: Status, commands: _Commands) -> Iterator[str]:
    if found.model_id and not found.model_loaded:
        yield f"The model is not loaded, so neural searches and writes fail. Run {commands.deploy()}."


def _unfinished(family: list[Index], serving: Index | None, commands: _Commands) -> Iterator[str]:
    for index, state in ((index, index.state) for index in family if index.state):
        again = (
            commands.rollback()
            if state.rolling_back
            else commands.deploy(state.source if state.beside else None)
        )
        if state.pause:
            either = again if state.rolling_back else f"the same command again, or {commands.deploy()}"
            yield f"A killed command left writes to {state.pause.index} paused. To lift that, run {either}."
        elif state.rolling_back and (not serving or serving.name in (index.name, state.previous)):
            yield f"A rollback was stopped halfway. Finish it with {again}."
        elif index.aliases and not state.settled:
            yield f"The deployment was stopped before its last writes were carried over. Run {again}."


def _moved(alias: str, serving: Index | None, deployed: Index | None, commands: _Commands) -> Iterator[str]:
    if deployed and not serving:
        yield f"The alias {alias} is gone. Put it back with PUT /{deployed.name}/_alias/{alias}."
    elif serving and not serving.state and (deployed or VECTORS in serving.mappings.get("properties", {})):
        yield (
            f"{alias} serves {serving.name}, which searchfit did not build or has no record of, as after a "
            "rebuild by the application. The stored template fails on an index without vectors. "
            f"Run {commands.deploy()}."
        )


def _missed_writes(client: Client, serving: Index, state: IndexState, commands: _Commands) -> Iterator[str]:
    """Writes that were addressed to an index that the alias does not serve."""
    source = Source(name=state.source, uuid=state.origin, copied=state.copied) if state.source else None
    for old in filter(None, (source, state.first_source)):
        if not (found := look_up(client, old.name)) or found.uuid != old.uuid:
            continue
        now = checkpoint(client, old.name)
        # An index that the alias has left may be emptied to save disk.
        documents = any(written(client, old.name, old.copied, now, whole=False))
        if not (late := writes_between(old.copied, now)) or not (documents or old == state.concrete):
            continue
        remedy = f"run {commands.rollback()}, which brings the two together, and then deploy again"
        if old != source:
            remedy = f"run {commands.rollback()} until it serves {old.name}, and then deploy again"
        elif state.beside and not users_writes(client, serving):
            remedy = f"run {commands.deploy(old.name)}"
        if not documents and is_emptied(client, old.name, serving.name):
            remedy = f"delete {old.name}, if you emptied it to save disk"
        yield (
            f"{late:,} writes to {old.name} have not reached {serving.name}. "
            f"Point its writers at {commands.alias}, and {remedy}."
        )


def _surveyed(
    client: Client, found: Status, index: Index, state: IndexState, trained_on: Container[str] | None
) -> Status:
    states: Counter[str] = Counter()
    new = lacking = 0
    for hits in scan(client, index.name):
        states.update(vector_state(hit, state) for hit in hits)
        lacking += sum(map(lacks_queries, hits))
        new += sum(hit["_id"] not in trained_on for hit in hits) if trained_on is not None else 0
    return replace(
        found,
        documents=states.total(),
        new_documents=None if trained_on is None else new,
        missing_vectors=states["missing"],
        stale_vectors=states["stale"],
        without_queries=lacking if state.plan.system.expanded else None,
        run_again=new > RETRAIN_SHARE * states.total(),
    )


def _remarks(found: Status, last: Entry | None, commands: _Commands) -> Iterator[str]:
    """What is worth knowing and is no fault."""
    if not found.model_id and not last:
        yield (
            f"No model is deployed to {found.alias}."
            if found.alias
            else "Nothing from this folder is deployed."
        )
    elif last and found.index and found.index != last.index:
        yield f"This folder last deployed {last.index}, which the alias does not serve."
    if found.without_queries:
        yield f"{found.without_queries:,} documents have no generated queries. Run {commands.update()}."
    if found.run_again:
        yield f"{found.new_documents:,} of {found.documents:,} documents are new since training. Tune again."
