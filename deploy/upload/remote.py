"""Registering a SageMaker endpoint as a remote model."""

import re
from urllib.parse import urlsplit

from deploy.cluster.calls import ML, ClusterError, Request, call_once, retried
from deploy.cluster.connection import Client
from deploy.upload.lifecycle import finished_task, register, search_ml
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint

# SageMaker limits a request's size and time, so a long document's passages go in several.
PASSAGES_AT_ONCE = 16
# ml-commons retries only a throttled request, and by default not even that.
RETRIES = {
    "max_retry_times": 5,
    "retry_backoff_millis": 200,
    "retry_backoff_policy": "exponential_equal_jitter",
}
TRUSTED_HOSTS = "plugins.ml_commons.trusted_connector_endpoints_regex"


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
        "description": "Embeddings from a SageMaker endpoint",
        "version": "1",
        "protocol": "aws_sigv4",
        "parameters": {
            "region": region,
            "service_name": "sagemaker",
            "input_docs_processed_step_size": str(PASSAGES_AT_ONCE),
            # The server would take "${parameters" in a user's text for a placeholder that was left unfilled.
            "skip_validating_missing_parameters": "true",
        },
        "client_config": RETRIES,
        "actions": [predict],
    }
    named = {"name": f"searchfit-{fingerprint(body, identity)}", "credential": credential}
    return Request("POST", f"{ML}/connectors/_create", named | body)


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
        return _create_connector(client, connector)

    request = remote_model_request(package, retried(connector_id))

    def model_id() -> str:
        terms = {"name.keyword": request.body["name"]}
        for hit in search_ml(client, "models", terms, ["connector_id"], size=10_000):
            if hit["_source"].get("connector_id") == request.body["connector_id"]:
                return hit["_id"]
        task_id = register(client, request)["task_id"]
        return finished_task(client, task_id, seconds, "Registering the remote model")["model_id"]

    return retried(model_id)


def _create_connector(client: Client, request: Request) -> str:
    """By default the server trusts neither SageMaker's FIPS hosts nor those in China."""
    try:
        return call_once(client, request.method, request.path, request.body)["connector_id"]
    except ClusterError as error:
        if "trusted connector endpoint" not in str(error):
            raise
        url = urlsplit(request.body["actions"][0]["url"])
        raise SearchfitError(
            f"The cluster's connectors may not call {url.netloc}. Add the pattern "
            f"^{url.scheme}://{re.escape(url.netloc)}/.*$ to its setting {TRUSTED_HOSTS}, and run this again."
        ) from error
