"""Checking, before any slow work, that a cluster can take a model."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from deploy.cluster.calls import (
    ALL_SETTINGS,
    ML,
    ClusterError,
    Request,
    call,
    cluster_settings,
    send,
    version_of,
)
from deploy.cluster.connection import Client
from deploy.cluster.security import KEY_VARIABLES, connector_keys
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

OLDEST_VERSION = (2, 19)
PREFIXES_VERSION = (3, 5)
SKIPPING_VERSION, MENDED_VERSION = (3, 1), (3, 5)
PLUGINS = ("opensearch-ml", "opensearch-knn", "opensearch-neural-search")
SETTING = "plugins.ml_commons."
AMAZON_HOST = re.compile(r"\.(es|aos|aoss)\.(amazonaws\.com(\.cn)?|on\.aws)$|\.aos\.[\w-]+\.on\.aws$")
# A domain behind a custom host name still calls itself ACCOUNT:DOMAIN.
AMAZON_CLUSTER_NAME = re.compile(r"^\d{12}:")
BYTE_UNITS = {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40, "pb": 2**50}

Status = Literal["ok", "fixed", "warning", "blocked"]

HEAP_THRESHOLD = SETTING + "jvm_heap_memory_threshold"
DISK_THRESHOLD = SETTING + "disk_free_space_threshold"
# A rule of thumb: a chunk is copied several times on its way, and the copies of few chunks are alive at once.
COPIES = 4
MOST_BYTES = 400 * 2**20


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    detail: str
    remedy: str = ""
    fix: Request | None = None
    """The change of settings that --fix-settings makes."""


@dataclass(frozen=True)
class Checkup:
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return all(finding.status != "blocked" for finding in self.findings)

    def raise_if_blocked(self) -> None:
        if not self.ok:
            lines = [f"- {f.detail} {f.remedy}" for f in self.findings if f.status == "blocked"]
            raise SearchfitError("\n".join(["The cluster cannot take the model:", *lines]))


def examine(
    client: Client, *, fix_settings: bool = False, sagemaker: bool = False, prefixed: bool = False
) -> Checkup:
    """Check the cluster for a model that is uploaded or hosted on SageMaker, with or without prefixes.

    Nothing changes unless `fix_settings` is set, and then only if that leaves nothing blocked.
    """
    findings = list(_findings(client, sagemaker, prefixed))
    if fix_settings and all(f.fix for f in findings if f.status == "blocked"):
        findings = [_fixed(client, finding) for finding in findings]
    return Checkup(tuple(findings))


def _fixed(client: Client, finding: Finding) -> Finding:
    if not finding.fix:
        return finding
    send(client, finding.fix)
    return Finding(finding.name, "fixed", f"Set {json.dumps(finding.fix.body)}.")


def _finding(name: str, good: bool, detail: str, remedy: str, otherwise: Status = "blocked") -> Finding:
    return Finding(name, "ok", detail) if good else Finding(name, otherwise, detail, remedy)


def _findings(client: Client, sagemaker: bool, prefixed: bool) -> Iterator[Finding]:
    host = urlsplit(client.transport.get_connection().host).hostname or ""
    if AMAZON_HOST.search(host) and (not sagemaker or ".aoss." in host):
        yield _amazon(serverless=".aoss." in host)
        return
    about = call(client, "GET", "/")
    if not isinstance(about, dict) or "version" not in about:
        raise SearchfitError(f"{host} does not answer like OpenSearch. Check --url.")
    yield from _version(about, prefixed)
    if AMAZON_HOST.search(host) or AMAZON_CLUSTER_NAME.match(about["cluster_name"]):
        # Amazon installs the plugins and hides the settings and nodes.
        yield _permissions(client) if sagemaker else _amazon(serverless=False)
        return
    installed = {row["component"] for row in call(client, "GET", "/_cat/plugins?format=json")}
    missing = [name for name in PLUGINS if name not in installed]
    yield _finding(
        "plugins",
        not missing,
        f"Missing: {', '.join(missing)}." if missing else "ml-commons, k-NN and neural-search are there.",
        "Use the full OpenSearch distribution, or run bin/opensearch-plugin install on every node.",
    )
    if not missing:
        yield _permissions(client)
        yield from [_connector_keys()] if sagemaker else _local_model_findings(client)


def _connector_keys() -> Finding:
    detail = "Outside Amazon's service, a connector signs with AWS keys and cannot assume a role."
    remedy = f"Set {' and '.join(KEY_VARIABLES.values())} to keys that may only invoke the endpoint."
    return _finding("connector", bool(connector_keys()), detail, remedy)


def _amazon(serverless: bool) -> Finding:
    if serverless:
        detail = "OpenSearch Serverless takes no uploaded model, and searchfit cannot build its indexes."
        return Finding("service", "blocked", detail, "Use a managed domain, with --sagemaker.")
    remedy = "Host the model on SageMaker with --sagemaker; docs/aws.md has the steps."
    return Finding("service", "blocked", "Amazon OpenSearch Service takes no uploaded model.", remedy)


def _version(about: dict[str, Any], prefixed: bool) -> Iterator[Finding]:
    number = about["version"]["number"]
    version = version_of(about)
    supported = about["version"].get("distribution") == "opensearch" and version >= OLDEST_VERSION
    remedy = "Use OpenSearch 2.19 or newer, with compatibility.override_main_response_version off."
    detail = f"The cluster is version {number}."
    if supported and version < (3, 10):
        detail += (
            " Its `hybrid` query, which the default search does not use, can fail behind a filtered alias."
        )
    if supported and (3, 1) <= version < (3, 9):
        detail += " It may also score wrongly under document-level security."
    yield _finding("version", supported, detail, remedy)
    if supported:
        yield from _known_faults(version)
    if prefixed:
        yield _finding(
            "prefixes",
            version >= PREFIXES_VERSION,
            "The model has query and passage prefixes, which neural search sends from version 3.5.",
            "Upgrade the cluster, or tune a --base model that has no prefixes.",
        )


def _known_faults(version: tuple[int, ...]) -> Iterator[Finding]:
    """What no form of the query avoids on this version. None of it shows a hidden document."""
    if SKIPPING_VERSION <= version < MENDED_VERSION:
        detail = (
            "On OpenSearch 3.1 to 3.4, a hybrid query skips some hits in segments of over 4,096 passages."
        )
        remedy = "Upgrade to 3.5, or deploy with --neural-weight 1, which needs no hybrid query."
        yield Finding("hybrid", "warning", detail, remedy)
    if version < MENDED_VERSION:
        detail = (
            "Before OpenSearch 3.5, filters apply inside the k-NN search only beside a term, a terms on a "
            "keyword or a range on a number. Others apply after it, and may leave few of the model's hits."
        )
        yield Finding("filters", "warning", detail, "Upgrade to 3.5, or have one such filter in your query.")
    if version < (3, 0):
        detail = (
            "Before OpenSearch 3.0, the similarity floor is a radial search, which can be slow on a large "
            "index, and a nested query in the template's filter can leave the model no hits."
        )
        yield Finding("k-NN", "warning", detail, "Upgrade to 3.5, and then deploy again.")


def _permissions(client: Client) -> Finding:
    try:
        call(client, "POST", f"{ML}/models/_search", {"size": 0, "query": {"match_all": {}}})
    except ClusterError as error:
        if error.status not in (401, 403):
            raise
        return Finding("permissions", "blocked", str(error), "Map the user to the ml_full_access role.")
    return Finding("permissions", "ok", "The user may search models. Rights to write are not tried.")


def _local_model_findings(client: Client) -> Iterator[Finding]:
    layers = call(client, "GET", ALL_SETTINGS)
    settings = layers["defaults"] | layers["persistent"] | layers["transient"]
    nodes = model_nodes(client)
    ml_nodes = [node for node in nodes if "ml" in node["roles"]]

    def require(name: str, key: str, value: str, detail: str) -> Finding:
        if settings.get(SETTING + key) == value:
            return Finding(name, "ok", f"{SETTING}{key} is {value}.")
        layer = "transient" if SETTING + key in layers["transient"] else "persistent"
        fix = Request("PUT", "/_cluster/settings", {layer: {SETTING + key: value}})
        remedy = f"Pass --fix-settings, or send: {fix}"
        return Finding(name, "blocked", detail, remedy, fix)

    yield require("upload", "allow_registering_model_via_local_file", "true", "Uploading models is off.")
    if ml_nodes:
        yield Finding("ml nodes", "ok", f"Nodes with the ml role: {len(ml_nodes)}.")
    else:
        detail = "No node has the ml role (the best remedy), and data nodes may not run models."
        yield require("ml nodes", "only_run_on_ml_node", "false", detail)
    yield from _room(nodes, settings)


def _room(nodes: list[dict[str, Any]], settings: dict[str, Any]) -> Iterator[Finding]:
    """The two circuit breakers that stop a deployment. The heap swings with garbage, so it only warns."""
    heap = max(node["jvm"]["mem"]["heap_used_percent"] for node in nodes)
    heap_limit = int(settings.get(HEAP_THRESHOLD, 85))
    detail = f"The fullest heap is at {heap}%, and models stop above {heap_limit}%."
    remedy = f"Give the nodes more heap, or raise {HEAP_THRESHOLD}."
    yield _finding("memory", heap <= heap_limit, detail, remedy, "warning")
    free = min(node["fs"]["total"]["available_in_bytes"] for node in nodes)
    size = settings.get(DISK_THRESHOLD, "5gb").lower()
    number = size.rstrip("kmgtpb")
    needed = float(number) * BYTE_UNITS[size[len(number) :].rstrip("b") + "b"]
    detail = f"The fullest disk has {free / 2**30:.1f} GB free, and models need {size}."
    yield _finding("disk", free >= needed, detail, f"Free some space, or lower {DISK_THRESHOLD}.")


def model_nodes(client: Client) -> list[dict[str, Any]]:
    """The statistics of the nodes that run models: those with the ml role, or else the data nodes."""
    nodes = call(client, "GET", "/_nodes/stats/jvm,fs")["nodes"].values()
    return [node for node in nodes if "ml" in node["roles"]] or [it for it in nodes if "data" in it["roles"]]


def check_heap(client: Client, zip_bytes: int) -> None:
    """Raise if a model that is serving would be put at risk. Otherwise, only warn.

    A model's weights live outside the heap, but its zip passes through it as base64. Above a threshold of
    heap use, ml-commons fails every call of every model.
    """
    limit = int(cluster_settings(client).get(HEAP_THRESHOLD, 85))
    room = min(_heap_room(node["jvm"]["mem"], limit) for node in model_nodes(client))
    needed = min(COPIES * zip_bytes, MOST_BYTES)
    if limit >= 100 or room >= needed:
        return
    message = (
        f"Loading the model takes about {needed >> 20} MB of heap, and a node has {max(room, 0) >> 20} MB "
        f"left before ml-commons stops its models. Give the nodes more heap, or raise {HEAP_THRESHOLD}."
    )
    nodes = call(client, "GET", f"{ML}/profile/models").get("nodes", {}).values()
    if any("predictor" in model for node in nodes for model in node.get("models", {}).values()):
        raise SearchfitError(f"{message} Searches that use the models that are loaded would fail.")
    logger.warning(message)


def _heap_room(memory: dict[str, Any], limit: int) -> int:
    """Most of a heap in use is garbage, so this counts what the last collection left."""
    old = memory["pools"].get("old", {})
    kept = old.get("last_gc_stats", old).get("used_in_bytes", memory["heap_used_in_bytes"])
    return memory["heap_max_in_bytes"] * limit // 100 - kept
