"""An export as ml-commons takes it, and uploading its zip in chunks."""

import logging
import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from deploy.cluster.calls import (
    ML,
    SLOW_REQUEST_SECONDS,
    Request,
    call,
    call_once,
    retried,
    wait_for,
)
from deploy.cluster.connection import Client
from deploy.export.release import CONFIG, MODEL_ZIP, PROBES
from deploy.upload.lifecycle import model_state, register, search_ml
from searchfit_core.errors import SearchfitError
from searchfit_core.files import read_json, sha256
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

CHUNK_BYTES = 10_000_000

REGISTERED_WITHIN_SECONDS = 60


@dataclass(frozen=True)
class Package:
    zip: Path
    config: dict[str, Any]
    probes: list[dict[str, Any]]
    min_cosine: float
    max_length_error: float
    access: dict[str, str] = field(default_factory=dict)
    """Who may use the model, where the cluster asks."""

    @property
    def size(self) -> int:
        return self.zip.stat().st_size

    @property
    def total_chunks(self) -> int:
        return math.ceil(self.size / CHUNK_BYTES)

    @property
    def prefixed(self) -> bool:
        """ml-commons takes even an empty prefix as the mark of an asymmetric model."""
        return any(self.config["model_config"].get(k) is not None for k in ("query_prefix", "passage_prefix"))

    @property
    def passage_prefix(self) -> str:
        return self.config["model_config"].get("passage_prefix") or ""

    @property
    def dimension(self) -> int:
        return len(self.probes[0]["vector"])

    @property
    def space_type(self) -> str:
        return self.config["model_config"].get("additional_config", {}).get("space_type", "cosinesimil")

    def chunk(self, number: int) -> bytes:
        with self.zip.open("rb") as file:
            file.seek(number * CHUNK_BYTES)
            return file.read(CHUNK_BYTES)


def open_package(folder: Path, group_id: str | None = None) -> Package:
    """Read an export. The server would notice a changed zip only after the whole upload."""
    try:
        config = read_json(folder / CONFIG)
        probes = read_json(folder / PROBES)
        changed = sha256(folder / MODEL_ZIP) != config["model_content_hash_value"]
        if group_id:
            config["model_group_id"] = group_id
        package = Package(
            folder / MODEL_ZIP,
            config,
            probes["probes"],
            probes["min_cosine"],
            probes["max_length_error"],
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SearchfitError(f"{folder} is not a whole export ({error}). Run `searchfit export`.") from error
    if changed:
        raise SearchfitError(f"{package.zip} changed after it was exported. Run `searchfit export` again.")
    return package


def register_request(package: Package) -> Request:
    """`function_name` leads, because the server parses `model_config` by what it has seen so far."""
    body = (
        {"function_name": "TEXT_EMBEDDING"}
        | package.config
        | package.access
        | {"total_chunks": package.total_chunks}
    )
    return Request("POST", f"{ML}/models/_register_meta", body)


def chunk_path(model_id: str, number: int) -> str:
    return f"{ML}/models/{model_id}/upload_chunk/{number}"


def find_model(client: Client, package: Package) -> str | None:
    """The id of the model that has this zip and would compute the same vectors with it."""
    config = package.config
    terms = {"model_content_hash_value": config["model_content_hash_value"], "name.keyword": config["name"]}
    if config.get("model_group_id"):
        terms["model_group_id"] = config["model_group_id"]
    for hit in search_ml(client, "models", terms, ["model_config", "total_chunks"]):
        found = hit["_source"]
        same_behaviour = _behaviour(found["model_config"]) == _behaviour(config["model_config"])
        if same_behaviour and found["total_chunks"] == package.total_chunks:
            return hit["_id"]
    return None


def _behaviour(model_config: dict[str, Any]) -> tuple[Any, ...]:
    return (
        model_config.get("query_prefix"),
        model_config.get("passage_prefix"),
        model_config.get("model_type"),
        model_config.get("pooling_mode", "mean").lower(),
        bool(model_config.get("normalize_result")),
    )


def missing_chunks(client: Client, model_id: str, total: int) -> list[int]:
    hits = search_ml(client, "models", {"model_id": model_id}, ["chunk_number"], size=total + 1)
    return sorted(set(range(total)) - {hit["_source"].get("chunk_number") for hit in hits})


def upload(client: Client, package: Package) -> str:
    """Make sure that the cluster holds the whole zip, and return the model's id."""
    request = register_request(package)
    # Every register makes a new model, so look first: a lost answer does not mean that it failed.
    model_id = retried(lambda: find_model(client, package) or register(client, request)["model_id"])
    last = package.total_chunks - 1
    missing = missing_chunks(client, model_id, package.total_chunks)
    if missing:
        with progress("Uploading the model", len(missing) * CHUNK_BYTES) as advance:
            for number in missing:
                if number == last:
                    retried(partial(_send_last, client, package, model_id))
                else:
                    path = chunk_path(model_id, number)
                    call(client, "POST", path, package.chunk(number), timeout=SLOW_REQUEST_SECONDS)
                advance(CHUNK_BYTES)
    else:
        logger.info("The cluster already holds this zip as model %s", model_id)
    wait_for(
        lambda: model_state(client, model_id) != "REGISTERING",
        REGISTERED_WITHIN_SECONDS,
        f"Model {model_id} has all its chunks but is still REGISTERING. "
        f"Send DELETE {ML}/models/{model_id} and deploy again.",
    )
    return model_id


def _send_last(client: Client, package: Package, model_id: str) -> None:
    """The last chunk rewrites the model's state, so it is sent again only if it did not arrive."""
    last = package.total_chunks - 1
    if last in missing_chunks(client, model_id, package.total_chunks):
        call_once(
            client, "POST", chunk_path(model_id, last), package.chunk(last), timeout=SLOW_REQUEST_SECONDS
        )
