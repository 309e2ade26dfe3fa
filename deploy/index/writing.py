"""Bulk writes that lose nothing in silence."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

import opensearchpy
from opensearchpy.helpers import streaming_bulk

from deploy.cluster.calls import (
    SLOW_REQUEST_SECONDS,
    TRANSIENT_STATUSES,
    ClusterError,
    call,
    escaped,
    reason,
    retried,
)
from deploy.cluster.connection import Client
from searchfit_core.errors import first_line

T = TypeVar("T")

BATCH = 64
BATCH_BYTES = 5_000_000


def batches(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def address(hit: dict[str, Any]) -> dict[str, Any]:
    """What finds a document in any index with the same layout."""
    return {"_id": hit["_id"]} | ({"routing": hit["_routing"]} if "_routing" in hit else {})


def absent(client: Client, index: str, hits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those of `hits` that the index does not hold."""
    if not hits:
        return []
    body = {"docs": [address(hit) for hit in hits]}
    found = call(client, "POST", f"/{escaped(index)}/_mget?_source=false&preference=_primary", body)["docs"]
    for document in found:
        if "error" in document:
            raise ClusterError(f"Cannot read '{document['_id']}' in '{index}': {reason(document)}")
    return [hit for hit, document in zip(hits, found, strict=True) if not document["found"]]


def write(client: Client, index: str, actions: list[dict[str, Any]]) -> set[str]:
    """Apply bulk actions and return the ids that met a version conflict. Any other failure raises."""
    return retried(lambda: _write_once(client, index, actions))


def _write_once(client: Client, index: str, actions: list[dict[str, Any]]) -> set[str]:
    results = streaming_bulk(
        client,
        actions,
        index=index,
        pipeline="_none",  # Skips the default pipeline only; ours is the final one.
        max_chunk_bytes=BATCH_BYTES,
        raise_on_error=False,
        yield_ok=False,
        request_timeout=SLOW_REQUEST_SECONDS,
    )
    try:
        failures = [item for _, result in results for item in result.values()]
    except opensearchpy.TransportError as error:
        raise ClusterError(
            f"Writing to '{index}' failed: {first_line(error)} Run deploy again to continue.",
            transient=isinstance(error, opensearchpy.ConnectionError)
            or error.status_code in TRANSIENT_STATUSES,
        ) from error
    for item in failures:
        if item["status"] != 409 and "error" in item:
            raise ClusterError(
                f"'{index}' refused the document '{item['_id']}': {reason(item)}. "
                "Mend that and run deploy again to continue.",
                item["status"],
            )
    return {item["_id"] for item in failures if item["status"] == 409}
