"""Moving the aliases from one index to another under traffic, with no write lost.

The incoming index holds its writes, the aliases move, the outgoing index's last writes are carried over, and
the hold is lifted. So no write that waits starts from a copy that is behind. Searches go on. For the requests
that do not wait, see `contested`.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from deploy.cluster.calls import Request, call, call_once, retried, send
from deploy.cluster.connection import Client
from deploy.index.contested import raise_if_contested
from deploy.index.ingest_pipeline import ingest_pipeline_request
from deploy.index.mappings import digest_mapping_requests
from deploy.index.pausing import (
    LONGEST_DRAIN_SECONDS,
    PauseRefused,
    apply_everywhere,
    begin_pause,
    drain_updates,
    drain_writes,
    end_pause,
    held,
    insist,
    pause_requests,
    planned_pause,
    settings_request,
    turn_away,
)
from deploy.index.state import (
    Checkpoint,
    Index,
    IndexState,
    Move,
    SyncState,
    checkpoint,
    is_emptied,
    look_up,
    save_state,
    shard_copies,
    source_of,
    users_writes,
)
from deploy.index.sync import Follower
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

# Embedding resumes by itself, in case we are killed while it is off.
NO_EMBEDDING_SECONDS = LONGEST_DRAIN_SECONDS + 30
QUIET_SECONDS = 1
"""For so long a switch looks for a moment at which the incoming index lacks nothing."""

Confirm = Callable[[str], bool]


def must_block(
    client: Client, outgoing: str, incoming: str, owner: str, state: IndexState, confirm: Confirm
) -> bool:
    """Try a hold before the slow work. If the cluster allows none, ask whether writes may be refused."""
    try:
        with held(client, incoming, owner, state):
            return False
    except PauseRefused as refusal:
        question = (
            f"This cluster does not let writes wait while the alias moves. {refusal}\nThey can instead be "
            "refused with 403 for a few seconds, which clients do not retry, so it is best to stop the "
            "writers. Refuse them?"
        )
    if not confirm(question):
        raise SearchfitError("The alias has not moved, and no write was refused.")
    # This changes nothing, but fails now if the block will not be allowed either.
    usual = planned_pause(client, outgoing, blocking=True).usual
    send(client, settings_request(outgoing, usual))
    return True


def switch_requests(alias: str, outgoing: Index | None, incoming: str | None) -> list[Request]:
    """What a switch sends, for a dry run."""
    requests = [move_request(alias, outgoing, incoming)]
    if outgoing and incoming:
        requests = pause_requests(incoming, requests)
    if outgoing and incoming and outgoing.state:
        pipeline = ingest_pipeline_request(outgoing.name, outgoing.state)
        paused = Request(pipeline.method, pipeline.path, "<the same, with embedding off>")
        requests = [*digest_mapping_requests(outgoing), paused, *requests, pipeline]
    return requests


@dataclass
class Switch:
    """A move between two indexes, of which `owner` is ours and records the move in its `state`."""

    client: Client
    move: Move
    owner: str
    state: IndexState
    follower: Follower | None
    """From the outgoing index. Without one, the incoming index has other documents, and no write may come."""
    _moving: bool = False
    """This very process has begun the move, so it knows which writes to the incoming index are its own."""

    @property
    def sync(self) -> SyncState:
        return self.state.undo if self.state.undo and self.owner == self.move.outgoing else self.state

    def run(self, *, blocking: bool, after_move: Callable[[], object]) -> float:
        """Move the alias, and return the seconds for which writes were paused."""
        client, move = self.client, self.move
        with self._embedding_off():
            pause = planned_pause(client, move.outgoing if blocking else move.incoming, blocking=blocking)
            self.state.pause = pause.model_copy(update={"move": move})
            try:
                save_state(client, self.owner, self.state)
                started = time.monotonic()
                begin_pause(client, pause)
                if blocking:
                    drain_writes(client, self._names(move.outgoing))
                self._draw_level()
                self._moving = True
                started = started if blocking else time.monotonic()  # No write meets a hold before the move.
                move_alias(client, move.alias, move.outgoing, move.incoming)
                after_move()
                self._settle()
            except KeyboardInterrupt:
                logger.warning("Ending the pause of writes first.")
                if self._moving:  # The move may be on its way, so it has to be seen through.
                    with suppress(SearchfitError):
                        move_alias(client, move.alias, move.outgoing, move.incoming)
                raise
            finally:
                insist(self.finish)
            return time.monotonic() - started

    def finish(self) -> None:
        """End the pause, wherever the switch stopped. The alias is left on an index that has every write."""
        move = self.move
        if not self.state.pause:
            return
        if not self.sync.settled and self._serving() == move.incoming:
            try:
                self._settle()
            except SearchfitError:
                self._move_back()
                raise
        elif not self.sync.settled:
            self._give_up()
        end_pause(self.client, self.owner, self.state)

    def _draw_level(self) -> None:
        """Catch up and save that. If the outgoing index has taken no write meanwhile, move at once."""
        client, move, sync = self.client, self.move, self.sync
        deadline = time.monotonic() + QUIET_SECONDS
        while True:
            sync.own = None
            if self.follower:
                self.follower.catch_up()
            sync.own, move.noops = checkpoint(client, move.incoming), _noop_updates(client, move.incoming)
            save_state(client, self.owner, self.state)
            if not self.follower or time.monotonic() > deadline or _is_at(client, move.outgoing, sync.copied):
                return

    def _settle(self) -> None:
        client, move, own = self.client, self.move, self.sync.own
        names = {move.outgoing, *self._names(move.incoming)} - {move.incoming}
        drain_writes(client, names, held_on=move.incoming)
        if self.follower:
            self.follower.catch_up(first=self._moving and not self.follower.late)
            # An `_update` that would change nothing is answered at once, from the copy as it then is.
            if own and move.noops and any(self.follower.late.values()):
                drain_updates(client)
                noops = _noop_updates(client, move.incoming)
                if shards := {shard for shard, total in move.noops.items() if noops.get(shard) != total}:
                    self.follower.contest_shards(shards, own)
            self.follower.late.clear()
        elif (outgoing := look_up(client, move.outgoing)) and users_writes(client, outgoing):
            raise took_writes(move.alias)
        self.sync.settled = True
        try:
            save_state(client, self.owner, self.state)
        except BaseException:  # Unless this is saved, a later command would carry those writes again.
            self.sync.settled = False
            raise

    def _move_back(self) -> None:
        client, move, own = self.client, self.move, self.sync.own
        move_alias(client, move.alias, move.incoming, move.outgoing)
        self._give_up()
        try:
            if self.follower and own:
                self.follower.contest_strays(own)
                save_state(client, self.owner, self.state)
            raise_if_contested(client, move.alias)
        except SearchfitError as error:  # The caller raises what stopped the switch.
            logger.error("%s", error)

    def _give_up(self) -> None:
        """Writes that wait on an index that will not serve would be lost there."""
        assert self.state.pause
        if self.sync.own:
            turn_away(self.client, self.state.pause)
        self.sync.own = None
        end_pause(self.client, self.owner, self.state)

    def _serving(self) -> str | None:
        serving = look_up(self.client, self.move.alias)
        return serving.name if serving else None

    def _names(self, index: str) -> list[str]:
        found = look_up(self.client, index)
        return [index, *(found.aliases if found else ())]

    @contextmanager
    def _embedding_off(self) -> Iterator[None]:
        """A write picks its ingest pipeline when it arrives, and its index after that pipeline has run.

        One that is being embedded as the alias moves would take the old model's vectors into the other index.
        """
        client, index = self.client, look_up(self.client, self.move.outgoing)
        if not (index and (state := index.state)):
            yield
            return
        (clock,) = call(client, "GET", "/_cat/health?format=json&h=epoch")
        until = (int(clock["epoch"]) + NO_EMBEDDING_SECONDS) * 1000
        try:
            for request in (
                *digest_mapping_requests(index),
                ingest_pipeline_request(index.name, state, until),
            ):
                apply_everywhere(client, request)
            drain_writes(client, [index.name, *index.aliases])
            yield
        finally:
            send(client, ingest_pipeline_request(index.name, state))


def recover(client: Client, indexes: list[Index]) -> None:
    """Finish or undo the switch that a killed command was making with one of these, and lift its pause."""
    for index in indexes:
        state = index.state
        assert state
        if state.pause and state.pause.move:
            move = state.pause.move
            logger.warning(
                "Ending the pause of writes that an earlier command left on %s.", state.pause.index
            )
            Switch(client, move, index.name, state, _follower(client, move, index.name, state)).finish()
        elif index.aliases and not state.settled:
            source = source_of(client, state)
            if source and not is_emptied(client, source.name, index.name):
                Follower.of(client, index.name, state).catch_up()
            state.settled = True
            save_state(client, index.name, state)
        end_pause(client, index.name, state)


def _follower(client: Client, move: Move, owner: str, state: IndexState) -> Follower | None:
    if owner == move.outgoing:
        previous = look_up(client, move.incoming)
        return Follower.back(client, owner, state, previous) if previous else None
    if state.source == move.outgoing and source_of(client, state):
        return Follower.of(client, owner, state)
    return None


def took_writes(alias: str) -> SearchfitError:
    return SearchfitError(
        f"'{alias}' took writes while its new index was built from other documents, so it stays where it "
        f"was. Go on from its own documents with --index {alias}."
    )


def _noop_updates(client: Client, index: str) -> dict[int, int]:
    return {
        int(shard): sum(copy["indexing"]["noop_update_total"] for copy in copies)
        for shard, copies in shard_copies(client, index).items()
    }


def _is_at(client: Client, index: str, point: Checkpoint) -> bool:
    """Whether an index has taken no write since a checkpoint. It takes one request, and no refresh."""
    shards = shard_copies(client, index).items()
    return all(copy["seq_no"]["max_seq_no"] <= point[int(n)] for n, copies in shards for copy in copies)


def move_alias(client: Client, alias: str, outgoing: str | None, incoming: str | None) -> None:
    old = look_up(client, outgoing) if outgoing else None  # It may have gained aliases since it was read.
    send_unless(client, move_request(alias, old, incoming), alias, incoming)


def move_request(alias: str, old: Index | None, new: str | None) -> Request:
    """One atomic step. Every alias of the old index moves, each with its filter and routing."""
    moving: dict[str, Any] = {alias: {}} | (old.aliases if old and new else {})
    actions: list[dict[str, Any]] = []
    for name, properties in moving.items():
        if old:
            actions.append({"remove": {"index": old.name, "alias": name, "must_exist": True}})
        if new:
            actions.append({"add": {"index": new, "alias": name} | properties})
    return Request("POST", "/_aliases", {"actions": actions})


def send_unless(client: Client, request: Request, name: str, index: str | None) -> None:
    """Send a request that fails if repeated, unless `name` already stands for `index`."""

    def attempt() -> None:
        found = look_up(client, name)
        if (found and found.name) != index:
            call_once(client, request.method, request.path, request.body)

    retried(attempt)
