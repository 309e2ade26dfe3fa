"""Registering a SageMaker endpoint as a remote model."""

from deploy.cluster.calls import ML, Request, call_once, retried
from deploy.cluster.connection import Client
from deploy.upload.package import Package
from deploy.upload.serving import finished_task, register, search_ml
from searchfit_core.files import fingerprint


def connector_request(url: str, region: str, credential: dict[str, str]) -> Request:
    """The name follows from the contents, so a second deployment finds the first one's connector."""
    identity = credential.get("roleArn") or credential["access_key"]
    predict = {
        "action_type": "predict",
        "method": "POST",
        "url": url,
        "headers": {"content-type": "application/json"},
        "request_body": "${parameters.input}",
        "pre_process_function": "connector.pre_process.default.embedding",
        "post_process_function": "connector.post_process.default.embedding",
    }
    body = {
        "name": f"searchfit-{fingerprint(url, region, identity)}",
        "description": "Embeddings from a SageMaker endpoint",
        "version": "1",
        "protocol": "aws_sigv4",
        "credential": credential,
        "parameters": {"region": region, "service_name": "sagemaker"},
        "actions": [predict],
    }
    return Request("POST", f"{ML}/connectors/_create", body)


def remote_model_request(package: Package, connector_id: str) -> Request:
    """It has no `model_config`: neural-search 3.5 refuses a symmetric remote model that has one."""
    named = {key: package.config[key] for key in ("name", "model_group_id") if package.config.get(key)}
    body = named | package.access | {"function_name": "remote", "connector_id": connector_id}
    return Request("POST", f"{ML}/models/_register", body)


def register_remote(client: Client, package: Package, connector: Request, seconds: float) -> str:
    """Find or create the connector and its model, and return the model's id."""

    def connector_id() -> str:
        found = search_ml(client, "connectors", {"name.keyword": connector.body["name"]}, ["name"])
        if found:
            return found[0]["_id"]
        return call_once(client, connector.method, connector.path, connector.body)["connector_id"]

    request = remote_model_request(package, retried(connector_id))

    def model_id() -> str:
        terms = {"name.keyword": request.body["name"]}
        for hit in search_ml(client, "models", terms, ["connector_id"], size=10_000):
            if hit["_source"].get("connector_id") == request.body["connector_id"]:
                return hit["_id"]
        task_id = register(client, request)["task_id"]
        return finished_task(client, task_id, seconds, "Registering the remote model")["model_id"]

    return retried(model_id)
