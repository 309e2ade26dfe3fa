"""Carrying the writes and deletes of one index over to another, for a deployment or for its rollback."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from deploy.cluster.calls import long_job
from deploy.cluster.connection import Client
from deploy.index.catalog import Checkpoint, Note, Trail, checkpoint, count, save_note, writes_between
from deploy.index.comparing import differing_field
from deploy.index.copying import Embed, contents, copy_action, copy_mapping, on_the_cluster, same_version
from deploy.index.paging import shard_hits, written
from deploy.index.tombstones import memory_of, remember_from_now, set_memory
from deploy.index.writing import Action, Conflicts, Hit, absent, address, batches, paired, write
from searchfit_core.progress import progress

ROUNDS = 5
REMEMBERED_DELETES = 1000
CURRENT_VERSION = re.compile(r"version conflict, current version \[(\d+)\]")


@dataclass
class Follower:
    client: Client
    source: str
    target: str
    trail: Trail
    save: Callable[[], None]
    into_ours: bool = True
    """The target has searchfit's ingest pipeline."""
    same_layout: bool = True
    """One was made from the other's mapping, so a field that differs has changed since."""
    embed: Embed = on_the_cluster
    carried: int = 0
    """The source's writes and deletes that this follower has carried over."""
    _sent: int = 0

    @classmethod
    def of(cls, client: Client, index: str, note: Note, embed: Embed = on_the_cluster) -> "Follower | None":
        """What keeps an index of ours up with its source, if it has one."""
        if not note.source:
            return None
        return cls(client, note.source, index, note, lambda: save_note(client, index, note), embed=embed)

    def close_in(self) -> None:
        """Catch up, and again while the rounds shrink, so that little is left for after the switch."""
        earlier = math.inf
        for _ in range(ROUNDS):
            if not 0 < (behind := self.catch_up()) < earlier:
                break
            earlier = behind

    def prepare_hand_over(self) -> None:
        """Call this last before `trail.own` is set."""
        client, trail = self.client, self.trail
        trail.usual_settings = trail.usual_settings or memory_of(client, self.target)
        self.save()
        if not remember_from_now(client, self.target):
            trail.usual_settings = {}

    def settle(self) -> None:
        self.catch_up()
        if self.trail.usual_settings:
            set_memory(self.client, self.target, self.trail.usual_settings)
            self.trail.usual_settings = {}
        self.trail.settled = True
        self.save()

    @long_job()
    def catch_up(self) -> int:
        """Carry over the writes and deletes that the source took since the last call, and return how many."""
        client, trail = self.client, self.trail
        now = checkpoint(client, self.source)
        copy_mapping(client, self.source, self.target, new_fields_only=not self.same_layout)
        behind = writes_between(trail.copied, now)
        if not behind:
            return 0
        ours = trail.deletable or trail.own or checkpoint(client, self.target)
        self._sent = seen = 0
        with progress(f"Catching up with {self.source}", behind) as advance:
            for hits in written(client, self.source, trail.copied, now, whole=True):
                self._carry(hits)
                ids = {hit["_id"] for hit in hits}
                trail.deleted = [key for key in trail.deleted if key not in ids]
                seen += len(hits)
                advance(len(hits))
        # Writes that left no document may have been deletes, and a first look at a shard tells nothing.
        if seen < behind or min(trail.copied) < 0:
            self._prune(ours)
        after = checkpoint(client, self.target)
        if trail.own and writes_between(trail.own, after) == self._sent:
            trail.own = after
        trail.copied = now
        self.save()
        self.carried += behind
        return behind

    def _write(self, actions: list[Action]) -> Conflicts:
        conflicts = write(self.client, self.target, actions)
        self._sent += len(actions) - len(conflicts)
        return conflicts

    def _copy(self, hit: Hit, **condition: object) -> Action:
        return copy_action(hit, condition, into_ours=self.into_ours)

    def _carry(self, hits: list[Hit]) -> None:
        if not self.trail.own:
            self._overwrite(hits)
            return
        for few in batches(self.embed(hits)):  # So that little time passes between a look and a write.
            self._merge(few, self.trail.own)

    def _overwrite(self, hits: list[Hit]) -> None:
        changed = [
            hit
            for hit, held in paired(self.client, self.target, hits, whole=True)
            if not held
            or held["_version"] < hit["_version"]
            or differing_field(contents(hit), contents(held)) is not None
        ]
        changed = self.embed(changed)
        conflicts = self._write([self._copy(hit, **same_version(hit)) for hit in changed])
        # A document that was deleted and made again may have started its versions afresh.
        self._write([self._copy(hit) for hit in changed if hit["_id"] in conflicts])

    def _merge(self, hits: list[Hit], own: Checkpoint) -> None:
        """Write to a live index. Each write is on condition that its users have not touched the document."""
        pairs = paired(self.client, self.target, hits, whole=False)
        now = checkpoint(self.client, self.target)
        theirs = self._written_by_them(hits, own, now)
        pairs = [(hit, held) for hit, held in pairs if hit["_id"] not in theirs]
        vacant = self._vacancies([hit for hit, held in pairs if not held], own)
        self._write(
            [
                self._copy(hit, **(_unchanged(held) if held else vacant[hit["_id"]]))
                for hit, held in pairs
                if held or hit["_id"] in vacant
            ]
        )

    def _written_by_them(self, hits: list[Hit], own: Checkpoint, now: Checkpoint) -> set[str]:
        query = {"ids": {"values": [hit["_id"] for hit in hits]}}
        return {
            held["_id"]
            for shard, last in enumerate(own)
            if now[shard] > last
            for held in shard_hits(self.client, self.target, shard, query, len(hits), whole=False)
            if held["_seq_no"] > last
        }

    def _vacancies(self, missing: list[Hit], own: Checkpoint) -> dict[str, dict[str, object]]:
        """For each that the users have not deleted, a condition that fails if they touch it from now on.

        A delete leaves its version behind for a while, and a delete of version 0 conflicts with that. A
        plain create would succeed over a delete that came after this look.
        """
        oldest = {"version": 0, "version_type": "external"}
        conflicts = self._write([("delete", address(hit) | oldest, None) for hit in missing])
        untouched = conflicts and writes_between(own, checkpoint(self.client, self.target)) == self._sent
        vacant: dict[str, dict[str, object]] = {}
        for key in (hit["_id"] for hit in missing):
            if key not in conflicts or untouched or self._deleted_by_us(key, conflicts[key]):
                left = CURRENT_VERSION.search(conflicts.get(key, ""))
                vacant[key] = {"version": int(left[1]) + 1 if left else 1, "version_type": "external"}
        return vacant

    def _deleted_by_us(self, key: str, conflict: str) -> bool:
        """Version 0 is left by this very test, in a run that was stopped."""
        left = int(found[1]) if (found := CURRENT_VERSION.search(conflict)) else None
        ours = self.trail.deleted_versions.get(key, left)
        return left == 0 or (key in self.trail.deleted and left in (None, ours))

    def _prune(self, ours: Checkpoint) -> None:
        """Delete our copies of documents that the source no longer has."""
        with progress("Looking for deleted documents", count(self.client, self.target)) as advance:
            for hits in written(self.client, self.target, None, ours, whole=False):
                gone = absent(self.client, self.source, hits)
                kept = self._write([("delete", address(hit) | _unchanged(hit), None) for hit in gone])
                self._remember({hit["_id"]: hit["_version"] + 1 for hit in gone if hit["_id"] not in kept})
                advance(len(hits))

    def _remember(self, deletes: dict[str, int]) -> None:
        trail, versions = self.trail, self.trail.deleted_versions | deletes
        trail.deleted = [*trail.deleted, *deletes][-REMEMBERED_DELETES:]
        trail.deleted_versions = {key: versions[key] for key in trail.deleted if key in versions}


def _unchanged(hit: Hit) -> dict[str, int]:
    return {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}
