"""Whether anything on the cluster still needs a model, and unloading it if not."""

import json
import logging

from deploy.cluster.calls import ClusterError, get_if_allowed
from deploy.cluster.connection import Client
from deploy.index.catalog import our_indexes
from deploy.index.switching import SEARCHES, drain
from deploy.release.record import Entry
from deploy.upload.serving import undeploy_model

logger = logging.getLogger(__name__)

LISTINGS = ("/_ingest/pipeline", "/_search/pipeline", "/_mapping?filter_path=**.model_id,**.search_model_id")


def model_users(client: Client, model_id: str) -> set[str]:
    """The names of the indexes and pipelines that name the model, ours and others'."""
    ours = {index.name for index in our_indexes(client) if index.note and index.note.model_id == model_id}
    listings = (get_if_allowed(client, path) or {} for path in LISTINGS)
    return ours | {
        name for it in listings for name, body in it.items() if f'"{model_id}"' in json.dumps(body)
    }


def is_needed(client: Client, model_id: str, entries: list[Entry], leaving: str | None) -> bool:
    """Whether it was deployed on its own, or serves anything but `leaving` and our indexes with no alias."""
    try:
        idle = {index.name for index in our_indexes(client) if not index.aliases}
    except ClusterError as error:
        if error.status != 403:
            raise
        logger.warning("Model %s stays loaded: this user cannot see every index that may use it.", model_id)
        return True
    if leaving:  # The pipeline that is named after its alias changes its model as the alias moves.
        idle |= {leaving, leaving.rpartition("-")[0]}
    return Entry(model_id=model_id) in entries or bool(model_users(client, model_id) - idle)


def unload(client: Client, model_id: str) -> None:
    """A search that chose the model just before the alias moved still needs it."""
    drain(client, SEARCHES)
    undeploy_model(client, model_id)
    logger.info("Unloaded model %s", model_id)
