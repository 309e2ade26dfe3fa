"""What the cluster says of an index, and the state that searchfit keeps on each of those that it builds.

The state is a record in the cluster, so that a deployment can be continued or undone from any machine.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from deploy.cluster.calls import call, escaped, get_if_there, send
from deploy.cluster.connection import Client
from deploy.cluster.records import read_record, record_request
from deploy.index.plan import ServedPlan
from deploy.index.scanning import RAW_SEARCH
from searchfit_core.errors import SearchfitError
from searchfit_core.migrations import state_in_mappings

INFIX = "-searchfit-"
"""Between the alias and a hash, in the name of an index that searchfit builds."""

NO_PIPELINE = "_none"

MOST_SAVED_IDS = 5000
"""A list of ids in a state stops growing here, since every node holds the record in memory."""

Checkpoint = list[int]
"""The newest sequence number of each shard. Every write or delete raises its shard's by one."""


class SyncState(BaseModel):
    """How far one index has followed the writes of another."""

    copied: Checkpoint = []
    """How far into the source's writes the copy is, once it is filled."""
    own: Checkpoint | None = None
    """Where our writes to the copy end and its users' begin. None until it is about to go live."""
    settled: bool = False
    """The alias has moved and the source's last writes are carried over."""
    contested: list[str] = []
    """Some ids of documents that were written on both sides at once, so that the copy may lack a write."""
    reported: bool = False
    """A command has failed and named them."""


class RollbackState(SyncState):
    """How far a rollback has come, and the previous index with it."""

    deletable: Checkpoint | None = None
    """If set, what the previous index took after this is not ours to delete."""
    embedded: Checkpoint | None = None
    """How far the previous index is known to have good vectors."""
    left_out: int = 0
    """Documents that were deleted in the previous index itself, and were not copied back."""
    finished: float | None = None
    """When the rollback ended, in seconds since 1970."""


class Move(BaseModel):
    alias: str
    outgoing: str
    incoming: str
    noops: dict[int, int] = {}
    """By shard, how many updates had changed nothing in the incoming index before the move."""


class Pause(BaseModel):
    """A change of an index's settings that stops its writes, saved before it is made."""

    index: str
    usual: dict[str, str | None]
    """The settings to put back."""
    move: Move | None = None
    """What happens during the pause, unless it only lets searchfit write undisturbed."""


class Source(BaseModel):
    """An index of the user's, and how far it was followed."""

    name: str
    uuid: str
    copied: Checkpoint


class IndexState(ServedPlan, SyncState):
    uuid: str | None = None
    """Of the index, once it exists. Another index of the same name is not ours."""
    source: str | None
    """The index that this one is a copy of, or None if it was loaded from a corpus."""
    origin: str
    """The source's uuid, or a fingerprint of the corpus."""
    joined: bool
    """The documents came from a corpus, now or earlier, so their whole text is in one field."""
    corpus: str | None = None
    """In a copy, the fingerprint of the last corpus that a deployment published. `update` leaves it alone."""
    previous: str | None = None
    """The index that a rollback returns the alias to."""
    dropped: list[str] | None = None
    """The ids that `previous` has and this index's corpus never had. None if they are not known."""
    beside: bool = False
    """The source is a concrete index, which the application may still know by its name."""
    first_source: Source | None = None
    """That concrete index, if the source is itself a copy of one."""
    their_final_pipeline: str | None = None
    their_search_pipeline: str | None = None
    """Written only by earlier releases, whose plans may have no `default_pipeline`."""
    quantised: bool = False
    expansion: str | None = None
    """A fingerprint of the generated queries that the index was built with, if its plan is expanded."""
    rounded_fields: list[str] = []
    """The fields with numbers that the ingest pipeline would change if a writer sent them."""
    reached: Checkpoint | None = None
    """How far into the source or the corpus the copy is known to be, until it is filled."""
    filled: bool = False
    pause: Pause | None = None
    undo: RollbackState | None = None
    """Set once a rollback has begun."""
    carried_back: list[str] = []
    """The ids that a rollback wrote to `previous`, where that index has writers of its own."""
    retired: bool = False
    """Rolled back. It may hold its users' writes, so it is never written to again."""

    @property
    def rolling_back(self) -> bool:
        return bool(self.undo and self.undo.finished is None)

    @property
    def last_corpus(self) -> str | None:
        return self.corpus or (None if self.source else self.origin)

    @property
    def default_pipeline(self) -> str:
        """The name of the application's default search pipeline, or `_none`."""
        return self.plan.query.default_pipeline or self.their_search_pipeline or NO_PIPELINE

    @property
    def concrete(self) -> Source | None:
        """The concrete index that the alias was first set beside."""
        if self.beside and self.source:
            return Source(name=self.source, uuid=self.origin, copied=self.copied)
        return self.first_source


@dataclass(frozen=True)
class Index:
    name: str
    settings: dict[str, Any]
    mappings: dict[str, Any]
    aliases: dict[str, Any]
    state: IndexState | None = None
    """None unless searchfit built this very index."""

    @property
    def uuid(self) -> str:
        return self.settings["index.uuid"]


def alias_of(index: str) -> str:
    """The alias that an index of ours was built for."""
    return index.rpartition(INFIX)[0]


def state_name(index: str) -> str:
    return f"{index}-record"


def look_up(client: Client, name: str) -> Index | None:
    """The one index that a name or alias stands for."""
    indexes = indexes_of(client, name)
    if len(indexes) > 1:
        raise SearchfitError(several_indexes(name, indexes))
    return indexes[0] if indexes else None


