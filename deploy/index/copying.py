"""Filling a new index while its source takes writes.

Each shard is read in order of sequence number. That makes a page safe to ask for twice, needs no search
context to outlive slow embedding, and makes "what changed since" a range query. `_reindex` offers none
of these, and goes on running after its caller is killed.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from deploy.cluster.calls import call_once, escaped, retried
from deploy.cluster.connection import Client
from deploy.index.catalog import Checkpoint, Note, checkpoint, count, save_note, writes_between
from deploy.index.pipelines import COPIED
from deploy.index.plan import VECTORS
from deploy.index.scanning import RAW_SEARCH, whole_hits
from deploy.index.writing import BATCH, absent, address, batches, write
from searchfit_core.progress import progress

Hit = dict[str, Any]
Documents = Callable[[], Iterable[dict[str, Any]]]

ID_PAGE = 2000


def _written(
    client: Client, index: str, after: Checkpoint | None, until: Checkpoint, *, whole: bool
) -> Iterator[list[Hit]]:
    """Pages of the documents whose last write lies between two checkpoints."""
    for shard, last in enumerate(until):
        position = after[shard] if after else -1
        path = f"/{escaped(index)}/{RAW_SEARCH}&preference=_shards:{shard}%7C_primary"
        while position < last:
            body = {
                "query": {"range": {"_seq_no": {"gt": position, "lte": last}}},
                "sort": ["_seq_no"],
                "size": BATCH if whole else ID_PAGE,
                "_source": {"excludes": [VECTORS]} if whole else False,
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


def _copy_action(hit: Hit, version_type: str | None) -> dict[str, Any]:
    """Versions carry over, so that writers who set their own go on working."""
    version = {"version": hit["_version"], "version_type": version_type} if version_type else {}
    return address(hit) | version | {"_source": hit["_source"] | {COPIED: True}}


def fill_from_index(client: Client, source: str, target: str, until: Checkpoint) -> None:
    """Copy what the source held at a checkpoint, skipping what an earlier try copied."""
    with progress(f"Embedding {source}", count(client, source)) as advance:
        for hits in _written(client, source, None, until, whole=True):
            write(client, target, [_copy_action(hit, "external") for hit in absent(client, target, hits)])
            advance(len(hits))


def fill_from_corpus(client: Client, documents: Documents, target: str, total: int) -> None:
    with progress("Embedding the corpus", total) as advance:
        for batch in batches(documents()):
            actions = [
                {"_id": document["_id"], "_source": {k: v for k, v in document.items() if k != "_id"}}
                for document in absent(client, target, batch)
            ]
            write(client, target, actions)
            advance(len(batch))


def catch_up(client: Client, source: str, target: str, note: Note) -> int:
    """Carry over the writes and deletes that the source took since the last call, and return how many.

    Once the target is live, what its users wrote there wins over the source.
    """
    now = checkpoint(client, source)
    behind = writes_between(note.copied, now)
    if not behind:
        return 0
    ours = note.own or checkpoint(client, target)
    theirs = _ids_written(client, target, ours)
    seen = applied = 0
    with progress(f"Catching up with {source}", behind) as advance:
        for hits in _written(client, source, note.copied, now, whole=True):
            seen += len(hits)
            applied += _apply(client, target, [hit for hit in hits if hit["_id"] not in theirs], note.own)
            advance(len(hits))
    if seen < behind:  # Some writes left no document, so there may have been deletes.
        applied += _prune(client, source, target, ours)
    after = checkpoint(client, target)
    if note.own and writes_between(note.own, after) == applied:
        note.own = after
    note.copied = now
    save_note(client, target, note)
    return behind


def _ids_written(client: Client, index: str, after: Checkpoint) -> set[str]:
    pages = _written(client, index, after, checkpoint(client, index), whole=False)
    return {hit["_id"] for page in pages for hit in page}


def _apply(client: Client, target: str, hits: list[Hit], own: Checkpoint | None) -> int:
    """Write newer versions, and return how many writes that took."""
    version_type = "external" if own else "external_gte"
    conflicts = write(client, target, [_copy_action(hit, version_type) for hit in hits])
    # A document that was deleted and made again has started its versions afresh, and must still be copied.
    remade = [hit for hit in hits if hit["_id"] in conflicts]
    if own and remade:
        theirs = _ids_written(client, target, own) | {hit["_id"] for hit in absent(client, target, remade)}
        remade = [hit for hit in remade if hit["_id"] not in theirs]
    write(client, target, [_copy_action(hit, None) for hit in remade])
    return len(hits) - len(conflicts) + len(remade)


def _prune(client: Client, source: str, target: str, ours: Checkpoint) -> int:
    """Delete our copies of documents that the source no longer has."""
    deleted = 0
    for hits in _written(client, target, None, ours, whole=False):
        actions = [
            address(hit)
            | {"_op_type": "delete", "if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}
            for hit in absent(client, source, hits)
        ]
        deleted += len(actions) - len(write(client, target, actions))
    return deleted
