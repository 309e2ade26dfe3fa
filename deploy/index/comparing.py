"""Checking that a new index holds its source's documents, unchanged, before anyone relies on it."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from deploy.cluster.connection import Client
from deploy.cluster.crew import crew
from deploy.index.catalog import Note, checkpoint, count, writes_between
from deploy.index.copying import contents
from deploy.index.numbers import comparable_json
from deploy.index.paging import Documents, Pages, corpus_pages, shard_pages, written
from deploy.index.writing import Hit, paired
from searchfit_core.progress import progress

# The server computes this companion of a `semantic` field anew on every write.
SEMANTIC_INFO = "_semantic_info"


def differing_field(one: dict[str, Any], other: dict[str, Any]) -> str | None:
    """The first top-level key whose values differ. As text, because Python takes 1, 1.0 and true as equal."""
    for key in sorted(one.keys() | other.keys()):
        texts = {comparable_json(it[key]) if key in it else None for it in (one, other)}
        if len(texts) > 1 and not key.endswith(SEMANTIC_INFO):
            return key
    return None


def first_difference(
    client: Client, index: str, note: Note, documents: Documents | None, corpus_size: int
) -> str | None:
    """A sentence on how the index differs from what it was copied from, or None if it does not."""
    checkpoint(client, index)
    found, expected, slack = count(client, index), corpus_size, 0
    streams = [corpus_pages(documents)] if documents else []
    if note.source:
        expected = count(client, note.source)
        slack = writes_between(note.copied, checkpoint(client, note.source))
        streams = shard_pages(client, note.source, None, note.copied, whole=True)
    if abs(found - expected) > slack:
        return f"'{index}' has {found} documents where {expected} are expected. Look for repeated ids."

    def with_copies(pages: Pages) -> Iterator[list[tuple[Hit, Hit | None]]]:
        return (paired(client, index, hits, whole=True) for hits in pages)

    with progress("Comparing the documents", expected) as advance, crew() as threads:
        for pairs in chain.from_iterable(threads.in_rounds(map(with_copies, streams))):
            for hit, copy in pairs:
                field = differing_field(contents(hit), contents(copy)) if copy else "_id"
                if field is not None and not _changed_since(client, note.source, hit):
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
