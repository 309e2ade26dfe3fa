"""Reading every document of an index."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from deploy.cluster.calls import ClusterError, busy_status, call, call_once, escaped, get_if_there
from deploy.cluster.connection import Client
from deploy.index.plan import VECTORS
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress

PAGE = 500
KEEP_ALIVE = "10m"
# An index's default search pipeline could hide or rewrite documents. It applies even to _count.
RAW_SEARCH = "_search?search_pipeline=_none"
VECTOR_TYPES = ("knn_vector", "rank_features", "sparse_vector")
TEXT_DIGEST = "searchfit_digest"
"""In an expanded index, the digest of a document's vectors, where the ingest pipeline can look it up."""
MADE_BY_THE_PIPELINE = (VECTORS, TEXT_DIGEST)
LOADED = "searchfit_loaded"
"""Marks a document that searchfit loaded from a corpus, and says which fields came from there."""
OUR_KEYS = (*MADE_BY_THE_PIPELINE, LOADED)


def mapped_fields(mapping: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Every field of a mapping, objects included, with its dotted name."""
    for name, field in mapping.get("properties", {}).items():
        yield prefix + name, field
        yield from mapped_fields(field, f"{prefix}{name}.")


def whole_hits(answer: dict[str, Any]) -> list[dict[str, Any]]:
    """The hits of a search. OpenSearch answers 200 even when some shards gave none."""
    shards = answer["_shards"]
    if answer["timed_out"] or shards["successful"] < shards["total"]:
        raise ClusterError(
            f"Only {shards['successful']} of {shards['total']} shards answered in time. "
            "See GET /_cluster/health, and run the command again.",
            busy_status(shards),
            transient=True,
        )
    return answer["hits"]["hits"]


def search_hits(client: Client, index: str, body: Any, route: str = RAW_SEARCH) -> list[dict[str, Any]]:
    return whole_hits(call(client, "POST", f"/{escaped(index)}/{route}", body))


def read_index(client: Client, index: str) -> Iterator[dict[str, Any]]:
    """Each document's `_source`, less its vectors, with its `_id`, as of the moment that reading starts."""
    path = f"/{escaped(index)}"
    mappings = get_if_there(client, f"{path}/_mapping")
    if not mappings:
        raise SearchfitError(f"The cluster has no index or alias '{index}'. GET /_cat/indices lists them.")
    vectors = {
        name
        for entry in mappings.values()
        for name, field in mapped_fields(entry["mappings"])
        if field.get("type") in VECTOR_TYPES
    }
    with suppress(ClusterError):  # A user who may only read still gets what is searchable.
        call_once(client, "POST", f"{path}/_refresh")
    body = {"size": PAGE, "sort": ["_doc"], "_source": {"excludes": [*OUR_KEYS, *sorted(vectors)]}}
    page = call(client, "POST", f"{path}/{RAW_SEARCH}&scroll={KEEP_ALIVE}", body)
    total, seen = page["hits"]["total"]["value"], 0
    try:
        with progress(f"Reading {index}", total) as advance:
            while hits := whole_hits(page):
                for hit in hits:
                    if "_source" not in hit:
                        raise SearchfitError(f"'{hit['_index']}' stores no _source, so it cannot be read.")
                    yield hit["_source"] | {"_id": hit["_id"]}
                seen += len(hits)
                advance(len(hits))
                # Never retried: a scroll moves on even when its answer is lost.
                scroll = {"scroll": KEEP_ALIVE, "scroll_id": page["_scroll_id"]}
                page = call_once(client, "POST", "/_search/scroll", scroll)
    finally:
        with suppress(ClusterError):
            call_once(client, "DELETE", "/_search/scroll", {"scroll_id": page.get("_scroll_id")})
    if seen != total:
        raise SearchfitError(f"Read {seen} of the {total} documents in '{index}'. Run the command again.")
