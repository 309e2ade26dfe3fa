"""Pausing the writes to an index, and waiting for those that are under way.

A hold gives the index one more replica, which may not be allocated, and has every write wait for all copies.
Writers see only a slow answer. searchfit's own writes pass, since they ask for one copy. Where a cluster
allows no hold, a write block refuses the writes instead.
"""

import logging
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from deploy.cluster.calls import ClusterError, Request, call, escaped, get_if_allowed, retried, send, wait_for
from deploy.cluster.connection import Client
from deploy.index.state import IndexState, Pause, save_state, shard_copies
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

REPLICAS, AUTO_EXPAND = "index.number_of_replicas", "index.auto_expand_replicas"
WAIT = "index.write.wait_for_active_shards"
HOLD = {"index.routing.allocation.enable": "primaries", AUTO_EXPAND: "false", WAIT: "all"}
BLOCK = {"index.blocks.write": "true"}
RETRYABLE_BLOCK = "index.blocks.read_only_allow_delete"
# A cluster that balances over zones takes only a multiple of their number as the number of copies.
MOST_ZONES = 3
# An `_update` is left out: it writes through a bulk request of its own, which looks up the alias afresh.
WRITES = ",".join(f"indices:data/write/{name}" for name in ("bulk*", "index", "delete"))
SEARCHES = "indices:data/read/search,indices:data/read/msearch"
LONGEST_DRAIN_SECONDS = 60
BLIND_DRAIN_SECONDS = 2
UPDATE_SECONDS = 0.1

Task = dict[str, Any]


class PauseRefused(SearchfitError):
    """The cluster does not allow the change of settings that a pause takes."""


def pause_requests(index: str, during: list[Request]) -> list[Request]:
    """For a dry run: some requests, between those that hold the index's writes and let them go."""
    hold = settings_request(index, HOLD | {REPLICAS: "<one more>"})
    return [hold, *during, settings_request(index, dict.fromkeys(hold.body, "<as it was>"))]


def settings_request(index: str, settings: dict[str, Any]) -> Request:
    return Request("PUT", f"/{escaped(index)}/_settings", settings)


def planned_pause(client: Client, index: str, *, blocking: bool = False) -> Pause:
    """A pause of this index, with the settings that it has now."""
    found = call(client, "GET", f"/{escaped(index)}/_settings?flat_settings=true")[index]["settings"]
    if not blocking:
        wait_for(
            lambda: _has_recovered(client, index),
            LONGEST_DRAIN_SECONDS,
            f"Some shards of '{index}' are recovering or lack a copy, so its writes cannot be paused. "
            "Run the command again when GET /_cluster/health shows that they have recovered.",
        )
    return Pause(
        index=index, usual={key: found.get(key) for key in (BLOCK if blocking else (*HOLD, REPLICAS))}
    )


def begin_pause(client: Client, pause: Pause) -> None:
    if WAIT in pause.usual:
        replicas = int(pause.usual[REPLICAS] or 0)
        tries: list[dict[str, Any]] = [HOLD | {REPLICAS: replicas + more + 1} for more in range(MOST_ZONES)]
    else:
        tries = [BLOCK]
    for settings in tries:
        try:
            return apply_everywhere(client, settings_request(pause.index, settings))
        except ClusterError as error:
            if error.status not in (400, 401, 403):
                raise
            refusal = error
    raise PauseRefused(str(refusal)) from refusal


def lift(client: Client, pause: Pause) -> None:
    """Put the settings back, if they are changed. The writes that waited then go through."""
    found = get_if_allowed(client, f"/{escaped(pause.index)}/_settings?flat_settings=true")
    if not found:
        return
    now = found[pause.index]["settings"]
    if now.get(RETRYABLE_BLOCK) == "true" and WAIT in pause.usual:  # Left by `turn_away`.
        apply_everywhere(client, settings_request(pause.index, {RETRYABLE_BLOCK: None}))
    if all(now.get(key) == value for key, value in pause.usual.items()):
        return
    if WAIT in pause.usual:
        # A waiting write goes on wanting every copy, which an index that is always yellow does not have.
        replicas = min(_active_copies(client, pause.index), default=1) - 1
        if 0 <= replicas < int(pause.usual[REPLICAS] or 0):
            with suppress(SearchfitError):
                apply_everywhere(
                    client, settings_request(pause.index, {WAIT: pause.usual[WAIT], REPLICAS: replicas})
                )
                drain_writes(client, [pause.index])
    apply_everywhere(client, settings_request(pause.index, pause.usual))


