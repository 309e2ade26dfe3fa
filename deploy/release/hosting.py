"""The two ways to get a model running: upload its zip, or connect to it on SageMaker."""

from collections.abc import Callable

from deploy.aws.endpoint import Endpoint, ensure_endpoint, planned_endpoint
from deploy.aws.settings import SageMakerSettings
from deploy.cluster.calls import Request
from deploy.cluster.connection import Client
from deploy.cluster.security import connector_keys
from deploy.release.settings import DeploySettings
from deploy.upload.chunks import chunk_path, find_model, missing_chunks, register_request, upload
from deploy.upload.lifecycle import deploy_model, deploy_request, is_ready
from deploy.upload.package import Package
from deploy.upload.remote import connector_request, register_remote, remote_model_request

NEW_MODEL = "MODEL_ID"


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
