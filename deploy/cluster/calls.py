"""Sending one request, retrying only what can succeed, and turning failures into messages.

Requests go to the client's connection and not through its transport, whose own retries would register
a model twice or skip a page of a scroll, whatever client the user passed in.
"""

import json
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Event
from typing import Any, TypeVar
from urllib.parse import quote

import opensearchpy
from tenacity import RetryCallState, Retrying, retry_if_exception

from deploy.cluster.connection import PASSWORD_VARIABLE, Client
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

T = TypeVar("T")

ML = "/_plugins/_ml"
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
BUSY_ATTEMPTS = 25
BREAKER_OPEN = "Memory Circuit Breaker is open"
HEAP_FULL = "[parent] Data too large"
BREAKER_ATTEMPTS = 120
BREAKER_PAUSE_SECONDS = 1
BREAKER_NUDGES = 4
ALL_SETTINGS = "/_cluster/settings?include_defaults=true&flat_settings=true"
SLOW_REQUEST_SECONDS = 600
TOO_MANY_REQUESTS = 429
TRANSIENT_STATUSES = {TOO_MANY_REQUESTS, 502, 503, 504}
BUSY_TYPES = ("rejected_execution_exception", "circuit_breaking_exception")
REMEDIES = {
    401: f" Check --user and {PASSWORD_VARIABLE}, or --sigv4-region.",
    403: " The user lacks a permission; docs/deployment.md lists those needed.",
}


@dataclass(frozen=True)
class Request:
    """A request that changes the cluster, kept as a value so that a dry run can show it."""

    method: str
    path: str
    body: Any = None

    def __str__(self) -> str:
        return f"{self.method} {self.path}" + ("" if self.body is None else f" {json.dumps(self.body)}")


class ClusterError(SearchfitError):
    """The cluster refused a request, or gave no answer (then `status` is None)."""

    def __init__(self, message: str, status: int | None = None, *, transient: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.transient = transient or status in TRANSIENT_STATUSES or BREAKER_OPEN in message


def busy_status(fault: Any) -> int | None:
    """A shard that is too busy to answer is reported inside a 200, by the type of its fault alone."""
    return TOO_MANY_REQUESTS if any(kind in json.dumps(fault) for kind in BUSY_TYPES) else None


def escaped(name: str) -> str:
    """A name as one segment of a path."""
    return quote(name, safe=",*")


before_change: ContextVar[Callable[[], None] | None] = ContextVar("before_change", default=None)
"""Called before each request but a GET. A command that has lost its lease raises here."""


def call_once(
    client: Client,
    method: str,
    path: str,
    body: Any = None,
    *,
    timeout: float | None = None,
    parse_float: Callable[[str], Any] | None = None,
) -> Any:
    """Send a request exactly once. Bytes go as they are, labelled as JSON, which ml-commons insists on."""
    if method != "GET" and (check := before_change.get()):
        check()
    connection = client.transport.get_connection()
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        status, _, text = connection.perform_request(
            method, path, body=data, timeout=timeout, ignore=range(300, 600)
        )
    except opensearchpy.SSLError as error:
        raise ClusterError(
            f"TLS failed with {connection.host}: {error.error}. Give the cluster's authority with "
            "--ca-file, and --client-cert if it wants one. If it has no TLS, start --url with http://."
        ) from error
    except opensearchpy.ConnectionError as error:
        raise ClusterError(
            f"No answer from {connection.host}: {error.error}. Check that the cluster is running, "
            "the scheme and port in --url, and --request-timeout.",
            transient=True,
        ) from error
    try:
        answer = json.loads(text, parse_float=parse_float)
    except ValueError:
        if status < 300:
            raise ClusterError(f"{connection.host} does not answer like OpenSearch. Check --url.") from None
        answer = text[:200]
    if status >= 300:
        route = path.partition("?")[0]
        remedy = REMEDIES.get(status, "") + nudge_breaker(client, reason(answer))
        raise ClusterError(f"{method} {route} failed with {status}: {reason(answer)}.{remedy}", status)
    return answer


def nudge_breaker(client: Client, error: str) -> str:
    """If ml-commons' memory breaker caused `error`, help it close, and return the remedy for if it does not.

    It counts garbage, which a quiet node may not collect for many minutes. Each of these reads leaves some
    megabytes more, and so brings the next collection nearer.
    """
    if BREAKER_OPEN not in error:
        return ""
    with suppress(opensearchpy.TransportError):
        for _ in range(BREAKER_NUDGES):
            client.transport.get_connection().perform_request("GET", ALL_SETTINGS, ignore=range(300, 600))
    return " Give the nodes more heap, or raise plugins.ml_commons.jvm_heap_memory_threshold."


def reason(answer: Any) -> str:
    """The server's own words for an error, with their causes."""
    if not isinstance(answer, dict):
        return str(answer)
    if "error" in answer:
        return reason(answer["error"])
    if "reason" not in answer:
        return json.dumps(answer)[:300]
    cause = answer.get("caused_by") or next(iter(answer.get("failed_shards", [])), None)
    return reason(answer["reason"]) + (f": {reason(cause)}" if cause else "")


class _Pace:
    """Shared by the threads of a job, so that all of them pause when the cluster turns one away."""

    def __init__(self) -> None:
        self.ended = Event()
        self._resume_at = 0.0

    def pause(self, seconds: float = 0) -> None:
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)
        if self.ended.wait(max(0, self._resume_at - time.monotonic())):
            raise CancelledError


