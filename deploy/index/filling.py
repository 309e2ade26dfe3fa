"""Filling a new index. One page is read, another embedded and a third written, all at the same time."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.cluster.crew import crew
from deploy.index.catalog import Note, checkpoint, count, save_note
from deploy.index.copying import Embed, copy_action, copy_mapping, same_version
from deploy.index.numbers import rounded_fields
from deploy.index.paging import Documents, Pages, corpus_pages, shard_pages
from deploy.index.writing import Conflicts, Hit, absent, conflicts_of, start_writing
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

# Each save changes the cluster's state. What was copied since the last is read again, and no more.
SAVE_SECONDS = 30


class _Page(NamedTuple):
    last: Hit
    missing: list[Hit]


def fill(
    client: Client, index: str, note: Note, documents: Documents | None, corpus_size: int, embed: Embed
) -> None:
    """Copy the corpus, or what the source held at the note's checkpoint, less what an earlier try copied."""
    streams: list[Pages] = []
    if note.source:
        copy_mapping(client, note.source, index)
        streams = shard_pages(client, note.source, note.reached, note.copied, whole=True)
    elif documents:
        streams = [corpus_pages(documents, note.reached)]
    total = count(client, note.source) if note.source else corpus_size
    mappings = call(client, "GET", f"/{escaped(index)}/_mapping")[index]["mappings"]
    checkpoint(client, index)
    if held := count(client, index):
        logger.info("Going on from the %s documents that %s has already.", f"{held:,}", index)
    reached, saved = note.reached or [-1] * len(streams), time.monotonic()

    def due(pages: Pages) -> Iterator[_Page]:
        return (_Page(hits[-1], absent(client, index, hits) if held else hits) for hits in pages)

    def finish(pages: list[_Page], writes: list[Future[Conflicts]]) -> None:
        nonlocal saved
        conflicts_of(writes)
        for last, missing in pages:
            reached[last["_shard"]] = last["_seq_no"]
            advance(len(missing))
        if pages and time.monotonic() - saved >= SAVE_SECONDS:
            note.reached, saved = reached, time.monotonic()
            save_note(client, index, note)

    label = f"Embedding {note.source or 'the corpus'}"
    with progress(label, max(total - held, 0)) as advance, crew() as threads:
        earlier: list[_Page] = []
        writes: list[Future[Conflicts]] = []
        for pages in threads.in_rounds(map(due, streams)):
            hits = embed([hit for page in pages for hit in page.missing])
            if note.source:
                note.rounded_fields = sorted({*note.rounded_fields, *rounded_fields(hits, mappings)})
            finish(earlier, writes)
            actions = [copy_action(hit, same_version(hit) if note.source else {}) for hit in hits]
            earlier, writes = pages, start_writing(threads, client, index, actions)
        finish(earlier, writes)
    note.filled, note.reached = True, None
    save_note(client, index, note)
