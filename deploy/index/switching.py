"""Moving the aliases from one index to another under traffic, with no write lost.

The incoming index holds its writes, the aliases move, the outgoing index's last writes are carried over, and
the hold is lifted. So no write of the application's ever starts from a copy that is behind. Searches go on.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from deploy.cluster.calls import Request, call, call_once, retried, send
from deploy.cluster.connection import Client
from deploy.index.ingest_pipeline import ingest_pipeline_request
from deploy.index.mappings import digest_mapping_requests
from deploy.index.pausing import (
    LONGEST_DRAIN_SECONDS,
    PauseRefused,
    apply_everywhere,
    begin_pause,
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
    _noops: int | None = None
    """How many updates had changed nothing in the incoming index, when this process began the move."""

    @property
    def sync(self) -> SyncState:
        return self.state.undo if self.state.undo and self.owner == self.move.outgoing else self.state

    def run(self, *, blocking: bool, after_move: Callable[[], object]) -> float:
        """Move the alias, and return the seconds for which writes were paused."""
        client, move, follower = self.client, self.move, self.follower
        with self._embedding_off():
            pause = planned_pause(client, move.outgoing if blocking else move.incoming, blocking=blocking)
            self.state.pause = pause.model_copy(update={"move": move})
            try:
                save_state(client, self.owner, self.state)
                started = time.monotonic()
                begin_pause(client, pause)
                if blocking:
                    drain_writes(client, self._names(move.outgoing))
                if follower:
                    follower.catch_up()
                self.sync.own = checkpoint(client, move.incoming)
                save_state(client, self.owner, self.state)
                self._noops = _noop_updates(client, move.incoming)
                started = started if blocking else time.monotonic()  # No write meets a hold before the move.
                move_alias(client, move.alias, move.outgoing, move.incoming)
                after_move()
                self._settle()
            except KeyboardInterrupt:
                logger.warning("Ending the pause of writes first.")
                if self._noops is not None:  # The move may be on its way, so it has to be seen through.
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
                move_alias(self.client, move.alias, move.incoming, move.outgoing)
                self._give_up()
                raise
        elif not self.sync.settled:
            self._give_up()
        end_pause(self.client, self.owner, self.state)

    def _settle(self) -> None:
        client, move = self.client, self.move
        names = {move.outgoing, *self._names(move.incoming)} - {move.incoming}
        drain_writes(client, names, held_on=move.incoming)
        if self.follower:
            self.follower.catch_up()
            # An `_update` that would change nothing is answered at once, from the copy as it then is.
            if self.follower.changed and self._noops not in (None, _noop_updates(client, move.incoming)):
                self.follower.contest(self.follower.changed)
        elif (outgoing := look_up(client, move.outgoing)) and users_writes(client, outgoing):
            raise took_writes(move.alias)
        self.sync.settled = True
        try:
            save_state(client, self.owner, self.state)
        except BaseException:  # Unless this is saved, a later command would carry those writes again.
            self.sync.settled = False
            raise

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


def warn_of_contested(sync: SyncState, outgoing: str, incoming: str) -> None:
    if sync.contested:
        logger.warning(
            "Writes to %s did not wait for the last ones to %s, so these documents may lack one. Compare "
            "them in the two indexes, or write them again: %s",
            *(incoming, outgoing, ", ".join(sync.contested)),
        )


def _noop_updates(client: Client, index: str) -> int:
    shards = shard_copies(client, index).values()
    return sum(copy["indexing"]["noop_update_total"] for copies in shards for copy in copies)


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