_pace: ContextVar[_Pace | None] = ContextVar("pace", default=None)


@contextmanager
def long_job() -> Iterator[None]:
    """Within this, a cluster that answers 429 is waited for, for minutes. Its end cuts every pause short."""
    token = _pace.set(pace := _Pace())
    try:
        yield
    finally:
        pace.ended.set()
        _pace.reset(token)


def retried(action: Callable[[], T]) -> T:
    """Run an action that is safe to repeat, a bounded number of times while the fault may pass."""
    if pace := _pace.get():
        pace.pause()
    return Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, ClusterError) and error.transient),
        stop=lambda state: state.attempt_number >= _patience(state)[0],
        wait=lambda state: _patience(state)[1],
        sleep=pace.pause if pace else time.sleep,
        before_sleep=_log_retry,
        reraise=True,
    )(action)


def _patience(state: RetryCallState) -> tuple[int, float]:
    """The tries in all, and the next pause. The memory breakers count garbage, so may be open for long."""
    error = state.outcome.exception() if state.outcome else None
    if BREAKER_OPEN in str(error) or HEAP_FULL in str(error):
        return BREAKER_ATTEMPTS, BREAKER_PAUSE_SECONDS
    patient = _pace.get() and isinstance(error, ClusterError) and error.status == TOO_MANY_REQUESTS
    pause = min(FIRST_PAUSE_SECONDS * 2 ** (state.attempt_number - 1), LONGEST_PAUSE_SECONDS)
    return BUSY_ATTEMPTS if patient else ATTEMPTS, pause


def _log_retry(state: RetryCallState) -> None:
    tries, _ = _patience(state)
    logger.info("The cluster is busy or out of reach; try %d of %d", state.attempt_number + 1, tries)


def call(client: Client, method: str, path: str, body: Any = None, *, timeout: float | None = None) -> Any:
    """Send a request that is safe to repeat."""
    return retried(lambda: call_once(client, method, path, body, timeout=timeout))


def send(client: Client, request: Request) -> Any:
    return call(client, request.method, request.path, request.body)


@contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    """Like `suppress`, for a request that the cluster answers with one of these statuses."""
    try:
        yield
    except ClusterError as error:
        if error.status not in statuses:
            raise


def get_if_there(client: Client, path: str) -> Any:
    """GET, with None for what does not exist."""
    with suppress_status(404):
        return call(client, "GET", path)
    return None


def delete_if_there(client: Client, path: str) -> None:
    with suppress_status(404):
        call(client, "DELETE", path)


def get_if_allowed(client: Client, path: str) -> Any:
    """GET what we can do without, with None if the cluster lacks it or keeps it from this user."""
    with suppress_status(400, 401, 403, 404, 405):
        return call(client, "GET", path)
    return None


def search_error(client: Client, index: str, body: Any, route: str = "_search") -> ClusterError | None:
    """Try a search, and return the cluster's error if it fails. A fault that may pass is raised."""
    try:
        call(client, "POST", f"/{escaped(index)}/{route}", body)
    except ClusterError as error:
        if error.transient:
            raise
        return error
    return None


def cluster_settings(client: Client) -> dict[str, Any]:
    """Every setting in force, by its dotted name. Amazon's service shows few of them."""
    layers = get_if_allowed(client, ALL_SETTINGS) or {}
    return layers.get("defaults", {}) | layers.get("persistent", {}) | layers.get("transient", {})


def cluster_version(client: Client) -> tuple[int, int]:
    return version_of(call(client, "GET", "/"))


def version_of(about: dict[str, Any]) -> tuple[int, int]:
    """The major and minor version in the answer to GET /."""
    major, minor = about["version"]["number"].split(".")[:2]
    return int(major), int(minor)


def wait_for(look: Callable[[], T | None], seconds: float, too_late: str) -> T:
    """Poll until `look` finds something."""
    deadline = time.monotonic() + seconds
    pause = 0.05
    while not (found := look()):
        if time.monotonic() > deadline:
            raise SearchfitError(too_late)
        time.sleep(pause)
        pause = min(2 * pause, 2)
    return found
