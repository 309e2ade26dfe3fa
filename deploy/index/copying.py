"""Filling a new index while its source takes writes.

Each shard is read in order of sequence number. That makes a page safe to ask for twice, needs no search
context to outlive slow embedding, and makes "what changed since" a range query. `_reindex` offers none
of these, and goes on running after its caller is killed.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from deploy.cluster.calls import call, call_once, escaped, retried
from deploy.cluster.connection import Client
from deploy.index.catalog import Checkpoint, count
from deploy.index.ingest_pipeline import COPIED
from deploy.index.plan import VECTORS
from deploy.index.scanning import RAW_SEARCH, whole_hits
from deploy.index.writing import BATCH, Action, Hit, absent, address, batches, write
from searchfit_core.progress import progress

Documents = Callable[[], Iterable[dict[str, Any]]]

ID_PAGE = 2000


def written(
    client: Client, index: str, after: Checkpoint | None, until: Checkpoint, *, whole: bool
) -> Iterator[list[Hit]]:
    """Pages of the documents whose last write lies between two checkpoints.

    The server's filtering of `_source` rebuilds it, so vectors come along and `contents` drops them.
    """
    for shard, last in enumerate(until):
        position = after[shard] if after else -1
        path = f"/{escaped(index)}/{RAW_SEARCH}&preference=_shards:{shard}%7C_primary"
        while position < last:
            body = {
                "query": {"range": {"_seq_no": {"gt": position, "lte": last}}},
                "sort": ["_seq_no"],
                "size": BATCH if whole else ID_PAGE,
                "_source": whole,
                "version": True,
                "seq_no_primary_term": True,
                "track_total_hits": False,
            }
            hits = retried(partial(_page, client, path, body))
            if not hits:
                break
            yield hits
            position = hits[-1]["_seq_no"]


def _page(client: Client, path: str, body: dict[str, Any]) -> list[Hit]:
    return whole_hits(call_once(client, "POST", path, body))


def contents(hit: Hit) -> dict[str, Any]:
    """A document as its user wrote it."""
    return {key: value for key, value in hit["_source"].items() if key != VECTORS}


def copy_action(hit: Hit, condition: dict[str, Any], *, into_ours: bool = True) -> Action:
    return "index", address(hit) | condition, contents(hit) | ({COPIED: True} if into_ours else {})


def same_version(hit: Hit) -> dict[str, Any]:
    """Versions carry over, so that writers who set their own go on working."""
    return {"version": hit["_version"], "version_type": "external_gte"}


def corpus_hits(documents: Documents) -> Iterator[list[Hit]]:
    for batch in batches(documents()):
        yield [{"_id": it["_id"], "_source": {k: v for k, v in it.items() if k != "_id"}} for it in batch]


def copy_mapping(client: Client, source: str, target: str, *, new_fields_only: bool = False) -> None:
    """Give the target what the source's mapping has gained, before any document that needs it."""
    wanted, present = (
        call(client, "GET", f"/{escaped(name)}/_mapping")[name]["mappings"] for name in (source, target)
    )
    known = present.get("properties", {})
    fields = {
        name: field
        for name, field in wanted.pop("properties", {}).items()
        if name != VECTORS and (name not in known if new_fields_only else field != known.get(name))
    }
    rules = {key: value for key, value in wanted.items() if key != "_meta" and value != present.get(key)}
    if fields or rules:
        call(client, "PUT", f"/{escaped(target)}/_mapping", rules | {"properties": fields})


def fill_from_index(client: Client, source: str, target: str, until: Checkpoint) -> None:
    """Copy what the source held at a checkpoint, skipping what an earlier try copied."""
    copy_mapping(client, source, target)
    with progress(f"Embedding {source}", count(client, source)) as advance:
        for hits in written(client, source, None, until, whole=True):
            write(client, target, [copy_action(it, same_version(it)) for it in absent(client, target, hits)])
            advance(len(hits))


def fill_from_corpus(client: Client, documents: Documents, target: str, total: int) -> None:
    with progress("Embedding the corpus", total) as advance:
        for hits in corpus_hits(documents):
            write(client, target, [copy_action(hit, {}) for hit in absent(client, target, hits)])
            advance(len(hits))
