"""Letting one command at a time work on an alias, from any machine.

A command writes a record of its own and then reads all the others, so of two that start together at least
one sees the other. The holder counts up in its record, and one whose count stands still is taken for dead.
No two clocks are compared.
"""

import logging
import random
import socket
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from filelock import FileLock, Timeout

from deploy.cluster.calls import before_change, send
from deploy.cluster.connection import Client
from deploy.cluster.records import delete_record, read_records, record_request
from searchfit_core.errors import SearchfitError
from searchfit_core.scratch import scratch_folder

logger = logging.getLogger(__name__)

PREFIX = "searchfit-lease-"
RENEW_SECONDS = 2
DEAD_AFTER_SECONDS = 10
LOOK_SECONDS = 0.25

Leases = dict[str, dict[str, Any]]


@contextmanager
def lease(client: Client, names: Collection[str], command: str) -> Iterator[None]:
    """Hold these aliases and indexes, or raise if another command does."""
    own = _Lease(client, sorted(names), command)
    ended = Event()
    renewing = Thread(target=own.renew_until, args=(ended,), daemon=True)
    with FileLock(lock_path(own.name)):
        own.acquire()
        renewing.start()
        token = before_change.set(own.check)
        try:
            yield
        finally:
            before_change.reset(token)
            ended.set()
            renewing.join()
            with suppress(SearchfitError):  # The next command removes it.
                delete_record(client, own.name)
    lock_path(own.name).unlink(missing_ok=True)


def holder(client: Client, names: Collection[str]) -> str | None:
    """Which command is at work on one of these names, if any. This takes a while after a kill."""
    return _running(client, names, _leases(client, names))


def lock_path(name: str) -> Path:
    """A file that a process keeps locked, so that this machine knows at once when it has died."""
    return Path(scratch_folder(), "locks", name)


def is_locked(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


class _Lease:
    def __init__(self, client: Client, names: list[str], command: str) -> None:
        self.client, self.names, self.name = client, names, PREFIX + uuid.uuid4().hex
        self._record = {"names": names, "command": command, "host": socket.gethostname()}
        self._count, self._renewed, self._lost, self._turn = 0, 0.0, False, Lock()

    def acquire(self) -> None:
        while True:
            others = self._others()
            if running := _running(self.client, self.names, others):
                raise SearchfitError(f"{running}, so nothing was changed. Wait for it to end.")
            for name in others:
                delete_record(self.client, name)
                lock_path(name).unlink(missing_ok=True)
            self._write()
            if not self._others():
                break
            delete_record(self.client, self.name)
            time.sleep(random.uniform(0, 2 * LOOK_SECONDS))
        self._count = 1
        self._write()

    def renew_until(self, ended: Event) -> None:
        while not ended.wait(RENEW_SECONDS):
            with suppress(SearchfitError):  # `check` tries again before the next change.
                self._renew()

    def check(self) -> None:
        """Raise if another command has taken over, as it may while this machine sleeps or is cut off."""
        if self._overdue():
            Context().run(self._renew)
        if self._lost:
            raise SearchfitError(
                "This command was out of touch with the cluster for so long that another took over "
                f"{self.names[0]}. See `searchfit status` before you run it again."
            )

    def _overdue(self) -> bool:
        return time.time() - self._renewed > DEAD_AFTER_SECONDS / 2

    def _renew(self) -> None:
        with self._turn:
            self._lost = self._lost or not read_records(self.client, self.name)
            if not self._lost:
                renewed, self._count = self._renewed, self._count + 1
                self._write()
                # After so long, the record may have been deleted between that read and that write.
                self._lost = time.time() - renewed > DEAD_AFTER_SECONDS and bool(self._others())

    def _write(self) -> None:
        now = time.time()
        send(self.client, record_request(self.name, self._record | {"count": self._count}))
        self._renewed = now

    def _others(self) -> Leases:
        return {name: it for name, it in _leases(self.client, self.names).items() if name != self.name}


def _leases(client: Client, names: Collection[str]) -> Leases:
    found = read_records(client, f"{PREFIX}*")
    return {name: it for name, it in found.items() if not set(names).isdisjoint(it["names"])}


def _running(client: Client, names: Collection[str], leases: Leases) -> str | None:
    """A sentence on the first of these leases to show that its command lives, or None if none does."""
    watched = {
        name: it for name, it in leases.items() if not lock_path(name).exists() or is_locked(lock_path(name))
    }
    deadline = time.monotonic() + DEAD_AFTER_SECONDS
    if watched:
        logger.info("Looking whether another command is still at work on this alias")
    while watched and time.monotonic() < deadline:
        time.sleep(LOOK_SECONDS)
        now = _leases(client, names)
        for name, earlier in list(watched.items()):
            if name not in now and not earlier["count"]:  # It gave way to another.
                del watched[name]
            elif now.get(name) != earlier:
                return f"`searchfit {earlier['command']}` on {earlier['host']} is at work on this alias"
    return None
