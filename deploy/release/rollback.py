"""Undoing the last deployment. No index and no model is deleted."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from deploy.cluster.calls import call
from deploy.cluster.connection import Client
from deploy.index.catalog import look_up, save_note, users_writes
from deploy.index.going_live import move_alias
from deploy.release.record import Entry, open_record
from deploy.release.settings import DeploySettings
from deploy.upload.serving import deploy_model, undeploy_model
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

# A search that resolved the alias just before it moved still needs the outgoing model.
DRAIN_SECONDS = 2.0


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
    """Writes and deletes that only `left_index` has."""


def rollback(client: Client, record: Path) -> Rollback:
    """Return to the index and model from before the record's last deployment to this cluster."""
    history = open_record(client, record)
    if not history.entries:
        raise SearchfitError(f"{record} lists no deployment to this cluster. Check the folder and --url.")
    *earlier, last = history.entries
    if last.alias and last.index:
        result = _restore_alias(client, last.alias, last.index)
    else:
        result = Rollback(model_id=earlier[-1].model_id if earlier else None)
        if result.model_id:
            _load(client, result.model_id)
    if last.model_id != result.model_id and not _in_use(client, last.model_id, earlier):
        time.sleep(DRAIN_SECONDS)
        undeploy_model(client, last.model_id)
        result = replace(result, undeployed=last.model_id)
    history.entries.pop()
    history.save()
    return result


def _load(client: Client, model_id: str) -> None:
    deploy_model(client, model_id, DeploySettings().deploy_timeout)


def _restore_alias(client: Client, alias: str, name: str) -> Rollback:
    index, serving = look_up(client, name), look_up(client, alias)
    if not (index and (note := index.note)):
        raise SearchfitError(f"The deployed index '{name}' is gone. Point '{alias}' with POST /_aliases.")
    if serving and serving.name not in (name, note.previous):
        raise SearchfitError(
            f"'{alias}' has moved on to '{serving.name}' since this deployment. Roll that one back first."
        )
    previous = look_up(client, note.previous) if note.previous else None
    if note.previous and not previous:
        raise SearchfitError(f"The previous index '{note.previous}' is gone, so '{alias}' stays as it is.")
    model_id = previous.note.model_id if previous and previous.note else None
    if model_id:
        _load(client, model_id)
    save_note(client, name, note.model_copy(update={"retired": True}))
    move_alias(client, alias, serving, note.previous)
    left_behind = users_writes(client, index)
    if left_behind:
        logger.warning(
            "%d writes and deletes through %s are only in %s. docs/deployment.md shows how to copy them.",
            left_behind,
            alias,
            name,
        )
    return Rollback(alias, note.previous, model_id, left_index=name, writes_left_behind=left_behind)


def _in_use(client: Client, model_id: str, earlier: list[Entry]) -> bool:
    """Whether it was deployed on its own before, or another alias serves an index that needs it."""
    if Entry(model_id=model_id) in earlier:
        return True
    served = {
        name for name, entry in call(client, "GET", "/*-searchfit-*/_alias").items() if entry["aliases"]
    }
    indexes = (look_up(client, name) for name in served)
    return any(index and index.note and index.note.model_id == model_id for index in indexes)
