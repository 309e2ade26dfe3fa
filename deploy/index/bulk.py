"""Reading documents by id, and bulk writes that lose nothing in silence, a few requests at a time."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import islice
from typing import Any, TypeVar

from deploy.cluster.calls import (
    SLOW_REQUEST_SECONDS,
    ClusterError,
    busy_status,
    call_once,
    escaped,
    long_job,
    reason,
    retried,
)
from deploy.cluster.connection import Client
from deploy.index.numbers import UNREAD, exact_json, read_numbers

T = TypeVar("T")

Hit = dict[str, Any]
Action = tuple[str, dict[str, Any], dict[str, Any] | None]
"""An operation of the bulk API, its parameters, and its document if it has one."""
Conflicts = dict[str, str]
"""The ids that met a version conflict, each with the server's words for it."""

THREADS = 4
BATCH = 64
BATCH_BYTES = 5_000_000


class RequestPool:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool

    def start(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._pool.submit(copy_context().run, task, *arguments)

    def in_rounds(self, streams: Iterable[Iterator[T]]) -> Iterator[list[T]]:
        """The next item of each of a few streams. One round is fetched while the caller uses another."""
        waiting = iter(streams)

        def advance(going: list[Iterator[T]]) -> dict[Iterator[T], Future[T | None]]:
            return {it: self.start(next, it, None) for it in [*going, *islice(waiting, THREADS - len(going))]}

        fetching = advance([])
        while fetching:
            items = {it: item for it, future in fetching.items() if (item := future.result()) is not None}
            fetching = advance(list(items))
            if items:
                yield list(items.values())


@contextmanager
def request_pool() -> Iterator[RequestPool]:
    """No request is under way once this ends, however it ends."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        with long_job():
            yield RequestPool(pool)
    finally:
        pool.shutdown(cancel_futures=True)


def batches(
    items: Iterable[T], size: int = BATCH, weigh: Callable[[T], int] = lambda _: 0, most: int = 0
) -> Iterator[list[T]]:
    """Lists of at most `size` items. Only a list of one weighs more than `most`."""
    batch: list[T] = []
    total = 0
    for item in items:
        weight = weigh(item)
        if batch and (len(batch) == size or total + weight > most):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += weight
    if batch:
        yield batch


def address(hit: Hit) -> dict[str, Any]:
    """What finds a document in any index with the same layout."""
    return {"_id": hit["_id"]} | ({"routing": hit["_routing"]} if "_routing" in hit else {})


def paired(client: Client, index: str, hits: list[Hit], *, whole: bool) -> list[tuple[Hit, Hit | None]]:
    """Each of `hits`, with the document that the index holds in its place at this moment."""
    if not hits:
        return []
    path = f"/{escaped(index)}/_mget?_source={json.dumps(whole)}&preference=_primary"

    def attempt() -> list[Hit]:
        body = {"docs": [address(hit) for hit in hits]}
        found = call_once(client, "POST", path, body, parse_float=UNREAD)["docs"]
        for it in found:
            if "error" in it:
                raise ClusterError(
                    f"Cannot read '{it['_id']}' in '{index}': {reason(it)}", busy_status(it["error"])
                )
        return found

    found = retried(attempt)
    read_numbers(found)
    return [(hit, held if held["found"] else None) for hit, held in zip(hits, found, strict=True)]


def absent(client: Client, index: str, hits: list[Hit]) -> list[Hit]:
    """Those of `hits` that the index does not hold."""
    return [hit for hit, held in paired(client, index, hits, whole=False) if not held]


def write(client: Client, index: str, actions: list[Action]) -> Conflicts:
    """Apply bulk actions, in no order, and return the conflicts. Any other failure raises."""
    with request_pool() as threads:
        return conflicts_of(start_writing(threads, client, index, actions))


def start_writing(
    threads: RequestPool, client: Client, index: str, actions: list[Action]
) -> list[Future[Conflicts]]:
    """Send slices side by side. Each takes actions from all over the list, and so keeps every shard busy."""
    entries = [_entry(*action) for action in actions]
    slices = math.ceil(len(entries) / BATCH)
    return [
        threads.start(_send, client, index, batch)
        for first in range(slices)
        for batch in batches(entries[first::slices], BATCH, len, BATCH_BYTES)
    ]


def _entry(operation: str, parameters: dict[str, Any], document: dict[str, Any] | None) -> bytes:
    lines = [{operation: parameters}] + ([] if document is None else [document])
    return "".join(f"{exact_json(line)}\n" for line in lines).encode()


def conflicts_of(writes: list[Future[Conflicts]]) -> Conflicts:
    """Wait for what `start_writing` began."""
    return {key: words for future in writes for key, words in future.result().items()}


def bulk_path(index: str) -> str:
    """It skips the default pipeline but not the final one, and passes a hold on the index's writes."""
    return f"/{escaped(index)}/_bulk?pipeline=_none&wait_for_active_shards=1"


def _send(client: Client, index: str, entries: list[bytes]) -> Conflicts:
    """A busy cluster refuses single items, and only those are sent again."""
    path = bulk_path(index)
    conflicts: Conflicts = {}

    def attempt() -> None:
        answer = call_once(client, "POST", path, b"".join(entries), timeout=SLOW_REQUEST_SECONDS)
        items = [item for result in answer["items"] for item in result.values()]
        conflicts.update((item["_id"], reason(item)) for item in items if item["status"] == 409)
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
