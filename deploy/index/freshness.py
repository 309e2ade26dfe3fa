"""Finding documents whose vectors are missing or out of date, and embedding them again.

A partial update inside `_bulk` skips the pipeline, and with `doc_as_upsert` it embeds the part alone.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

from deploy.cluster.connection import Client
from deploy.index.bulk import Hit, batches, paired, write
from deploy.index.fields import document_text, text_digest
from deploy.index.ingest_pipeline import DIGEST
from deploy.index.keywords import QUERIES
from deploy.index.paging import written
from deploy.index.pausing import PauseRefused, drain_writes, held
from deploy.index.plan import VECTOR, VECTORS
from deploy.index.reindex import Embed, copy_action, on_the_cluster, same_version
from deploy.index.state import Checkpoint, IndexState, checkpoint, count, save_state, writes_between
from searchfit_core.corpus.words import has_words
from searchfit_core.progress import progress

REWRITTEN_AT_ONCE = 256


def vector_state(hit: Hit, state: IndexState) -> Literal["fresh", "missing", "stale"]:
    """Vectors from before digests were stored count as fresh."""
    text, vectors = document_text(hit["_source"], state.plan), hit["_source"].get(VECTORS)
    if not vectors:
        return "missing" if has_words(text) else "fresh"
    return "fresh" if vectors[0].get(DIGEST) in (None, text_digest(state.model_id, text)) else "stale"


def lacks_queries(hit: Hit) -> bool:
    """Whether a document of an expanded index has vectors, and no generated query."""
    vectors = hit["_source"].get(VECTORS)
    return bool(vectors) and not any(QUERIES in one for one in vectors)


def scan(
    client: Client, index: str, after: Checkpoint | None = None, *, whole: bool = True
) -> Iterator[list[Hit]]:
    """Pages of the documents written since a checkpoint, or of all.

    Unless `whole`, the vectors' numbers are left out. That is quicker, but the server may respell the user's.
    """
    now = checkpoint(client, index)
    total = writes_between(after, now) if after else count(client, index)
    with progress("Checking the vectors", total) as advance:
        for hits in written(client, index, after, now, whole=whole or {"excludes": [VECTOR]}):
            yield hits
            advance(len(hits))


def embed_again(
    client: Client,
    index: str,
    state: IndexState,
    after: Checkpoint | None = None,
    embed: Embed = on_the_cluster,
) -> int:
    """Write such documents again at their own version, and return how many."""
    stale = (
        hit for hits in scan(client, index, after) for hit in hits if vector_state(hit, state) != "fresh"
    )
    return len(rewrite(client, index, state, map(embed, batches(stale, REWRITTEN_AT_ONCE))))


def rewrite(client: Client, index: str, state: IndexState, pages: Iterable[list[Hit]]) -> list[str]:
    """Write documents again with their offers, and return the ids of those that nobody wrote meanwhile."""
    done = [key for hits in pages if hits for key in _rewrite(client, index, state, hits)]
    total = len(done)
    if total and state.own and writes_between(state.own, now := checkpoint(client, index)) == total:
        state.own = now
        save_state(client, index, state)
    return done


def _rewrite(client: Client, index: str, state: IndexState, hits: list[Hit]) -> list[str]:
    """A write can keep its version or depend on a sequence number, but not both. So others wait meanwhile."""

    def unchanged() -> list[str]:
        pairs = paired(client, index, hits, whole=False)
        due = [
            copy_action(hit, same_version(hit))
            for hit, now in pairs
            if now and now["_seq_no"] == hit["_seq_no"]
        ]
        conflicts = write(client, index, due)
        return [where["_id"] for _, where, _ in due if where["_id"] not in conflicts]

    with suppress(PauseRefused), held(client, index, index, state):
        drain_writes(client, [index], held_on=index)
        return unchanged()
    return unchanged()
