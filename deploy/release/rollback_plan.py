"""Returning an alias to its previous index, with every write that it has taken since."""

import logging
from dataclasses import dataclass, replace
from functools import partial

from deploy.cluster.calls import Request
from deploy.cluster.connection import Client
from deploy.cluster.security import refuse_partial_view
from deploy.index.bulk import bulk_path, paired
from deploy.index.freshness import embed_again
from deploy.index.paging import written
from deploy.index.pausing import drain_writes, pause_requests
from deploy.index.reindex import contents, differing_field
from deploy.index.state import (
    NO_PIPELINE,
    Index,
    IndexState,
    Move,
    RollbackState,
    checkpoint,
    count,
    family_of,
    is_emptied,
    last_deployed,
    look_up,
    save_state,
    source_of,
    users_writes,
)
from deploy.index.switching import Confirm, Switch, move_alias, must_block, switch_requests
from deploy.index.sync import Follower
from deploy.query.publishing import after_rollback, publish, publish_model, publish_requests
from deploy.query.search_pipeline import index_pipeline_requests, install_pipelines
from deploy.release.following import with_fields
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

WRITE_BLOCKS = ("index.blocks.write", "index.blocks.read_only", "index.blocks.read_only_allow_delete")
SHOWN_IDS = 10


@dataclass(frozen=True)
class RollbackPlan:
    client: Client
    alias: str
    serving: Index | None
    outgoing: Index
    state: IndexState
    """The outgoing index's."""
    previous: Index | None
    restores: bool = False
    """Documents that the previous index has lost are copied back."""

    @classmethod
    def of(cls, client: Client, alias: str, outgoing: Index, confirm: Confirm) -> "RollbackPlan":
        """Raise unless the previous index holds what the outgoing one does, or can be brought to."""
        state, serving = outgoing.state, look_up(client, alias)
        assert state
        live = serving or last_deployed(family_of(client, alias))
        if live and live.name not in (outgoing.name, state.previous):
            raise SearchfitError(
                f"'{alias}' has moved on to '{live.name}' since this deployment. "
                f"`searchfit status --index {alias}` shows what is live, and rollback takes --index too."
            )
        previous = _previous(client, alias, state)
        plan = cls(client, alias, serving, outgoing, state, previous)
        if previous and plan.carries:
            return replace(plan, restores=plan._check(previous, confirm))
        if not previous and (writes := users_writes(client, outgoing)):
            logger.warning(
                "%s had no index before, so its %d writes and deletes stay in %s.",
                alias,
                writes,
                outgoing.name,
            )
        return plan

    @property
    def live(self) -> bool:
        """False if the deployment was stopped before its alias moved, or a rollback after it moved back."""
        return bool(self.serving and self.serving.name == self.outgoing.name)

    @property
    def carries(self) -> bool:
        """Whether the previous index has yet to be brought up to date."""
        if self.state.undo:
            return not self.state.undo.settled and bool(self.state.undo.copied)
        return self.live or (self.state.settled and not self.state.retired)

    def requests(self) -> list[Request]:
        """What `take` sends, less its records."""
        client, previous, requests = self.client, self.previous, []
        if previous and previous.state:
            requests += index_pipeline_requests(client, previous.name, previous.state)
        if previous and self.live:
            requests += pause_requests(previous.name, [])
        if previous and self.carries and (self.restores or users_writes(client, self.outgoing)):
            requests.append(
                Request("POST", bulk_path(previous.name), f"<what only {self.outgoing.name} has>")
            )
        moving = switch_requests(self.alias, self.serving, self.state.previous) if self._moves else []
        if not previous:
            return requests + moving
        publishing = publish_requests(client, self.alias, after_rollback(self.state, previous.state))
        return requests + (moving + publishing if previous.state else publishing + moving)

    def take(self, confirm: Confirm) -> float | None:
        """Returns the seconds for which writes were paused, if they were."""
        client, name, state, previous = self.client, self.outgoing.name, self.state, self.previous
        if not previous:
            state.undo, state.retired = state.undo or RollbackState(), True
            save_state(client, name, state)
            if self.live:
                move_alias(client, self.alias, name, None)
            return None
        if previous.state:
            install_pipelines(client, previous.name, previous.state)
        if previous.state and previous.state.joined:  # What is carried back may have new private fields.
            previous.state.plan = with_fields(previous.state.plan, state.plan.kept_fields)
            save_state(client, previous.name, previous.state)
        blocking = self.live and must_block(client, name, previous.name, name, state, confirm)
        follower = self._catch_up(previous) if self.carries else None
        state.undo, state.retired = state.undo or RollbackState(), True
        save_state(client, name, state)
        if previous.state and follower:
            embed_again(client, previous.name, previous.state)
        published = after_rollback(state, previous.state)
        if not previous.state:  # The keyword search works on both indexes, so no search fails in between.
            publish(client, self.alias, published)
        seconds = self._move(previous, follower, blocking=blocking)
        if previous.state:
            publish(client, self.alias, published)
            drain_writes(client, [previous.name, self.alias])
            embed_again(client, previous.name, previous.state, state.undo.embedded)
        checkpoint(client, previous.name)
        return seconds

    @property
    def _moves(self) -> bool:
        return self.live or (not self.serving and bool(self.previous))

    def _move(self, previous: Index, follower: Follower | None, *, blocking: bool) -> float | None:
        client, name, state, seconds = self.client, self.outgoing.name, self.state, None
        assert state.undo
        if follower:
            state.undo.embedded = checkpoint(client, previous.name)
            follower.close_in()
        if self.live:
            move = Move(alias=self.alias, outgoing=name, incoming=previous.name)
            after_move = partial(publish_model, client, self.alias, after_rollback(state, previous.state))
            seconds = Switch(client, move, name, state, follower).run(
                blocking=blocking, after_move=after_move
            )
        elif self._moves:
            move_alias(client, self.alias, None, previous.name)
        if follower:
            follower.catch_up()
            state.undo.settled = True
            follower.save()
        return seconds

    def _catch_up(self, previous: Index) -> Follower:
        client, state = self.client, self.state
        touched = self._touched(previous)
        state.undo = undo = state.undo or self._first_state(previous)
        if self.live:
            undo.own = None
        save_state(client, self.outgoing.name, state)
        follower = Follower.back(client, self.outgoing.name, state, previous)
        follower.close_in()
        if touched and self._moves:
            lost = follower.find_lost(restore=self.restores)
            undo.left_out = 0 if self.restores else lost
            if lost:
                fate = "are copied back" if self.restores else "stay deleted"
                logger.warning("%d documents that were deleted in %s itself %s.", lost, previous.name, fate)
        return follower

    def _touched(self, previous: Index) -> bool:
        """Whether the previous index is the source, and has changed since the alias left it."""
        return (
            self.state.source == previous.name and checkpoint(self.client, previous.name) != self.state.copied
        )

    def _first_state(self, previous: Index) -> RollbackState:
        client, state = self.client, self.state
        now = checkpoint(client, self.outgoing.name)
        since = state.own or now
        if state.source == previous.name:
            shared = state.beside or self._touched(previous)
            return RollbackState(copied=since, deletable=state.copied if shared else None)
        if state.source:  # Both follow a third index, and the outgoing one has followed it further.
            return RollbackState(copied=[-1] * len(since))
        if state.dropped is None and not (previous.state and previous.state.origin == state.origin):
            left = sum(map(len, written(client, self.outgoing.name, since, now, whole=False)))
            # If each write left a document, none deleted one.
            if left == users_writes(client, self.outgoing):
                return RollbackState(copied=since, deletable=[-1] * len(checkpoint(client, previous.name)))
            logger.warning(
                "What was deleted through the alias cannot be told from what only the earlier corpus had, "
                "so %s loses both. Deploy that corpus again to get its documents back.",
                previous.name,
            )
        return RollbackState(copied=since)

    def _check(self, previous: Index, confirm: Confirm) -> bool:
        """Raise or ask where writes cannot simply be carried back. Returns `restores`."""
        client, name = self.client, self.outgoing.name
        refuse_partial_view(client, name)
        for block in WRITE_BLOCKS:
            if previous.settings.get(block) == "true":
                raise SearchfitError(
                    f"'{previous.name}' can take no writes, so '{self.alias}' stays as it is. "
                    f'Lift its block first: PUT /{previous.name}/_settings {{"{block}": null}}'
                )
        if not previous.state and previous.settings.get("index.final_pipeline", NO_PIPELINE) != NO_PIPELINE:
            logger.warning(
                "Documents that are carried back pass the final pipeline of %s again.", previous.name
            )
        if not self._touched(previous):
            return False
        questions = []
        if not self.state.undo and (both := self._written_in_both(previous)):
            questions.append(
                f"{len(both):,} documents were written both to '{previous.name}' and through '{self.alias}', "
                f"such as {', '.join(both[:SHOWN_IDS])}. Keep only what came through the alias?"
            )
        # Deletes in a concrete index may be the application's, but not those in one that an alias has left.
        emptied = self.state.beside and is_emptied(client, previous.name, name)
        if emptied:
            questions.append(
                f"'{previous.name}' has {count(client, previous.name):,} documents, and the alias "
                f"serves {count(client, name):,}. Copy back those that it lacks?"
            )
        if not all(map(confirm, questions)):
            raise SearchfitError(f"'{self.alias}' stays as it is.")
        return emptied or not self.state.beside

    def _written_in_both(self, previous: Index) -> list[str]:
        client, name, state = self.client, self.outgoing.name, self.state
        pages = written(client, name, state.own, checkpoint(client, name), whole=True)
        direct = written(client, previous.name, state.copied, checkpoint(client, previous.name), whole=False)
        ids = {hit["_id"] for hits in direct for hit in hits}
        return [
            hit["_id"]
            for hits in (pages if ids else ())
            for hit, held in paired(
                client, previous.name, [it for it in hits if it["_id"] in ids], whole=True
            )
            if held and differing_field(contents(hit), contents(held)) is not None
        ]


def _previous(client: Client, alias: str, state: IndexState) -> Index | None:
    if not state.previous:
        return None
    previous = source_of(client, state) if state.previous == state.source else look_up(client, state.previous)
    if not previous or not (previous.state or state.previous == state.source):
        raise SearchfitError(
            f"The previous index '{state.previous}' is gone, or another has taken its name, so '{alias}' "
            "stays as it is. To serve your own query alone, deploy with --neural-weight 0."
        )
    return previous