def indexes_of(client: Client, name: str) -> list[Index]:
    found = get_if_there(client, f"/{escaped(name)}?flat_settings=true") or {}
    if any("data_stream" in entry for entry in found.values()):
        raise SearchfitError(f"'{name}' is a data stream or a part of one, which searchfit cannot serve.")
    return _with_states(client, found)


def several_indexes(alias: str, indexes: list[Index]) -> str:
    """What is wrong with an alias of several indexes, and how to get back to one."""
    fault = f"'{alias}' stands for several indexes: {', '.join(sorted(index.name for index in indexes))}."
    ours = next((index.name for index in indexes if index.state), None)
    if not ours:
        return f"{fault} Give --index an alias of a single index."
    return (
        f"{fault} {ours} is searchfit's, and each document is now found twice. If the application has "
        f"rebuilt its index, send DELETE /{ours}/_alias/{alias} and deploy again with --index {alias}. "
        "Otherwise take the alias off the others."
    )


def our_indexes(client: Client, alias: str = "*") -> list[Index]:
    """The indexes that searchfit built for an alias, or for any, oldest first."""
    found = call(client, "GET", f"/{escaped(alias)}{INFIX}*?flat_settings=true&expand_wildcards=open,hidden")
    ours = [it for it in _with_states(client, found) if it.state and alias in ("*", alias_of(it.name))]
    return sorted(ours, key=_creation_date)


def family_of(client: Client, alias: str) -> list[Index]:
    """Our indexes for an alias and for those that move with it, oldest first."""
    family = [index for name in names_of(client, alias) for index in our_indexes(client, name)]
    return sorted(family, key=_creation_date)


def names_of(client: Client, name: str) -> list[str]:
    """A name, and every alias of the indexes that it stands for."""
    return sorted({name, *(alias for index in indexes_of(client, name) for alias in index.aliases)})


def last_deployed(family: list[Index]) -> Index | None:
    """The one that the alias should serve, going by what its indexes have recorded."""
    live = [index for index in family if index.state and index.state.settled]
    index = live[-1] if live else None
    while index and index.state and index.state.retired:
        index = {it.name: it for it in family}.get(index.state.previous or "")
    return index


def source_of(client: Client, state: IndexState) -> Index | None:
    """The index that this one was copied from, unless it is gone or another has its name."""
    source = look_up(client, state.source) if state.source else None
    return source if source and source.uuid == state.origin else None


def _creation_date(index: Index) -> int:
    return int(index.settings["index.creation_date"])


def _with_states(client: Client, found: dict[str, Any]) -> list[Index]:
    return [
        Index(name, entry["settings"], entry["mappings"], entry["aliases"], _own_state(client, name, entry))
        for name, entry in found.items()
    ]


def _own_state(client: Client, index: str, entry: dict[str, Any]) -> IndexState | None:
    """A clone or a reindex has the settings and `_meta` of the original, but another name and uuid."""
    if INFIX not in index:
        return None
    settings = entry["settings"]
    state = read_state(client, index)
    if not state and (stored := state_in_mappings(index, entry["mappings"])):
        state = IndexState.model_validate(stored)
    if state and not state.uuid and settings.get("index.final_pipeline") == index:
        state.uuid = settings["index.uuid"]
    return state if state and state.uuid == settings["index.uuid"] else None


def read_state(client: Client, index: str) -> IndexState | None:
    """The record under this index's name, whatever index has that name now."""
    stored = read_record(client, state_name(index))
    return IndexState.model_validate(stored) if stored else None


def save_state(client: Client, index: str, state: IndexState) -> None:
    send(client, record_request(state_name(index), state.model_dump(mode="json")))


def shard_copies(client: Client, index: str) -> dict[str, list[dict[str, Any]]]:
    """The statistics of each copy of each shard, by the shard's number."""
    stats = call(client, "GET", f"/{escaped(index)}/_stats/indexing?level=shards")
    return stats["indices"].get(index, {}).get("shards", {})


def checkpoint(client: Client, index: str) -> Checkpoint:
    """Where the index is now. Everything up to there is searchable when this returns."""
    primaries = {
        int(number): copy["seq_no"]["local_checkpoint"]
        for number, copies in shard_copies(client, index).items()
        for copy in copies
        if copy["routing"]["primary"]
    }
    expected = call(client, "GET", f"/{escaped(index)}/_settings/index.number_of_shards?flat_settings=true")
    if len(primaries) != int(expected[index]["settings"]["index.number_of_shards"]):
        raise SearchfitError(f"Some shards of '{index}' are not available. See GET /_cluster/health.")
    call(client, "POST", f"/{escaped(index)}/_refresh")
    return [primaries[number] for number in sorted(primaries)]


def writes_between(earlier: Checkpoint, later: Checkpoint) -> int:
    return sum(later) - sum(earlier)


def users_writes(client: Client, index: Index) -> int:
    """How many writes and deletes an index of ours has taken from others."""
    state = index.state
    return writes_between(state.own, checkpoint(client, index.name)) if state and state.own else 0


def is_emptied(client: Client, index: str, beside: str) -> bool:
    """Whether an index has at most half the documents of another."""
    call(client, "POST", f"/{escaped(index)},{escaped(beside)}/_refresh")
    return 0 < count(client, beside) >= 2 * count(client, index)


def count(client: Client, index: str, query: dict[str, Any] | None = None) -> int:
    body = {"size": 0, "track_total_hits": True, "query": query or {"match_all": {}}}
    # Under segment replication, a refresh does not wait for the replicas.
    path = f"/{escaped(index)}/{RAW_SEARCH}&preference=_primary"
    return call(client, "POST", path, body)["hits"]["total"]["value"]
