"""What the cluster says of an index, and the note that searchfit keeps in the mapping of those it builds.

The note lives on the cluster so that a deployment can be continued or undone from any machine.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from deploy.cluster.calls import call, escaped, get_if_there
from deploy.cluster.connection import Client
from deploy.index.plan import SearchPlan
from deploy.index.scanning import RAW_SEARCH
from searchfit_core.errors import SearchfitError

Checkpoint = list[int]
"""The newest sequence number of each shard. Every write or delete raises its shard's by one."""


class Trail(BaseModel):
    """How far one index has followed the writes of another."""

    copied: Checkpoint = []
    """How far into the source's writes the copy is, once it is filled."""
    own: Checkpoint | None = None
    """Where our writes to the copy end and its users' begin. None until it is about to go live."""
    deletable: Checkpoint | None = None
    """If set, what the copy took after this is not ours to delete."""
    deleted: list[str] = []
    """The ids that we deleted last, to tell our deletes from its users'."""
    deleted_versions: dict[str, int] = {}
    """The version that each of those deletes left. A user's delete of the same id leaves another."""
    usual_settings: dict[str, str | None] = {}
    """What to set back on the copy when it is settled."""
    settled: bool = False
    """The alias has moved and the source's last writes are carried over."""


class Note(Trail):
    model_id: str
    plan: SearchPlan
    source: str | None
    """The index that this one is a copy of, or None if it was loaded from a corpus."""
    origin: str
    """The source's uuid, or a fingerprint of the corpus."""
    joined: bool
    """The documents came from a corpus, now or earlier, so their whole text is in one field."""
    previous: str | None = None
    """The index that a rollback returns the alias to."""
    their_final_pipeline: str | None = None
    their_search_pipeline: str | None = None
    quantised: bool = False
    reached: Checkpoint | None = None
    """How far into the source or the corpus the copy is known to be, until it is filled."""
    filled: bool = False
    undo: Trail | None = None
    """How far `previous` has followed this index, once a rollback has begun."""
    retired: bool = False
    """Rolled back. It may hold its users' writes, so it is never written to again."""


@dataclass(frozen=True)
class Index:
    name: str
    settings: dict[str, Any]
    mappings: dict[str, Any]
    aliases: dict[str, Any]

    @property
    def note(self) -> Note | None:
        stored = self.mappings.get("_meta", {}).get("searchfit")
        return Note.model_validate(stored) if stored else None


def look_up(client: Client, name: str) -> Index | None:
    """The one index that a name or alias stands for."""
    found = get_if_there(client, f"/{escaped(name)}?flat_settings=true")
    if not found:
        return None
    if len(found) > 1 or any("data_stream" in entry for entry in found.values()):
        raise SearchfitError(
            f"'{name}' is a data stream or stands for several indexes. Give --index a single index."
        )
    ((index, entry),) = found.items()
    return Index(index, entry["settings"], entry["mappings"], entry["aliases"])


def our_indexes(client: Client, alias: str = "*") -> list[Index]:
    """The indexes that searchfit built for an alias, or for any, oldest first."""
    found = call(
        client, "GET", f"/{escaped(alias)}-searchfit-*?flat_settings=true&expand_wildcards=open,hidden"
    )
    indexes = [Index(name, it["settings"], it["mappings"], it["aliases"]) for name, it in found.items()]
    noted = [index for index in indexes if index.note]
    return sorted(noted, key=lambda index: int(index.settings["index.creation_date"]))


def with_note(mappings: dict[str, Any], note: Note) -> dict[str, Any]:
    return mappings.get("_meta", {}) | {"searchfit": note.model_dump(mode="json")}


def save_note(client: Client, index: str, note: Note) -> None:
    path = f"/{escaped(index)}/_mapping"
    call(client, "PUT", path, {"_meta": with_note(call(client, "GET", path)[index]["mappings"], note)})


def checkpoint(client: Client, index: str) -> Checkpoint:
    """Where the index is now. Everything up to there is searchable when this returns."""
    stats = call(client, "GET", f"/{escaped(index)}/_stats/docs?level=shards")
    shards = stats["indices"].get(index, {}).get("shards", {})
    primaries = {
        int(number): copy["seq_no"]["local_checkpoint"]
        for number, copies in shards.items()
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
    note = index.note
    return writes_between(note.own, checkpoint(client, index.name)) if note and note.own else 0


def count(client: Client, index: str, query: dict[str, Any] | None = None) -> int:
    body = {"size": 0, "track_total_hits": True, "query": query or {"match_all": {}}}
    # Under segment replication, a refresh does not wait for the replicas.
    path = f"/{escaped(index)}/{RAW_SEARCH}&preference=_primary"
    return call(client, "POST", path, body)["hits"]["total"]["value"]
