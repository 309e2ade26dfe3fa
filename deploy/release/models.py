"""Getting a model running, uploaded or on SageMaker, and unloading one that nothing uses any more."""

import json
import logging
import re
from collections.abc import Callable, Collection
from typing import Any

from deploy.aws.endpoint import Endpoint, ensure_endpoint, planned_endpoint
from deploy.aws.settings import SageMakerSettings
from deploy.cluster.calls import Request, get_if_allowed, send, suppress_status
from deploy.cluster.connection import Client
from deploy.cluster.records import MARK, read_records, record_request
from deploy.cluster.security import connector_keys
from deploy.index.pausing import drain_searches
from deploy.index.state import alias_of, our_indexes
from deploy.query.search_pipeline import pipeline_names
from deploy.release.record import Entry
from deploy.release.settings import DeploySettings
from deploy.upload.lifecycle import deploy_model, deploy_request, is_ready, undeploy_model
from deploy.upload.package import Package, chunk_path, find_model, missing_chunks, register_request, upload
from deploy.upload.remote import connector_request, register_remote, remote_model_request

logger = logging.getLogger(__name__)

NEW_MODEL = "MODEL_ID"

LISTED = ("ingest", "search_pipeline")
TEMPLATES = ("templates", "index_template", "component_template")
PARTS = ("indices.**.*pipeline", "indices.**.*model_id", "stored_scripts", *LISTED, *TEMPLATES)
METADATA = "/_cluster/state/metadata?expand_wildcards=all&filter_path=" + ",".join(
    f"metadata.{it}" for it in PARTS
)


def host_model(
    client: Client,
    package: Package,
    settings: DeploySettings,
    sagemaker: SageMakerSettings,
    confirm: Callable[[str], bool],
) -> str:
    """Return the id of the model, deployed."""
    if settings.sagemaker:
        credential = connector_keys() or {"roleArn": settings.connector_role or ""}

        def connect(to: Endpoint) -> str:
            connector = connector_request(to.url, to.region, credential)
            return register_remote(client, package, connector, settings.deploy_timeout)

        model_id = connect(ensure_endpoint(package.zip.parent, sagemaker, confirm, connect))
    else:
        model_id = upload(client, package)
    deploy_model(client, model_id, settings.deploy_timeout)
    return model_id


def model_requests(
    client: Client, package: Package, settings: DeploySettings, sagemaker: SageMakerSettings
) -> tuple[str, list[Request]]:
    """The model's id if it has one yet, and the requests that `host_model` would send to the cluster."""
    if settings.sagemaker:
        endpoint = planned_endpoint(package.zip.parent, sagemaker)
        shown = dict.fromkeys(connector_keys(), "HIDDEN") or {"roleArn": settings.connector_role or ""}
        connector = connector_request(endpoint.url, endpoint.region, shown)
        return NEW_MODEL, [
            connector,
            remote_model_request(package, "CONNECTOR_ID"),
            deploy_request(NEW_MODEL),
        ]
    found = find_model(client, package)
    model_id = found or NEW_MODEL
    requests = [] if found else [register_request(package)]
    for number in missing_chunks(client, model_id, package.total_chunks):
        requests.append(Request("POST", chunk_path(model_id, number), f"<part {number} of model.zip>"))
    if not found or not is_ready(client, found):
        requests.append(deploy_request(model_id))
    return model_id, requests


def alone_name(model_id: str) -> str:
    return f"searchfit-model-{model_id}"


def mark_alone(client: Client, model_id: str) -> None:
    """Record that a model was deployed with no index, for an application that may name it in its queries."""
    if not is_alone(client, model_id):
        send(client, record_request(alone_name(model_id), model_id))


def is_alone(client: Client, model_id: str) -> bool:
    return bool(read_records(client, alone_name(model_id)))


def names_in_use(client: Client, idle_indexes: Collection[str], idle: Collection[str]) -> set[str] | None:
    """Every name and id that an index, template, pipeline or stored search mentions. None if it is hidden.

    `idle_indexes` do not count. The `idle` pipelines and stored searches count only if something names them.
    """
    if (answer := get_if_allowed(client, METADATA)) is None:
        return None
    found = answer.get("metadata", {})
    named: list[tuple[str, Any]] = list(found.get("stored_scripts", {}).items())
    for pipeline in (it for kind in LISTED for it in found.get(kind, {}).get("pipeline", [])):
        if not str(pipeline["config"].get("description")).startswith(MARK):
            named.append((pipeline["id"], pipeline["config"]))
    indexes = [body for name, body in found.get("indices", {}).items() if name not in idle_indexes]
    used = _strings([indexes, [found.get(kind) for kind in TEMPLATES]])
    while True:
        more = _strings([body for name, body in named if name not in idle or name in used])
        if more <= used:
            return used
        used |= more


def _strings(value: Any) -> set[str]:
    """Those inside a stored search too, which is JSON in a string."""
    return set(re.split(r'\\*"', json.dumps(value, ensure_ascii=False)))


def is_needed(client: Client, model_id: str, entries: list[Entry], leaving: str | None) -> bool:
    """Whether it was deployed on its own, or serves anything but `leaving` and our indexes with no alias."""
    if Entry(model_id=model_id) in entries or (leaving and is_alone(client, model_id)):
        return True
    used = None
    with suppress_status(403):
        idle = {index.name for index in our_indexes(client) if not index.aliases or index.name == leaving}
        # What is published for the alias changes its model as the alias moves.
        published = pipeline_names(alias_of(leaving)) if leaving else ()
        used = names_in_use(client, idle, {*idle, *published})
    if used is None:
        logger.warning("Model %s stays loaded: this user cannot see everything that may use it.", model_id)
    return used is None or model_id in used


def unload(client: Client, model_id: str) -> None:
    """A search that chose the model just before the alias moved still needs it."""
    drain_searches(client)
    undeploy_model(client, model_id)
    logger.info("Unloaded model %s", model_id)
