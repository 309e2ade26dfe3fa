"""Searching a deployed index."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.catalog import look_up
from deploy.index.plan import DEPTH, SearchPlan
from deploy.index.queries import Mode, search_body
from deploy.index.scanning import whole_hits
from deploy.release.record import open_record
from searchfit_core.corpus.documents import join_parts
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress

MAX_HITS = 10_000


@dataclass(frozen=True)
class ClusterHit:
    id: str
    score: float
    text: str


def search_cluster(
    client: Client, record: Path, text: str, *, mode: Mode = "neural", k: int = 10, index: str | None = None
) -> list[ClusterHit]:
    """The top hits in the last deployment's alias, or in `index`."""
    name, plan = _deployed(client, record, index)
    return [
        ClusterHit(hit["_id"], hit["_score"], joined_text(hit["_source"], plan))
        for hit in search_hits(client, name, plan, text, mode, k)
    ]


def rank_in_cluster(
    client: Client, record: Path, queries: Mapping[str, str], mode: Mode, k: int, index: str | None = None
) -> dict[str, dict[str, float]]:
    """For each query's id, the scores of its top documents."""
    name, plan = _deployed(client, record, index)
    ranking = {}
    with progress(f"Searching the cluster ({mode})", len(queries)) as advance:
        for query_id, text in queries.items():
            hits = search_hits(client, name, plan, text, mode, k, sources=False)
            ranking[query_id] = {hit["_id"]: hit["_score"] for hit in hits}
            advance(1)
    return ranking


def search_hits(
    client: Client, index: str, plan: SearchPlan, text: str, mode: Mode, k: int, *, sources: bool = True
) -> list[dict[str, Any]]:
    if not text.strip():
        raise SearchfitError("The query is blank.")
    if not 0 < k <= MAX_HITS:
        raise SearchfitError(f"A cluster gives 1 to {MAX_HITS:,} hits, not {k}.")
    # Some versions ignore pagination_depth on a first page and fuse only `size` hits.
    body = search_body(plan, text, mode, max(k, DEPTH) if mode == "hybrid" else k)
    if not sources:
        body["_source"] = False
    return whole_hits(call(client, "POST", f"/{escaped(index)}/_search", body))[:k]


def joined_text(source: dict[str, Any], plan: SearchPlan) -> str:
    """The text that the ingest pipeline embeds."""
    return join_parts([part for field in plan.text_fields for part in _values(source, field) if part])


def _values(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if f"{path}.".startswith(f"{key}."):
                yield from _values(inner, path[len(key) + 1 :])
    elif value is not None and not path:
        yield str(value).strip()


def _deployed(client: Client, record: Path, index: str | None) -> tuple[str, SearchPlan]:
    """`index` may be what deploy was given, and then stands for that deployment's alias."""
    entries = open_record(client, record).entries
    aliases = [entry.alias for entry in entries if entry.alias and index in (None, entry.requested)]
    name = aliases[-1] if aliases else index
    found = look_up(client, name) if name else None
    if not (name and found and found.note):
        subject = f"'{name}' is no" if name else "This run has no"
        raise SearchfitError(f"{subject} index of searchfit's on this cluster. Run deploy with --index.")
    return name, found.note.plan
