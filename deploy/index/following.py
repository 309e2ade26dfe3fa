"""Carrying the writes and deletes of one index over to another, for a deployment or for its rollback."""

from collections.abc import Callable
from dataclasses import dataclass, field

from deploy.cluster.connection import Client
from deploy.index.catalog import Checkpoint, Note, Trail, checkpoint, save_note, writes_between
from deploy.index.comparing import differing_field
from deploy.index.copying import contents, copy_action, copy_mapping, same_version, written
from deploy.index.writing import Action, Hit, absent, address, paired, write
from searchfit_core.progress import progress

ROUNDS = 5
REMEMBERED_DELETES = 1000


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
    carried: int = 0
    """The source's writes and deletes that this follower has carried over."""
    _sent: int = 0
    _theirs: set[str] = field(default_factory=set)
    _looked: Checkpoint | None = None

    @classmethod
    def of(cls, client: Client, index: str, note: Note) -> "Follower | None":
        """What keeps an index of ours up with its source, if it has one."""
        if not note.source:
            return None
        return cls(client, note.source, index, note, lambda: save_note(client, index, note))

    def close_in(self) -> None:
        """Catch up, and again with what came meanwhile, so that little is left for after the switch."""
        for _ in range(ROUNDS):
            if not self.catch_up():
                break

    def settle(self) -> None:
        self.catch_up()
        self.trail.settled = True
        self.save()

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
                (self._merge if trail.own else self._overwrite)(hits)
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
            self._theirs, self._looked = set(), None
        trail.copied = now
        self.save()
        self.carried += behind
        return behind

    def _write(self, actions: list[Action]) -> set[str]:
        conflicts = write(self.client, self.target, actions)
        self._sent += len(actions) - len(conflicts)
        return conflicts

    def _copy(self, hit: Hit, **condition: object) -> Action:
        return copy_action(hit, condition, into_ours=self.into_ours)

    def _overwrite(self, hits: list[Hit]) -> None:
        changed = [
            hit
            for hit, held in paired(self.client, self.target, hits, whole=True)
            if not held
            or held["_version"] < hit["_version"]
            or differing_field(contents(hit), contents(held)) is not None
        ]
        conflicts = self._write([self._copy(hit, **same_version(hit)) for hit in changed])
        # A document that was deleted and made again may have started its versions afresh.
        self._write([self._copy(hit) for hit in changed if hit["_id"] in conflicts])

    def _merge(self, hits: list[Hit]) -> None:
        """Write to a live index. Each write is on condition that its users have not touched the document."""
        pairs = paired(self.client, self.target, hits, whole=False)
        self._look_for_theirs()
        pairs = [(hit, held) for hit, held in pairs if hit["_id"] not in self._theirs]
        deleted = self._deleted_by_them([hit for hit, held in pairs if not held])
        self._write(
            [
                self._copy(hit, **_unchanged(held)) if held else self._copy(hit, op_type="create")
                for hit, held in pairs
                if hit["_id"] not in deleted
            ]
        )

    def _look_for_theirs(self) -> None:
        now = checkpoint(self.client, self.target)
        for hits in written(self.client, self.target, self._looked or self.trail.own, now, whole=False):
            self._theirs.update(hit["_id"] for hit in hits)
        self._looked = now

    def _deleted_by_them(self, missing: list[Hit]) -> set[str]:
        """A delete leaves its version behind for a minute, and a delete of version 0 conflicts with that."""
        if writes_between(self.trail.own or [], self._looked or []) == self._sent:
            return set()
        oldest = {"version": 0, "version_type": "external"}
        unknown = [hit for hit in missing if hit["_id"] not in self.trail.deleted]
        return self._write([("delete", address(hit) | oldest, None) for hit in unknown])

    def _prune(self, ours: Checkpoint) -> None:
        """Delete our copies of documents that the source no longer has."""
        for hits in written(self.client, self.target, None, ours, whole=False):
            gone = absent(self.client, self.source, hits)
            kept = self._write([("delete", address(hit) | _unchanged(hit), None) for hit in gone])
            deleted = self.trail.deleted + [hit["_id"] for hit in gone if hit["_id"] not in kept]
            self.trail.deleted = deleted[-REMEMBERED_DELETES:]


def _unchanged(hit: Hit) -> dict[str, int]:
    return {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}
