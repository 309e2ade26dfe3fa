"""Undoing the last deployment. No index and no model is deleted."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from deploy.cluster.calls import Request, call, escaped
from deploy.cluster.connection import Client
from deploy.cluster.security import refuse_partial_view
from deploy.index.catalog import (
    Checkpoint,
    Index,
    Note,
    Trail,
    checkpoint,
    look_up,
    save_note,
    users_writes,
    writes_between,
)
from deploy.index.following import Follower
from deploy.index.freshness import embed_again
from deploy.index.going_live import finish_switch
from deploy.index.switching import (
    WRITES,
    drain,
    install_pipelines,
    pipeline_requests,
    switch,
    switch_requests,
)
from deploy.index.tombstones import with_memory_requests
from deploy.query.publishing import after_rollback, publish, publish_requests
from deploy.release.models import is_needed, unload
from deploy.release.record import open_record
from deploy.release.settings import DeploySettings
from deploy.upload.serving import deploy_model, deploy_request, is_ready, undeploy_request
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

WRITE_BLOCKS = ("index.blocks.write", "index.blocks.read_only", "index.blocks.read_only_allow_delete")


@dataclass(frozen=True)
class Rollback:
    alias: str | None = None
    index: str | None = None
    """What the alias serves now. None if the deployment had created it from a corpus."""
    model_id: str | None = None
    """The model that is back in use, if there was one before."""
    undeployed: str | None = None
    left_index: str | None = None
    writes_left_behind: int = 0
    """Writes and deletes that only `left_index` has, because there was no index to return to."""
    writes_carried: int = 0
    """Writes and deletes since the deployment that were carried back, or in a dry run would be."""
    dry_run: bool = False
    requests: tuple[Request, ...] = ()
    """What a dry run would have sent."""


def rollback(client: Client, record: Path, *, dry_run: bool = False) -> Rollback:
    """Return to the index and model from before the record's last deployment to this cluster."""
    history = open_record(client, record)
    if not history.entries:
        raise SearchfitError(f"{record} lists no deployment to this cluster. Check the folder and --url.")
    *earlier, last = history.entries
    way = _way_back(client, last.alias, last.index) if last.alias and last.index else None
    result = way.outcome() if way else Rollback(model_id=earlier[-1].model_id if earlier else None)
    if last.model_id != result.model_id and not is_needed(client, last.model_id, earlier, last.index):
        result = replace(result, undeployed=last.model_id)
    if dry_run:
        requests = way.requests() if way else []
        if result.model_id and not is_ready(client, result.model_id):
            requests.insert(0, deploy_request(result.model_id))
        if result.undeployed:
            requests.append(undeploy_request(result.undeployed))
        return replace(result, dry_run=True, requests=tuple(requests))
    if result.model_id:
        deploy_model(client, result.model_id, DeploySettings().deploy_timeout)
    if way:
        way.take()
        result = replace(way.outcome(), undeployed=result.undeployed)
    if result.undeployed:
        unload(client, result.undeployed)
    history.retire(last)
    return result


