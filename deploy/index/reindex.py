"""Copying documents and mappings into another index, and checking that they arrived unchanged.

To fill an index, one page is read, another embedded and a third written, all at the same time.
"""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import chain
from typing import Any, NamedTuple

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.bulk import (
    Action,
    Conflicts,
    Hit,
    absent,
    address,
    conflicts_of,
    paired,
    request_pool,
    start_writing,
)
from deploy.index.ingest_pipeline import COPIED
from deploy.index.keywords import copied_fields, with_copies, without_ours
from deploy.index.numbers import comparable_json, rounded_fields, with_numbers_as_text
from deploy.index.paging import Documents, Pages, corpus_pages, shard_pages, written
from deploy.index.scanning import MADE_BY_THE_PIPELINE
from deploy.index.state import IndexState, checkpoint, count, save_state, writes_between
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

Embed = Callable[[list[Hit]], list[Hit]]
"""Gives the hits back, with vectors under `OFFER` where it can make them."""
OFFER = "_offer"

# Each save changes the cluster's state. What was copied since the last is read again, and no more.
SAVE_SECONDS = 30
# The server computes this companion of a `semantic` field anew on every write.
SEMANTIC_INFO = "_semantic_info"


def on_the_cluster(hits: list[Hit]) -> list[Hit]:
    """The `Embed` that leaves every document to the ingest pipeline."""
    return hits


def contents(hit: Hit) -> dict[str, Any]:
    """A document as its user wrote it."""
    return {key: value for key, value in hit["_source"].items() if key not in MADE_BY_THE_PIPELINE}


def copy_action(hit: Hit, condition: dict[str, Any], *, into_ours: bool = True) -> Action:
    document = contents(hit)
    if into_ours:
        document, numbers = with_numbers_as_text(document)
        document[COPIED] = hit.get(OFFER, {}) | {"numbers": numbers}
    return "index", address(hit) | condition, document


def same_version(hit: Hit) -> dict[str, Any]:
    """Versions carry over, so that writers who set their own go on working."""
    return {"version": hit["_version"], "version_type": "external_gte"}


def copy_mapping(client: Client, source: str, target: str, *, new_fields_only: bool = False) -> None:
    """Give the target what the source's mapping has gained, before any document that needs it."""
    wanted, present = (
        call(client, "GET", f"/{escaped(name)}/_mapping")[name]["mappings"] for name in (source, target)
    )
    copied, wanted, present = copied_fields(present), without_ours(wanted), without_ours(present)
    known = present.get("properties", {})
    fields = {
        name: field
        for name, field in wanted.pop("properties", {}).items()
        if (name not in known if new_fields_only else field != known.get(name))
    }
    rules = {key: value for key, value in wanted.items() if key != "_meta" and value != present.get(key)}
    if fields or rules:
        gained = with_copies(rules | {"properties": fields}, copied)
        call(client, "PUT", f"/{escaped(target)}/_mapping", gained)


class _Page(NamedTuple):
    last: Hit
    missing: list[Hit]


def fill(
    client: Client, index: str, state: IndexState, documents: Documents | None, corpus_size: int, embed: Embed
) -> None:
    """Copy the corpus, or what the source held at `state.copied`, less what an earlier try copied."""
    streams: list[Pages] = []
    if state.source:
        copy_mapping(client, state.source, index)
        streams = shard_pages(client, state.source, state.reached, state.copied, whole=True)
    elif documents:
        streams = [corpus_pages(documents, state.reached)]
    total = count(client, state.source) if state.source else corpus_size
    mappings = call(client, "GET", f"/{escaped(index)}/_mapping")[index]["mappings"]
    checkpoint(client, index)
    if held := count(client, index):
        logger.info("Going on from the %s documents that %s has already.", f"{held:,}", index)
    reached, saved = state.reached or [-1] * len(streams), time.monotonic()

    def due(pages: Pages) -> Iterator[_Page]:
        return (_Page(hits[-1], absent(client, index, hits) if held else hits) for hits in pages)

    def finish(pages: list[_Page], writes: list[Future[Conflicts]]) -> None:
        nonlocal saved
        conflicts_of(writes)
        for last, missing in pages:
            reached[last["_shard"]] = last["_seq_no"]
            advance(len(missing))
        if pages and time.monotonic() - saved >= SAVE_SECONDS:
            state.reached, saved = reached, time.monotonic()
            save_state(client, index, state)

    label = f"Embedding {state.source or 'the corpus'}"
    with progress(label, max(total - held, 0)) as advance, request_pool() as threads:
        earlier: list[_Page] = []
        writes: list[Future[Conflicts]] = []
        for pages in threads.in_rounds(map(due, streams)):
            hits = embed([hit for page in pages for hit in page.missing])
            if state.source:
                state.rounded_fields = sorted({*state.rounded_fields, *rounded_fields(hits, mappings)})
            finish(earlier, writes)
            actions = [copy_action(hit, same_version(hit) if state.source else {}) for hit in hits]
            earlier, writes = pages, start_writing(threads, client, index, actions)
        finish(earlier, writes)
    state.filled, state.reached = True, None
    save_state(client, index, state)


def differing_field(one: dict[str, Any], other: dict[str, Any]) -> str | None:
    """The first top-level key whose values differ. As text, because Python takes 1, 1.0 and true as equal."""
    for key in sorted(one.keys() | other.keys()):
        texts = {comparable_json(it[key]) if key in it else None for it in (one, other)}
        if len(texts) > 1 and not key.endswith(SEMANTIC_INFO):
            return key
    return None


def first_difference(
    client: Client, index: str, state: IndexState, documents: Documents | None, corpus_size: int
) -> str | None:
    """A sentence on how the index differs from what it was copied from, or None if it does not."""
    checkpoint(client, index)
    found, expected, slack = count(client, index), corpus_size, 0
    streams = [corpus_pages(documents)] if documents else []
    if state.source:
        expected = count(client, state.source)
        slack = writes_between(state.copied, checkpoint(client, state.source))
        streams = shard_pages(client, state.source, None, state.copied, whole=True)
    if abs(found - expected) > slack:
        return f"'{index}' has {found} documents where {expected} are expected. Look for repeated ids."

    def beside_copies(pages: Pages) -> Iterator[list[tuple[Hit, Hit | None]]]:
        return (paired(client, index, hits, whole=True) for hits in pages)

    with progress("Comparing the documents", expected) as advance, request_pool() as threads:
        for pairs in chain.from_iterable(threads.in_rounds(map(beside_copies, streams))):
            for hit, copy in pairs:
                field = differing_field(contents(hit), contents(copy)) if copy else "_id"
                if field is not None and not _changed_since(client, state.source, hit):
                    what = f"differs from its source in '{field}'" if copy else "is missing"
                    return f"The document '{hit['_id']}' in '{index}' {what}."
            advance(len(pairs))
    return None


def holds_all(client: Client, holder: str, index: str) -> bool:
    """Whether `holder` has every document of an index, with the same contents."""
    pages = written(client, index, None, checkpoint(client, index), whole=True)
    pairs = (pair for hits in pages for pair in paired(client, holder, hits, whole=True))
    return all(copy and differing_field(contents(hit), contents(copy)) is None for hit, copy in pairs)


def _changed_since(client: Client, source: str | None, hit: Hit) -> bool:
    if not source:
        return False
    ((_, now),) = paired(client, source, [hit], whole=False)
    return not now or now["_seq_no"] != hit["_seq_no"]
