"""Reading documents by id, and bulk writes that lose nothing in silence."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from deploy.cluster.calls import (
    SLOW_REQUEST_SECONDS,
    ClusterError,
    call,
    call_once,
    escaped,
    reason,
    retried,
)
from deploy.cluster.connection import Client

T = TypeVar("T")
Hit = dict[str, Any]
Action = tuple[str, dict[str, Any], dict[str, Any] | None]
"""An operation of the bulk API, its parameters, and its document if it has one."""

BATCH = 64
BATCH_BYTES = 5_000_000


def batches(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def address(hit: Hit) -> dict[str, Any]:
    """What finds a document in any index with the same layout."""
    return {"_id": hit["_id"]} | ({"routing": hit["_routing"]} if "_routing" in hit else {})


def paired(client: Client, index: str, hits: list[Hit], *, whole: bool) -> list[tuple[Hit, Hit | None]]:
    """Each of `hits`, with the document that the index holds in its place at this moment."""
    if not hits:
        return []
    path = f"/{escaped(index)}/_mget?_source={json.dumps(whole)}&preference=_primary"
    found = call(client, "POST", path, {"docs": [address(hit) for hit in hits]})["docs"]
    for document in found:
        if "error" in document:
            raise ClusterError(f"Cannot read '{document['_id']}' in '{index}': {reason(document)}")
    return [(hit, held if held["found"] else None) for hit, held in zip(hits, found, strict=True)]


def absent(client: Client, index: str, hits: list[Hit]) -> list[Hit]:
    """Those of `hits` that the index does not hold."""
    return [hit for hit, held in paired(client, index, hits, whole=False) if not held]


def write(client: Client, index: str, actions: Iterable[Action]) -> set[str]:
    """Apply bulk actions and return the ids that met a version conflict. Any other failure raises."""
    conflicts: set[str] = set()
    pending: list[bytes] = []
    size = 0
    for operation, parameters, document in actions:
        lines = [{operation: parameters}] + ([] if document is None else [document])
        entry = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        if pending and size + len(entry) > BATCH_BYTES:
            conflicts |= _send(client, index, pending)
            pending, size = [], 0
        pending.append(entry)
        size += len(entry)
    return conflicts | _send(client, index, pending) if pending else conflicts


def _send(client: Client, index: str, entries: list[bytes]) -> set[str]:
    """A busy cluster refuses single items, and only those are sent again."""
    path = (
        f"/{escaped(index)}/_bulk?pipeline=_none"  # Skips the default pipeline only; ours is the final one.
    )
    conflicts: set[str] = set()

    def attempt() -> None:
        answer = call_once(client, "POST", path, b"".join(entries), timeout=SLOW_REQUEST_SECONDS)
        items = [item for result in answer["items"] for item in result.values()]
        conflicts.update(item["_id"] for item in items if item["status"] == 409)
        failed = [n for n, item in enumerate(items) if "error" in item and item["status"] != 409]
        entries[:] = [entries[n] for n in failed]
        if failed:
            item = items[failed[0]]
            raise ClusterError(
                f"'{index}' refused the document '{item['_id']}': {reason(item)}. "
                "Fix that and run the command again to continue.",
                item["status"],
            )

    retried(attempt)
    return conflicts