@dataclass(frozen=True)
class _WayBack:
    client: Client
    alias: str
    serving: Index | None
    outgoing: Index
    note: Note
    """The outgoing index's."""
    previous: Index | None

    @property
    def live(self) -> bool:
        """False if the deployment was stopped before its alias moved, or a rollback after it moved back."""
        return bool(self.serving and self.serving.name == self.outgoing.name)

    def outcome(self) -> Rollback:
        writes = users_writes(self.client, self.outgoing)
        result = Rollback(self.alias, left_index=self.outgoing.name)
        if not self.previous:
            return replace(result, writes_left_behind=writes)
        model_id = self.previous.note.model_id if self.previous.note else None
        return replace(result, index=self.previous.name, model_id=model_id, writes_carried=writes)

    def requests(self) -> list[Request]:
        previous, requests = self.previous, []
        if previous and previous.note:
            requests += pipeline_requests(self.client, previous.name, previous.note)
        if previous and users_writes(self.client, self.outgoing):
            bulk = f"<the writes and deletes that {self.outgoing.name} took>"
            requests.append(Request("POST", f"/{escaped(previous.name)}/_bulk?pipeline=_none", bulk))
        switching = []
        if self.live or not self.serving:
            switching += switch_requests(self.alias, self.serving, self.note.previous)
        if previous:
            switching += publish_requests(self.client, self.alias, after_rollback(self.note, previous.note))
        if previous and self.live:
            switching = with_memory_requests(previous.name, switching)
        return requests + switching

    def take(self) -> None:
        client, note, previous = self.client, self.note, self.previous
        if previous and previous.note:
            install_pipelines(client, previous.name, previous.note)
        follower = self._follower(previous) if previous and (self.live or note.undo) else None
        if follower and self.live:
            follower.trail.own, follower.trail.settled = None, False
            follower.close_in()
            self._embed_again(None)
            follower.prepare_hand_over()
            follower.trail.own = checkpoint(client, follower.target)
        handed_over = note.undo.own if note.undo else None
        note.retired = True
        self._save()
        if self.live or not self.serving:
            switch(client, self.alias, self.serving, note.previous)
        if previous:
            publish(client, self.alias, after_rollback(note, previous.note))
        if follower:
            drain(client, WRITES)
            follower.settle()
            self._embed_again(handed_over)
            call(client, "POST", f"/{escaped(follower.target)}/_refresh")

    def _embed_again(self, after: Checkpoint | None) -> None:
        if self.previous and (note := self.previous.note):
            embed_again(self.client, self.previous.name, note, after)

    def _follower(self, previous: Index) -> Follower:
        note = self.note
        if not note.undo:
            finish_switch(self.client, self.outgoing.name, note)
            note.undo = self._first_trail(previous)
            self._save()
        ours, copy = bool(previous.note), bool(note.source)
        return Follower(self.client, self.outgoing.name, previous.name, note.undo, self._save, ours, copy)

    def _first_trail(self, previous: Index) -> Trail:
        note, now = self.note, checkpoint(self.client, previous.name)
        since = note.own or checkpoint(self.client, self.outgoing.name)
        if note.source == previous.name:
            if direct := writes_between(note.copied, now):
                logger.warning("%s took %d writes of its own since, which are kept.", previous.name, direct)
            return Trail(copied=since, deletable=note.copied if direct else None)
        if note.source:  # Both follow a third index, and the outgoing one has followed it further.
            return Trail(copied=[-1] * len(since))
        if previous.note and previous.note.origin == note.origin:
            return Trail(copied=since)
        logger.warning(
            "%s holds another corpus, so writes are carried back and deletes are not.", previous.name
        )
        return Trail(copied=since, deletable=[-1] * len(now))

    def _save(self) -> None:
        save_note(self.client, self.outgoing.name, self.note)


def _way_back(client: Client, alias: str, name: str) -> _WayBack:
    outgoing, serving = look_up(client, name), look_up(client, alias)
    if not (outgoing and (note := outgoing.note)):
        raise SearchfitError(f"The deployed index '{name}' is gone. Point '{alias}' with POST /_aliases.")
    if serving and serving.name not in (name, note.previous):
        raise SearchfitError(
            f"'{alias}' has moved on to '{serving.name}' since this deployment. Roll that one back first."
        )
    previous = look_up(client, note.previous) if note.previous else None
    if note.previous and not previous:
        raise SearchfitError(f"The previous index '{note.previous}' is gone, so '{alias}' stays as it is.")
    if writes := users_writes(client, outgoing):
        if previous:
            _check_can_carry(client, outgoing, previous, writes)
        else:
            logger.warning(
                "%s had no index before, so its %d writes and deletes stay in %s.", alias, writes, name
            )
    return _WayBack(client, alias, serving, outgoing, note, previous)


def _check_can_carry(client: Client, outgoing: Index, previous: Index, writes: int) -> None:
    refuse_partial_view(client, outgoing.name)
    for block in WRITE_BLOCKS:
        if previous.settings.get(block) == "true":
            raise SearchfitError(
                f"'{previous.name}' cannot take back the {writes} writes made since the deployment. "
                f'Lift its block first: PUT /{previous.name}/_settings {{"{block}": null}}'
            )
    if not previous.note and previous.settings.get("index.final_pipeline", "_none") != "_none":
        logger.warning("Documents that are carried back pass the final pipeline of %s again.", previous.name)
