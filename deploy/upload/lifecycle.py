"""Loading a registered model, checking its vectors, and unloading it."""

import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from deploy.cluster.calls import (
    ML,
    ClusterError,
    Request,
    call,
    call_once,
    get_if_there,
    nudge_breaker,
    retried,
    send,
    wait_for,
)
from deploy.cluster.connection import Client
from searchfit_core.errors import SearchfitError

if TYPE_CHECKING:
    from deploy.upload.package import Package

logger = logging.getLogger(__name__)

UNFINISHED = ("CREATED", "RUNNING")
ALREADY_LOADING = "Duplicate deploy model task"
LOCAL_MODELS_OFF = "Local Model is currently disabled"


def search_ml(
    client: Client, kind: str, terms: dict[str, str], fields: list[str], size: int = 100
) -> list[dict[str, Any]]:
    """Search ml-commons' own documents. Fields are always named, or chunks would come with their bytes."""
    query = {"bool": {"filter": [{"term": {field: value}} for field, value in terms.items()]}}
    body = {"query": query, "_source": fields, "size": size}
    return call(client, "POST", f"{ML}/{kind}/_search", body)["hits"]["hits"]


def register(client: Client, request: Request) -> dict[str, Any]:
    """The server may refuse an access mode though access control is on, as 3.5 does for an upload.

    It refuses one exactly where it would make the new group public anyway.
    """
    try:
        return call_once(client, request.method, request.path, request.body)
    except ClusterError as error:
        if "cannot specify model access control" not in str(error):
            raise
    body = {key: value for key, value in request.body.items() if key != "access_mode"}
    return call_once(client, request.method, request.path, body)


def model_state(client: Client, model_id: str) -> str:
    return call(client, "GET", f"{ML}/models/{model_id}")["model_state"]


def deploy_request(model_id: str) -> Request:
    return Request("POST", f"{ML}/models/{model_id}/_deploy")


def undeploy_request(model_id: str) -> Request:
    return Request("POST", f"{ML}/models/{model_id}/_undeploy")


def _profiles(client: Client, model_id: str) -> dict[str, dict[str, Any]]:
    """What each node has of the model in its memory."""
    nodes = call(client, "GET", f"{ML}/profile/models/{model_id}").get("nodes", {})
    return {node: it["models"][model_id] for node, it in nodes.items() if model_id in it.get("models", {})}


def is_loaded(client: Client, model_id: str) -> bool:
    """Whether it can answer on every node that is meant to run it.

    The stored state says DEPLOYED after a restart, before that is so. A remote model loads on its first call.
    """
    if not (model := get_if_there(client, f"{ML}/models/{model_id}")):
        return False
    if model["algorithm"] == "REMOTE":
        return model["model_state"] == "DEPLOYED"
    profiles = _profiles(client, model_id)
    running = {
        node for node, it in profiles.items() if it.get("model_state") == "DEPLOYED" and "predictor" in it
    }
    meant = {node for it in profiles.values() for node in it.get("target_worker_nodes", ())}
    return bool(running) and meant <= running


def is_ready(client: Client, model_id: str) -> bool:
    """Loaded, and stored as such, without which the cluster would not load it again after a restart."""
    return model_state(client, model_id) == "DEPLOYED" and is_loaded(client, model_id)


def deploy_model(client: Client, model_id: str, seconds: float) -> None:
    """Load the model on every eligible node. Fewer than all is a failure."""
    local = call(client, "GET", f"{ML}/models/{model_id}")["algorithm"] != "REMOTE"

    def attempt() -> None:
        wait_for(
            lambda: not (local and _is_loading(client, model_id)),
            seconds,
            f"An earlier task was still loading model {model_id} after {seconds:g} s. Run the command again "
            f"with a longer --deploy-timeout, or stop that task with {undeploy_request(model_id)}.",
        )
        if is_ready(client, model_id):
            return
        logger.info("Loading model %s", model_id)
        request = deploy_request(model_id)
        task_id = call_once(client, request.method, request.path)["task_id"]
        finished_task(client, task_id, seconds, f"Deploying model {model_id}")
        wait_for(
            lambda: is_ready(client, model_id),
            seconds,
            f"Task {task_id} completed, but model {model_id} is not DEPLOYED. Run deploy again.",
        )

    retried(attempt)


def _is_loading(client: Client, model_id: str) -> bool:
    return any(it.get("model_state") == "DEPLOYING" for it in _profiles(client, model_id).values())


def finished_task(client: Client, task_id: str, seconds: float, doing: str) -> dict[str, Any]:
    """Wait for an ml-commons task, and raise with the server's reason unless it completed."""

    def look() -> dict[str, Any] | None:
        task = call(client, "GET", f"{ML}/tasks/{task_id}")
        return None if task["state"] in UNFINISHED else task

    task = wait_for(
        look,
        seconds,
        f"{doing} did not finish in {seconds:g} s. See GET {ML}/tasks/{task_id}, "
        "or run deploy again with a longer --deploy-timeout.",
    )
    if task["state"] != "COMPLETED":
        error = task.get("error", "no reason given")
        raise ClusterError(
            f"{doing} ended as {task['state']} (task {task_id}): {error}.{nudge_breaker(client, error)} "
            "docs/troubleshooting.md lists the usual causes.",
            transient=ALREADY_LOADING in error,
        )
    return task


def undeploy_model(client: Client, model_id: str) -> None:
    send(client, undeploy_request(model_id))


def embed(client: Client, model_id: str, texts: list[str], kind: str | None = None) -> np.ndarray:
    """The cluster's vectors. `kind` is query or passage for a prefixed model, and must be None otherwise."""
    body = {"text_docs": texts, "target_response": ["sentence_embedding"]}
    parameters = {"parameters": {"content_type": kind}} if kind else {}
    try:
        answer = call(client, "POST", f"{ML}/_predict/text_embedding/{model_id}", body | parameters)
    except ClusterError as error:
        if LOCAL_MODELS_OFF not in str(error):
            raise
        # OpenSearch 2.19 takes that route for a local model's, even when the model is remote.
        answer = call(client, "POST", f"{ML}/models/{model_id}/_predict", {"parameters": {"input": texts}})
    # A local model gives a result for each text, and a remote one a single result with an output for each.
    return np.array([output["data"] for result in answer["inference_results"] for output in result["output"]])


def agreement(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The lowest cosine between paired rows, and the largest relative difference in their lengths."""
    our_lengths, their_lengths = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)
    cosines = (ours * theirs).sum(axis=1) / (our_lengths * their_lengths)
    return float(cosines.min()), float(np.abs(their_lengths / our_lengths - 1).max())


def verify(client: Client, model_id: str, package: "Package") -> float:
    """Raise unless the cluster's vectors equal ours in direction and length; return the lowest cosine."""
    ours = np.array([probe["vector"] for probe in package.probes])
    theirs = np.array(
        [
            embed(client, model_id, [probe["text"]], probe["kind"] if package.prefixed else None).ravel()
            for probe in package.probes
        ],
        dtype=float,
    )
    way_out = "No index uses it. Export again without overriding the config's fields."
    if theirs.shape != ours.shape:
        raise SearchfitError(
            f"Model {model_id} gives {theirs.shape[1]} numbers a text, not {ours.shape[1]}. {way_out}"
        )
    cosine, length_error = agreement(ours, theirs)
    if not (cosine >= package.min_cosine and length_error <= package.max_length_error):
        raise SearchfitError(
            f"Model {model_id} gives other vectors than ours: cosine {cosine:.5f} where "
            f"{package.min_cosine} is needed, lengths off by {length_error:.1%}. {way_out}"
        )
    return cosine
