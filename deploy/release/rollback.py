"""Undoing the last deployment. No index and no model is deleted."""

import atexit
import logging
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from filelock import FileLock

from deploy.cluster.calls import Request
from deploy.cluster.connection import Client
from deploy.cluster.lease import is_locked, lease, lock_path
from deploy.cluster.records import delete_record
from deploy.index.contested import confirm_checked, raise_if_contested
from deploy.index.state import (
    Index,
    checkpoint,
    family_of,
    last_deployed,
    look_up,
    names_of,
    save_state,
    source_of,
    users_writes,
)
from deploy.index.switching import Confirm, recover
from deploy.release.models import alone_name, is_needed, unload
from deploy.release.record import Entry, Record, named_alias, open_record
from deploy.release.rollback_plan import RollbackPlan
from deploy.release.settings import DeploySettings
from deploy.upload.lifecycle import deploy_model, deploy_request, is_ready, undeploy_request
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

RECENT_SECONDS = 3600
"""For so long after a rollback, another that did not see it end takes itself for the same one."""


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
    pauses_writes: bool = False
    """In a dry run, whether writes would wait while the alias moves."""
    pause_seconds: float | None = None
    """How long they waited."""


def rollback(
    client: Client,
    record: Path | None,
    index: str | None = None,
    *,
    dry_run: bool = False,
    confirm: Confirm = lambda _: False,
) -> Rollback:
    """Undo the last deployment to the alias `index`, or else the record's last one to this cluster."""
    history = open_record(client, record)
    last = history.entries[-1] if history.entries and not index else None
    if not (index or last):
        raise SearchfitError(
            f"{record} lists no deployment to this cluster. Check the folder and --url, or give --index."
        )
    if last and not last.alias:
        return _restore_model(client, history, dry_run=dry_run)
    alias = named_alias(client, index) if index else str(last and last.alias)
    with nullcontext() if dry_run else lease(client, names_of(client, alias), "rollback"):
        if not dry_run:
            recover(client, family_of(client, alias))
            confirm_checked(client, family_of(client, alias), confirm)
        outgoing = _outgoing(client, alias, history, last)
        plan = RollbackPlan.of(client, alias, outgoing, _would_ask if dry_run else confirm)
        result = _planned(plan, history) if dry_run else _taken(plan, history, confirm)
    if not dry_run:
        _see_to_the_end(outgoing.uuid)
        for entry in [entry for entry in history.entries if entry.index == outgoing.name]:
            history.retire(entry)
    return result


def abandon_rollbacks(client: Client, indexes: list[Index]) -> None:
    """A deployment takes the place of a rollback that was stopped, so that none is finished later."""
    for index in indexes:
        if not ((state := index.state) and state.undo and state.rolling_back):
            continue
        if not index.aliases:
            state.undo.finished = 0
        else:
            source = source_of(client, state)
            if source and source.name == state.previous and not state.undo.deletable:
                state.copied = checkpoint(client, source.name)  # All that it has taken since was ours.
            state.undo, state.retired = None, False
        save_state(client, index.name, state)


def _outgoing(client: Client, alias: str, history: Record, last: Entry | None) -> Index:
    """The index to roll back from. One that a stopped rollback was leaving comes first."""
    family = family_of(client, alias)
    live = look_up(client, alias) or last_deployed(family)
    undone = [
        (index, state.undo.finished)
        for index in family
        if (state := index.state) and state.undo and (not live or live.name in (index.name, state.previous))
    ]
    if stopped := [index for index, finished in undone if finished is None]:
        return stopped[-1]
    for index, finished in undone[-1:]:
        if finished and time.time() - finished < RECENT_SECONDS and not _seen_to_the_end(index, history):
            logger.warning(
                "The rollback from %s had ended already, so no other was begun. To undo the deployment "
                "before that one, run this again.",
                index.name,
            )
            return index
    outgoing = look_up(client, last.index or "") if last else live
    if not (outgoing and outgoing.state):
        subject = f"The deployed index '{last.index}' is gone" if last else f"'{alias}' serves no deployment"
        raise SearchfitError(f"{subject}, so there is nothing to roll back. See `searchfit status`.")
    return outgoing


@cache
def _see_to_the_end(uuid: str) -> FileLock:
    """Mark a rollback as ended on this machine, in a way that a kill before the process exits undoes."""
    lock = FileLock(lock_path(f"rollback-{uuid}"))
    lock.acquire()
    atexit.register(lock_path(f"rollback-{uuid}-ended").touch)
    return lock


def _seen_to_the_end(index: Index, history: Record) -> bool:
    running = lock_path(f"rollback-{index.uuid}")
    if lock_path(f"rollback-{index.uuid}-ended").exists():
        return True
    if running.exists():
        return is_locked(running)
    return any(it.index == index.name for it in history.made) and all(
        it.index != index.name for it in history.entries
    )


def _would_ask(question: str) -> bool:
    logger.warning("A rollback would ask: %s", question)
    return True


def _outcome(plan: RollbackPlan, history: Record) -> Rollback:
    client, previous, model_id = plan.client, plan.previous, plan.state.model_id
    writes = users_writes(client, plan.outgoing)
    result = Rollback(plan.alias, left_index=plan.outgoing.name, writes_left_behind=0 if previous else writes)
    if previous:
        earlier = previous.state.model_id if previous.state else None
        result = replace(result, index=previous.name, model_id=earlier, writes_carried=writes)
    if model_id != result.model_id and not is_needed(client, model_id, history.entries, plan.outgoing.name):
        result = replace(result, undeployed=model_id)
    return result


def _planned(plan: RollbackPlan, history: Record) -> Rollback:
    result = replace(_outcome(plan, history), pauses_writes=plan.live and bool(plan.previous))
    return _with_requests(plan.client, result, plan.requests())


def _taken(plan: RollbackPlan, history: Record, confirm: Confirm) -> Rollback:
    client, state = plan.client, plan.state
    if plan.previous and plan.previous.state:
        deploy_model(client, plan.previous.state.model_id, DeploySettings().deploy_timeout)
    seconds = plan.take(confirm)
    raise_if_contested(client, plan.alias)
    result = replace(_outcome(plan, history), pause_seconds=seconds)
    if result.undeployed:
        unload(client, result.undeployed)
    assert state.undo
    state.undo.finished = state.undo.finished or time.time()
    save_state(client, plan.outgoing.name, state)
    return result


def _restore_model(client: Client, history: Record, *, dry_run: bool) -> Rollback:
    """Undo a deployment that had no index, which only its folder knows the order of."""
    *earlier, last = history.entries
    result = Rollback(model_id=earlier[-1].model_id if earlier else None)
    if last.model_id != result.model_id and not is_needed(client, last.model_id, earlier, None):
        result = replace(result, undeployed=last.model_id)
    if dry_run:
        return _with_requests(client, result, [])
    if result.model_id:
        deploy_model(client, result.model_id, DeploySettings().deploy_timeout)
    if result.undeployed:
        unload(client, result.undeployed)
    delete_record(client, alone_name(last.model_id))
    history.retire(last)
    return result


def _with_requests(client: Client, result: Rollback, requests: list[Request]) -> Rollback:
    if result.model_id and not is_ready(client, result.model_id):
        requests = [deploy_request(result.model_id), *requests]
    if result.undeployed:
        requests = [*requests, undeploy_request(result.undeployed)]
    return replace(result, dry_run=True, requests=tuple(requests))
