"""Carrying the writes and deletes of one index over to another, for a deployment or for its rollback."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from deploy.cluster.calls import ClusterError, long_job
from deploy.cluster.connection import Client
from deploy.index.bulk import Action, Conflicts, Hit, absent, address, batches, paired, write
from deploy.index.fields import document_text, text_digest
from deploy.index.ingest_pipeline import DIGEST
from deploy.index.ledger import Ledger
from deploy.index.numbers import exact_json, with_exact_numbers
from deploy.index.paging import PAGE, written
from deploy.index.plan import VECTORS
from deploy.index.reindex import (
    OFFER,
    Embed,
    contents,
    copy_action,
    copy_mapping,
    differing_field,
    on_the_cluster,
    same_version,
)
from deploy.index.state import (
    MOST_SAVED_IDS,
    Checkpoint,
    Index,
    IndexState,
    SyncState,
    checkpoint,
    count,
    save_state,
    writes_between,
)
from searchfit_core.progress import progress

ROUNDS = 10
CURRENT_VERSION = re.compile(r"version conflict, current version \[(\d+)\]")


@dataclass
class Follower:
    """Until `sync.own` is set the target is ours alone. From then on, what others write to it stays."""

    client: Client
    source: str
    target: str
    sync: SyncState
    save: Callable[[], None]
    state: IndexState | None
    """The target's, if it has searchfit's ingest pipeline."""
    same_layout: bool = True
    """One was made from the other's mapping, so a field that differs has changed since."""
    embed: Embed = on_the_cluster
    keeps: Callable[[Hit], bool] = lambda _: False
    """Whether a document of the target stays although the source lacks it."""
    before_writing: Callable[[list[str]], None] = lambda _: None
    """Is given the ids that are about to be written."""
    carried: int = 0
    """The source's writes and deletes that this follower has carried over."""
    late: dict[str, bool] = field(default_factory=dict)
    """The ids that were carried while others could write, and for each whether its contents were behind."""
    _ledger: Ledger | None = None
    _theirs: set[str] = field(default_factory=set)
    _erased: bool = False
    _sent: int = 0
    _probes: int = 0

    @classmethod
    def of(cls, client: Client, index: str, state: IndexState, embed: Embed = on_the_cluster) -> "Follower":
        """What keeps an index of ours up with its source."""
        assert state.source
        return cls(
            client, state.source, index, state, lambda: save_state(client, index, state), state, embed=embed
        )

    @classmethod
    def back(cls, client: Client, index: str, state: IndexState, previous: Index) -> "Follower":
        """What brings the previous index up with one of ours whose rollback has begun."""
        assert state.undo
        deletable, dropped, ours = state.undo.deletable, set(state.dropped or ()), set(state.carried_back)

        def keeps(hit: Hit) -> bool:
            direct = deletable and hit["_seq_no"] > deletable[hit["_shard"]] and hit["_id"] not in ours
            return hit["_id"] in dropped or bool(direct)

        def save() -> None:
            save_state(client, index, state)

        def remember(ids: list[str]) -> None:
            if deletable and (new := [key for key in ids if key not in ours]) and len(ours) < MOST_SAVED_IDS:
                ours.update(new)
                state.carried_back += new
                save()

        follower = cls(client, index, previous.name, state.undo, save, previous.state, bool(state.source))
        return replace(follower, keeps=keeps, before_writing=remember)

    def close_in(self) -> None:
        """Catch up, and again while the rounds shrink, so that little is left for the pause."""
        self.catch_up(with_ledger=self._ledger is None)
        earlier = math.inf
        for _ in range(ROUNDS):
            if not 0 < (behind := self.catch_up()) < earlier:
                break
            earlier = behind
        self.save()

    @long_job()
    def catch_up(self, *, with_ledger: bool = False, first: bool = False) -> int:
        """Carry over what the source took since the last call, and return the number of its writes.

        Without a ledger, a delete takes a reading of every id. `with_ledger` makes one now, for later rounds.
        `first` says that nothing has been carried since `sync.own`, so that every later write is another's.
        """
        client, sync = self.client, self.sync
        now = checkpoint(client, self.source)
        copy_mapping(client, self.source, self.target, new_fields_only=not self.same_layout)
        behind = writes_between(sync.copied, now)
        if not behind and not with_ledger:
            return 0
        self._sent = self._probes = 0
        before = self._list_their_writes(sync.own) if sync.own else None
        seen = self._carry_writes(now, first=first)
        if self._ledger is None:
            if with_ledger or seen < behind:
                self._prune(now)
        elif seen < behind:  # Writes that left no document may have been deletes.
            for hits in batches(self._ledger.gone(now), PAGE):
                self._delete(absent(client, self.source, hits))
        if before:
            self._account_for_writes(before)
        if self._probes and writes_between(now, later := checkpoint(client, self.source)) == self._probes:
            now = later
        sync.copied = now
        self.carried += behind
        return behind

    @long_job()
    def find_lost(self, *, restore: bool) -> int:
        """Count the documents that the target has lost, however old, and with `restore` copy them again."""
        client, total = self.client, 0
        with progress(f"Looking for what {self.target} lacks", count(client, self.source)) as advance:
            for hits in written(client, self.source, None, self.sync.copied, whole=restore):
                total += len(missing := absent(client, self.target, hits))
                if restore:
                    self._carry(missing)
                advance(len(hits))
        return total

    def contest(self, ids: Iterable[str]) -> None:
        """Note documents that may lack a write."""
        if new := set(ids).difference(self.sync.contested):
            self.sync.contested = sorted(new.union(self.sync.contested))[:MOST_SAVED_IDS]
            self.sync.reported = False

    def contest_shards(self, shards: set[int], since: Checkpoint) -> None:
        """Note the documents that were behind in these shards of the target. A deleted one may be in any."""
        placed = self._shards_written(since, checkpoint(self.client, self.target))
        behind = (key for key, differed in self.late.items() if differed)
        self.contest(key for key in behind if key not in placed or placed[key] in shards)

    def contest_strays(self, since: Checkpoint) -> None:
        """Note the documents that others wrote to a target that will not serve after all."""
        self.contest(
            self._shards_written(since, checkpoint(self.client, self.target)).keys() - self.late.keys()
        )

    def _shards_written(self, after: Checkpoint, until: Checkpoint) -> dict[str, int]:
        pages = written(self.client, self.target, after, until, whole=False) if after != until else ()
        return {hit["_id"]: hit["_shard"] for hits in pages for hit in hits}

    def _list_their_writes(self, own: Checkpoint) -> Checkpoint:
        now = checkpoint(self.client, self.target)
        self._theirs = set(self._shards_written(own, now))
        self._erased = writes_between(own, now) > len(self._theirs)
        return now

    def _account_for_writes(self, before: Checkpoint) -> None:
        """A write of theirs during the round that left no other document may have been undone by ours."""
        after = checkpoint(self.client, self.target)
        if theirs := writes_between(before, after) - self._sent:
            if theirs > len(self._shards_written(before, after).keys() - self.late.keys()):
                self.contest(self.late)
        elif before == self.sync.own:
            self.sync.own = after

    def _heed_their_writes(self, hits: list[Hit], *, first: bool) -> None:
        """Two writes can leave equal documents, as two increments do, and a delete leaves none."""
        both = [hit["_id"] for hit in hits if hit["_id"] in self._theirs]
        if first:
            self.contest(both)
        else:  # They may be ours, from a round that was stopped.
            self.late |= dict.fromkeys(both, True)
        missing = absent(self.client, self.target, hits) if self._erased else []
        self.contest(hit["_id"] for hit in missing)
        self._theirs.update(hit["_id"] for hit in missing if self._ledger is not None and hit in self._ledger)

    def _carry_writes(self, now: Checkpoint, *, first: bool) -> int:
        seen = 0
        with progress(f"Catching up with {self.source}", writes_between(self.sync.copied, now)) as advance:
            for hits in written(self.client, self.source, self.sync.copied, now, whole=True):
                self._heed_their_writes(hits, first=first)
                if self._ledger is not None:
                    self._ledger.add(hits)
                self._carry(hits)
                seen += len(hits)
                advance(len(hits))
        return seen

    def _carry(self, hits: list[Hit]) -> None:
        due = []
        for hit, held in paired(self.client, self.target, hits, whole=True):
            differs = not held or differing_field(contents(hit), contents(held)) is not None
            if (differs or (held and held["_version"] < hit["_version"])) and self._may_write(hit, differs):
                due.append(hit | self._own_vectors(hit, held))
        due = [hit for hit in due if OFFER in hit] + self.embed([hit for hit in due if OFFER not in hit])
        self.before_writing([hit["_id"] for hit in due])
        into_ours = bool(self.state)
        conflicts = self._write([copy_action(hit, same_version(hit), into_ours=into_ours) for hit in due])
        # A document that was deleted and made again may have started its versions afresh.
        self._write([copy_action(hit, {}, into_ours=into_ours) for hit in due if hit["_id"] in conflicts])

    def _own_vectors(self, hit: Hit, held: Hit | None) -> Hit:
        """An offer of the vectors that the target has, if the text is still the one that they are of."""
        if not (self.state and held and (vectors := held["_source"].get(VECTORS))):
            return {}
        digest = text_digest(self.state.model_id, document_text(hit["_source"], self.state.plan))
        if vectors[0].get(DIGEST) != digest:
            return {}
        return {OFFER: {"receipt": digest, "vectors": exact_json(with_exact_numbers(vectors))}}

    def _may_write(self, hit: Hit, differs: bool) -> bool:
        if (key := hit["_id"]) in self._theirs:
            self.contest([key])
        elif self.sync.own:
            self.late[key] = differs or self.late.get(key, False)
        return key not in self._theirs

    def _write(self, actions: list[Action]) -> Conflicts:
        conflicts = write(self.client, self.target, actions)
        self._sent += len(actions) - len(conflicts)
        return conflicts

    def _prune(self, now: Checkpoint) -> None:
        """Make the ledger, and delete the target's documents that the source no longer has."""
        client, ledger = self.client, Ledger(self.client, self.source)
        with progress("Looking for deleted documents", 2 * count(client, self.source)) as advance:
            for hits in written(client, self.source, None, now, whole=False):
                ledger.add(hits)
                advance(len(hits))
            for hits in written(client, self.target, None, checkpoint(client, self.target), whole=False):
                made = {hit["_id"] for hit in hits if hit["_id"] in self._theirs and hit["_version"] == 1}
                unlisted = [hit for hit in hits if hit not in ledger and hit["_id"] not in made]
                gone = absent(client, self.source, unlisted)
                ledger.add(unlisted, placed=False)
                ledger.remove(gone)
                self._delete([hit for hit in gone if not self.keeps(hit)])
                advance(len(hits))
        self._ledger = ledger

    def _delete(self, gone: list[Hit]) -> None:
        """Leave the version that the source's delete left, so that an older one stays refused."""
        due = [hit for hit in gone if self._may_write(hit, True)]
        versions = self._deleted_versions(due)
        conditions = {key: same_version({"_version": version}) for key, version in versions.items()}
        conflicts = self._write(
            [("delete", address(hit) | conditions.get(hit["_id"], {}), None) for hit in due]
        )
        self._write([("delete", address(hit), None) for hit in due if hit["_id"] in conflicts])
        if self._ledger is not None:
            self._ledger.remove(gone)

    def _deleted_versions(self, gone: list[Hit]) -> dict[str, int]:
        """An index tells a recent delete's version only by refusing a write, such as a delete at 0."""
        probes: list[Action] = [
            ("delete", address(hit) | {"version": 0, "version_type": "external"}, None) for hit in gone
        ]
        try:
            conflicts = write(self.client, self.source, probes)
        except ClusterError as error:
            if error.status != 403:
                raise
            return {}
        self._probes += len(probes) - len(conflicts)
        return {
            key: int(found[1]) for key, words in conflicts.items() if (found := CURRENT_VERSION.search(words))
        }