def turn_away(client: Client, pause: Pause) -> None:
    """Answer the writes that wait with 429, which clients retry. `lift` must follow."""
    tasks = _tasks(client, WRITES)
    if WAIT in pause.usual and (tasks is None or any(_names(task, [pause.index]) for task in tasks)):
        apply_everywhere(client, settings_request(pause.index, {RETRYABLE_BLOCK: "true"}))
        drain_writes(client, [pause.index])


@contextmanager
def held(client: Client, index: str, owner: str, state: IndexState) -> Iterator[None]:
    """Hold the index's writes. The pause is saved in the state of the index `owner`, in case of a kill."""
    state.pause = pause = planned_pause(client, index)
    try:
        save_state(client, owner, state)
        begin_pause(client, pause)
        yield
    finally:
        insist(lambda: end_pause(client, owner, state))


def insist(lifting: Callable[[], None]) -> None:
    """Lift a pause, although an error or Ctrl-C comes in the middle of that."""
    try:
        lifting()
    except (SearchfitError, KeyboardInterrupt):
        try:
            lifting()
        except SearchfitError:
            logger.error("Writes may still be paused. Run the same command again to lift the pause.")
        raise


def end_pause(client: Client, owner: str, state: IndexState) -> None:
    """Lift the pause that is saved for the index `owner`, if any."""
    if state.pause:
        lift(client, state.pause)
        state.pause = None
        save_state(client, owner, state)


def apply_everywhere(client: Client, request: Request) -> None:
    """Send a change of the cluster's state until every node has it."""

    def attempt() -> None:
        if not send(client, request).get("acknowledged"):
            raise ClusterError(f"Not every node took up {request.method} {request.path}.", transient=True)

    retried(attempt)


def drain_writes(client: Client, names: Collection[str], held_on: str | None = None) -> None:
    """Wait for the writes to these indexes or aliases that are under way, less those that a hold keeps."""

    def under_way(tasks: list[Task]) -> list[Task]:
        parents = {_task_id(task): task.get("parent_task_id") for task in tasks}
        waiting = {
            _task_id(task) for task in tasks if held_on and _names(task, [held_on]) and _is_waiting(task)
        }
        # A request waits with its parts, which are two steps down where a shard is on another node.
        while more := {parent for key in waiting if (parent := parents.get(key))} - waiting:
            waiting |= more
        return [task for task in tasks if _names(task, names) and _task_id(task) not in waiting]

    _drain(client, WRITES, under_way)


def drain_updates(client: Client) -> None:
    """Give an `_update` that has read its document time to answer. Its task looks like one that is held."""
    if _tasks(client, "indices:data/write/update") != []:
        time.sleep(UPDATE_SECONDS)


def drain_searches(client: Client) -> None:
    with suppress(SearchfitError):  # They may be another index's.
        _drain(client, SEARCHES, list)


def _drain(client: Client, actions: str, chosen: Callable[[list[Task]], list[Task]]) -> None:
    if (tasks := _tasks(client, actions)) is None:
        time.sleep(BLIND_DRAIN_SECONDS)
    elif earlier := set(map(_task_id, chosen(tasks))):
        wait_for(
            lambda: earlier.isdisjoint(map(_task_id, chosen(_tasks(client, actions) or []))),
            LONGEST_DRAIN_SECONDS,
            f"Some writes have been under way for over {LONGEST_DRAIN_SECONDS} s. See GET /_tasks?detailed, "
            "and run the command again.",
        )


def _tasks(client: Client, actions: str) -> list[Task] | None:
    listing = get_if_allowed(client, f"/_tasks?group_by=none&detailed=true&actions={escaped(actions)}")
    return listing and listing["tasks"]


def _task_id(task: Task) -> str:
    return f"{task['node']}:{task['id']}"


def _is_waiting(task: Task) -> bool:
    return task.get("status", {}).get("phase") == "waiting_for_retry"


def _names(task: Task, names: Collection[str]) -> bool:
    """Whether a task's description, such as `requests[2], indices[a, b]`, has one of these names."""
    return not set(names).isdisjoint(re.split(r"[\[\], ]", task.get("description", "")))


def _has_recovered(client: Client, index: str) -> bool:
    """Whether every shard has the same number of copies, so that lifting a hold removes none that is good."""
    health = call(client, "GET", f"/_cluster/health/{escaped(index)}")
    return not health["initializing_shards"] and len(set(_active_copies(client, index))) == 1


def _active_copies(client: Client, index: str) -> list[int]:
    return [
        sum(copy["routing"]["state"] in ("STARTED", "RELOCATING") for copy in copies)
        for copies in shard_copies(client, index).values()
    ]
