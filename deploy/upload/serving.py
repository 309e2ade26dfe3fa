"""Loading and unloading a registered model."""

import logging
from typing import Any

from deploy.cluster.calls import ML, Request, call, send, wait_for
from deploy.cluster.connection import Client
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

UNFINISHED = ("CREATED", "RUNNING")


def search_ml(
    client: Client, kind: str, terms: dict[str, str], fields: list[str], size: int = 100
) -> list[dict[str, Any]]:
    """Search ml-commons' own documents. Fields are always named, or chunks would come with their bytes."""
    query = {"bool": {"filter": [{"term": {field: value}} for field, value in terms.items()]}}
    body = {"query": query, "_source": fields, "size": size}
    return call(client, "POST", f"{ML}/{kind}/_search", body)["hits"]["hits"]


def model_state(client: Client, model_id: str) -> str:
    return call(client, "GET", f"{ML}/models/{model_id}")["model_state"]


def deploy_request(model_id: str) -> Request:
    return Request("POST", f"{ML}/models/{model_id}/_deploy")


def deploy_model(client: Client, model_id: str, seconds: float) -> None:
    """Load the model on every eligible node. Fewer than all is a failure."""
    if model_state(client, model_id) == "DEPLOYED":
        return
    logger.info("Loading model %s", model_id)
    task_id = send(client, deploy_request(model_id))["task_id"]
    finished_task(client, task_id, seconds, f"Deploying model {model_id}")
    wait_for(
        lambda: model_state(client, model_id) == "DEPLOYED",
        seconds,
        f"Task {task_id} completed, but model {model_id} is not DEPLOYED. Run deploy again.",
    )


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
        raise SearchfitError(
            f"{doing} ended as {task['state']} (task {task_id}): {task.get('error', 'no reason given')}. "
            "docs/troubleshooting.md lists the usual causes."
        )
    return task


def undeploy_model(client: Client, model_id: str) -> None:
    call(client, "POST", f"{ML}/models/{model_id}/_undeploy")
