"""Reading an index or a corpus in pages of bounded size.

Each shard is read in order of sequence number. That makes a page safe to ask for twice, needs no search
context to outlive slow embedding, and makes "what changed since" a range query. `_reindex` offers none
of these, and goes on running after its caller is killed.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from deploy.cluster.calls import call, call_once, escaped, retried
from deploy.cluster.connection import Client
from deploy.index.bulk import BATCH, Hit, batches
from deploy.index.numbers import UNREAD, read_numbers
from deploy.index.scanning import RAW_SEARCH, whole_hits
from deploy.index.state import Checkpoint

Documents = Callable[[], Iterable[dict[str, Any]]]
Pages = Iterator[list[Hit]]
Whole = bool | dict[str, list[str]]
"""Whether hits have their `_source`, or a filter for it."""

PAGE = 1024
PAGE_BYTES = 2_000_000
LEAST_SPAN = 16_384
RESULT_WINDOW = "index.max_result_window"


def written(
    client: Client, index: str, after: Checkpoint | None, until: Checkpoint, *, whole: Whole
) -> Pages:
    """Pages of the documents whose last write lies between two checkpoints."""
    return chain.from_iterable(shard_pages(client, index, after, until, whole=whole))


def shard_pages(
    client: Client, index: str, after: Checkpoint | None, until: Checkpoint, *, whole: Whole
) -> list[Pages]:
    """`written`, for each shard by itself. Each hit names its `_shard`.

    The server's filtering of `_source` rebuilds it, so vectors come along and `contents` drops them.
    """
    found = call(client, "GET", f"/{escaped(index)}/_settings/{RESULT_WINDOW}?flat_settings=true")
    most = min(PAGE, int(found.get(index, {}).get("settings", {}).get(RESULT_WINDOW, PAGE)))
    shape = {"sort": ["_seq_no"], "_source": whole, "version": True, "seq_no_primary_term": True}

    def pages(shard: int, position: int, last: int) -> Pages:
        size, span = min(BATCH, most), LEAST_SPAN
        while position < last:
            # A range query costs as much as it matches, so it spans only a few pages.
            end = min(last, position + span)
            body = shape | {"size": size, "query": {"range": {"_seq_no": {"gt": position, "lte": end}}}}
            hits = [
                hit | {"_shard": shard} for hit in search_shard(client, index, shard, body)["hits"]["hits"]
            ]
            reached = hits[-1]["_seq_no"] if len(hits) == size else end
            position, span = reached, max(LEAST_SPAN, 4 * (reached - position))
            if hits:
                size = max(1, min(most, 4 * size, PAGE_BYTES * len(hits) // _weight(hits)))
                yield hits

    return [pages(shard, after[shard] if after else -1, last) for shard, last in enumerate(until)]


def search_shard(client: Client, index: str, shard: int, body: dict[str, Any]) -> dict[str, Any]:
    """The answer of one primary shard, with each decimal of the user's as a `Number`."""
    path = f"/{escaped(index)}/{RAW_SEARCH}&preference=_shards:{shard}%7C_primary&request_cache=false"

    def attempt() -> dict[str, Any]:
        answer = call_once(client, "POST", path, body | {"track_total_hits": False}, parse_float=UNREAD)
        read_numbers(whole_hits(answer))
        return answer

    return retried(attempt)


def corpus_pages(documents: Documents, after: Checkpoint | None = None) -> Pages:
    """A corpus as an index of one shard, in which a document's place is its sequence number."""
    hits = (
        {"_id": it["_id"], "_shard": 0, "_seq_no": n, "_source": {k: v for k, v in it.items() if k != "_id"}}
        for n, it in islice(enumerate(documents()), after[0] + 1 if after else 0, None)
    )
    return batches(hits, PAGE, _weight, PAGE_BYTES)


def _weight(value: Any) -> int:
    """About its size in bytes, found many times faster than by writing JSON."""
    return len(pickle.dumps(value))
