"""Moving the aliases from one index to another under traffic.

A write picks its ingest pipeline when it arrives, and its index only after that pipeline has run. One that
is being embedded as the alias moves would take the old model's vectors into the other index, which may
refuse them. So the outgoing index stops embedding first, and whatever passes without vectors gets them after.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from deploy.cluster.calls import (
    Request,
    call,
    call_once,
    escaped,
    get_if_allowed,
    retried,
    send,
    wait_for,
)
from deploy.cluster.connection import Client
from deploy.index.catalog import Index, Note, look_up
from deploy.index.ingest_pipeline import ingest_pipeline_request
from deploy.index.layout import digest_mapping_request
from deploy.index.search_pipeline import search_pipeline_request
from searchfit_core.errors import SearchfitError

WRITES = ",".join(f"indices:data/write/{name}" for name in ("bulk*", "index", "update", "delete"))
SEARCHES = "indices:data/read/search,indices:data/read/msearch"
LONGEST_DRAIN_SECONDS = 60
BLIND_DRAIN_SECONDS = 2
# The pause ends by itself, in case we are killed in the middle of it.
PAUSE_SECONDS = LONGEST_DRAIN_SECONDS + 30


def pipeline_requests(client: Client, index: str, note: Note) -> list[Request]:
    return [ingest_pipeline_request(index, note), search_pipeline_request(client, index, note)]


def install_pipelines(client: Client, index: str, note: Note, *, exists: bool = True) -> None:
    if exists:
        send(client, digest_mapping_request(index))
    for request in pipeline_requests(client, index, note):
        send(client, request)


def switch_requests(alias: str, old: Index | None, new: str | None) -> list[Request]:
    """What `switch` sends."""
    move = _move_request(alias, old, new)
    if not (old and old.note):
        return [move]
    pipeline = ingest_pipeline_request(old.name, old.note)
    return [Request(pipeline.method, pipeline.path, "<the same, with embedding paused>"), move, pipeline]


def switch(client: Client, alias: str, old: Index | None, new: str | None) -> None:
    """Writes that set out earlier may still reach the old index, so `drain` them before catching up."""
    old = old and look_up(client, old.name)  # It may have gained aliases since it was first read.
    with _embedding_paused(client, old):
        send_unless(client, _move_request(alias, old, new), alias, new)


def _move_request(alias: str, old: Index | None, new: str | None) -> Request:
    """One atomic step. Every alias of the old index moves, each with its filter and routing."""
    moving: dict[str, Any] = {alias: {}} | (old.aliases if old and new else {})
    actions: list[dict[str, Any]] = []
    for name, properties in moving.items():
        if old:
            actions.append({"remove": {"index": old.name, "alias": name, "must_exist": True}})
        if new:
            actions.append({"add": {"index": new, "alias": name} | properties})
    return Request("POST", "/_aliases", {"actions": actions})


@contextmanager
def _embedding_paused(client: Client, index: Index | None) -> Iterator[None]:
    if not (index and (note := index.note)):
        yield
        return
    (clock,) = call(client, "GET", "/_cat/health?format=json&h=epoch")
    send(client, digest_mapping_request(index.name))
    send(client, ingest_pipeline_request(index.name, note, (int(clock["epoch"]) + PAUSE_SECONDS) * 1000))
    try:
        drain(client, WRITES)
        yield
    finally:
        send(client, ingest_pipeline_request(index.name, note))


def drain(client: Client, actions: str) -> None:
    """Wait for the requests of these kinds that the cluster is working on now."""

    def running() -> set[str] | None:
        listing = get_if_allowed(client, f"/_tasks?group_by=none&actions={escaped(actions)}")
        return listing and {f"{task['node']}:{task['id']}" for task in listing["tasks"]}

    if (earlier := running()) is None:
        time.sleep(BLIND_DRAIN_SECONDS)
    elif earlier:
        with suppress(SearchfitError):  # They may be another index's.
            wait_for(lambda: earlier.isdisjoint(running() or ()), LONGEST_DRAIN_SECONDS, "")


def send_unless(client: Client, request: Request, name: str, index: str | None) -> None:
    """Send a request that fails if repeated, unless `name` already stands for `index`."""

    def attempt() -> None:
        found = look_up(client, name)
        if (found and found.name) != index:
            call_once(client, request.method, request.path, request.body)

    retried(attempt)
