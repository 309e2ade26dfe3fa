"""A few threads that make the requests of a long job side by side."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import islice
from typing import Any, TypeVar

from deploy.cluster.calls import long_job

T = TypeVar("T")

THREADS = 4


class Crew:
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
def crew() -> Iterator[Crew]:
    """No request is under way once this ends, however it ends."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        with long_job():
            yield Crew(pool)
    finally:
        pool.shutdown(cancel_futures=True)
