"""Finding documents whose vectors are missing or out of date, and embedding them again.

A partial update inside `_bulk` skips the pipeline, and with `doc_as_upsert` it embeds the part alone.
"""

from collections.abc import Iterator
from typing import Literal

from deploy.cluster.connection import Client
from deploy.index.catalog import Checkpoint, Note, checkpoint, count, save_note, writes_between
from deploy.index.copying import Embed, copy_action, on_the_cluster, same_version
from deploy.index.ingest_pipeline import DIGEST
from deploy.index.paging import written
from deploy.index.plan import VECTORS
from deploy.index.text import document_text, text_digest
from deploy.index.writing import Hit, write
from searchfit_core.corpus.words import has_words
from searchfit_core.progress import progress

State = Literal["fresh", "missing", "stale"]


def vector_state(hit: Hit, note: Note) -> State:
    """Vectors from before digests were stored count as fresh."""
    text, vectors = document_text(hit["_source"], note.plan), hit["_source"].get(VECTORS)
    if not vectors:
        return "missing" if has_words(text) else "fresh"
    return "fresh" if vectors[0].get(DIGEST) in (None, text_digest(note.model_id, text)) else "stale"


def scan(client: Client, index: str, after: Checkpoint | None = None) -> Iterator[list[Hit]]:
    """Pages of the documents written since a checkpoint, or of all."""
    now = checkpoint(client, index)
    total = writes_between(after, now) if after else count(client, index)
    with progress("Checking the vectors", total) as advance:
        for hits in written(client, index, after, now, whole=True):
            yield hits
            advance(len(hits))


def embed_again(
    client: Client, index: str, note: Note, after: Checkpoint | None = None, embed: Embed = on_the_cluster
) -> int:
    """Rewrite such documents at their own version, so that a newer write wins, and return how many."""
    total = 0
    for hits in scan(client, index, after):
        worn = embed([hit for hit in hits if vector_state(hit, note) != "fresh"])
        due = [copy_action(hit, same_version(hit)) for hit in worn]
        total += len(due) - len(write(client, index, due))
    if total and note.own and writes_between(note.own, now := checkpoint(client, index)) == total:
        note.own = now
        save_note(client, index, note)
    return total
