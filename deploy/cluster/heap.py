"""Whether the nodes have the heap to take one more model without stopping those that they run.

A model's weights live outside the heap, but its zip passes through it as base64. Above a threshold of
heap use, ml-commons fails every call of every model.
"""

import logging
from typing import Any

from deploy.cluster.calls import ML, call, cluster_settings
from deploy.cluster.connection import Client
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

THRESHOLD = "plugins.ml_commons.jvm_heap_memory_threshold"
# A rule of thumb: a chunk is copied several times on its way, and the copies of few chunks are alive at once.
COPIES = 4
MOST_BYTES = 400 * 2**20


def model_nodes(client: Client) -> list[dict[str, Any]]:
    """The statistics of the nodes that run models: those with the ml role, or else the data nodes."""
    nodes = call(client, "GET", "/_nodes/stats/jvm,fs")["nodes"].values()
    return [node for node in nodes if "ml" in node["roles"]] or [it for it in nodes if "data" in it["roles"]]


def check_heap(client: Client, zip_bytes: int) -> None:
    """Raise if a model that is serving would be put at risk. Otherwise, only warn."""
    limit = int(cluster_settings(client).get(THRESHOLD, 85))
    room = min(_room(node["jvm"]["mem"], limit) for node in model_nodes(client))
    needed = min(COPIES * zip_bytes, MOST_BYTES)
    if limit >= 100 or room >= needed:
        return
    message = (
        f"Loading the model takes about {needed >> 20} MB of heap, and a node has {max(room, 0) >> 20} MB "
        f"left before ml-commons stops its models. Give the nodes more heap, or raise {THRESHOLD}."
    )
    nodes = call(client, "GET", f"{ML}/profile/models").get("nodes", {}).values()
    if any("predictor" in model for node in nodes for model in node.get("models", {}).values()):
        raise SearchfitError(f"{message} Searches that use the models that are loaded would fail.")
    logger.warning(message)


def _room(memory: dict[str, Any], limit: int) -> int:
    """Most of a heap in use is garbage, so this counts what the last collection left."""
    old = memory["pools"].get("old", {})
    kept = old.get("last_gc_stats", old).get("used_in_bytes", memory["heap_used_in_bytes"])
    return memory["heap_max_in_bytes"] * limit // 100 - kept
