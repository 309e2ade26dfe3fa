"""What the new search costs on the user's own index, measured before its alias moves."""

import logging
import time
from dataclasses import dataclass
from statistics import median, quantiles
from typing import Any

from deploy.cluster.calls import ClusterError, call, escaped
from deploy.cluster.connection import Client
from deploy.index.fields import document_text
from deploy.index.plan import VECTORS
from deploy.index.scanning import RAW_SEARCH, search_hits
from deploy.index.state import IndexState, count
from deploy.query.body import recommended_search
from deploy.query.dsl import filled
from deploy.query.mapping import SHUFFLED
from deploy.query.template import self_contained
from searchfit_core.corpus.words import words

logger = logging.getLogger(__name__)

FEWEST_SEARCHES, MOST_SEARCHES, DOCUMENTS_A_SEARCH = 2, 100, 20
SEARCH_WORDS = 3
GRAPH_BYTES, OVERHEAD = 8 * 16, 1.1
"""k-NN's estimate of the memory for each vector beside its numbers, in a graph of the default 16 links."""


@dataclass(frozen=True)
class Latency:
    """Milliseconds from request to answer, with one client."""

    median: float
    p95: float

    @classmethod
    def of(cls, seconds: list[float]) -> "Latency":
        return cls(
            *(
                round(1000 * one, 1)
                for one in (median(seconds), quantiles(seconds, n=20, method="inclusive")[-1])
            )
        )


@dataclass(frozen=True)
class Cost:
    searches: int
    """How many texts were timed. Each is the first words of a document."""
    old: Latency
    """Of the application's query on the index that it has now, or else of keyword search."""
    new: Latency
    vectors: int
    memory_bytes: int
    """What one copy of the vectors and their graph needs in the system's file cache."""
    disk_bytes: int
    """Of the new index's primary shards."""
    old_disk_bytes: int | None

    def __str__(self) -> str:
        old, new = self.old, self.new
        before = "" if self.old_disk_bytes is None else f", against {_megabytes(self.old_disk_bytes)} before"
        return (
            f"Over {self.searches} searches, the new query took a median of {new.median:.0f} ms and a 95th "
            f"percentile of {new.p95:.0f} ms, against {old.median:.0f} and {old.p95:.0f} ms with no model. "
            f"Each copy of the index needs about {_megabytes(self.memory_bytes)} of memory outside the heap "
            f"for its {self.vectors:,} vectors, and takes {_megabytes(self.disk_bytes)} of disk{before}."
        )


def measure_cost(
    client: Client, name: str, state: IndexState, old: str | None, dimension: int
) -> Cost | None:
    """`name` is the new index, and `old` the one that it replaces. Failing to measure stops nothing."""
    try:
        cost = _measured(client, name, state, old, dimension)
    except ClusterError as error:
        logger.warning("The new search was not timed. %s", error)
        return None
    if cost:
        logger.info("%s", cost)
    return cost


def _measured(client: Client, name: str, state: IndexState, old: str | None, dimension: int) -> Cost | None:
    plan, filters = state.plan, state.plan.query.alias_filters
    if not (texts := _search_texts(client, name, state)):
        return None
    searches = [
        (index, self_contained(recommended_search(one, filters).body, state))
        for index, one in ((old if old and plan.query.current else name, plan.without_model()), (name, plan))
    ]
    # Each text is sent twice, and the first answer only warms the caches. The two searches take turns.
    for _ in range(2):
        seconds = [
            [_seconds(client, index, filled(body, text)) for index, body in searches] for text in texts
        ]
    passages = {"size": 0, "aggs": {"all": {"nested": {"path": VECTORS}}}}
    vectors = call(client, "POST", f"/{escaped(name)}/{RAW_SEARCH}", passages)["aggregations"]["all"][
        "doc_count"
    ]
    return Cost(
        searches=len(texts),
        old=Latency.of([one for one, _ in seconds]),
        new=Latency.of([one for _, one in seconds]),
        vectors=vectors,
        memory_bytes=vector_bytes(vectors, dimension, quantised=state.quantised),
        disk_bytes=_disk_bytes(client, name),
        old_disk_bytes=_disk_bytes(client, old) if old else None,
    )


def _search_texts(client: Client, name: str, state: IndexState) -> list[str]:
    size = min(max(count(client, name) // DOCUMENTS_A_SEARCH, FEWEST_SEARCHES), MOST_SEARCHES)
    hits = search_hits(client, name, {"size": size, "query": SHUFFLED, "_source": {"excludes": [VECTORS]}})
    texts = [" ".join(words(document_text(hit["_source"], state.plan))[:SEARCH_WORDS]) for hit in hits]
    texts = list(filter(None, texts))
    return texts * FEWEST_SEARCHES if len(texts) < FEWEST_SEARCHES else texts


def _seconds(client: Client, index: str, body: dict[str, Any]) -> float:
    started = time.perf_counter()
    call(client, "POST", f"/{escaped(index)}/_search?request_cache=false", body | {"from": 0})
    return time.perf_counter() - started


def _disk_bytes(client: Client, index: str) -> int:
    return call(client, "GET", f"/{escaped(index)}/_stats/store")["_all"]["primaries"]["store"][
        "size_in_bytes"
    ]


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def vector_bytes(vectors: int, dimension: int, *, quantised: bool = False) -> int:
    """The memory that k-NN needs for so many vectors and their graph."""
    return round(OVERHEAD * vectors * (dimension * (1 if quantised else 4) + GRAPH_BYTES))
