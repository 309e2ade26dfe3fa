"""Searching a deployed index."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.plan import VECTORS, SearchPlan
from deploy.index.scanning import RAW_SEARCH, whole_hits
from deploy.index.state import IndexState, look_up
from deploy.index.text import document_passages, document_text
from deploy.query.body import ranking_body
from deploy.query.dsl import filled
from deploy.query.parts import nearest_passages
from deploy.query.publishing import served_state
from deploy.query.queries import Mode, search_body
from deploy.release.record import open_record
from searchfit_core.corpus.documents import most_alike
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress
from searchfit_core.search.identifiers import is_identifier

MAX_HITS = 10_000


@dataclass(frozen=True)
class ClusterHit:
    id: str
    score: float
    text: str
    passage: str
    """The part of the text that matched."""


def search_cluster(
    client: Client, record: Path, text: str, *, mode: Mode = "neural", k: int = 10, index: str | None = None
) -> list[ClusterHit]:
    """The top hits in the last deployment's alias, or in `index`."""
    name, state = _deployed(client, record, index)
    plan = state.plan
    hits = search_hits(client, name, plan, text, mode, k)
    passages = {hit["_id"]: document_passages(hit["_source"], plan) for hit in hits}
    by_words = mode == "keyword" or (
        mode == "recommended" and (not plan.neural_weight or is_identifier(text))
    )
    split = [key for key, own in passages.items() if len(own) > 1]
    nearest = _nearest_passages(client, name, state.model_id, text, split) if split and not by_words else {}

    def matched(key: str) -> str:
        own = passages[key]
        return own[nearest[key]] if nearest.get(key, len(own)) < len(own) else most_alike(text, own)

    return [
        ClusterHit(hit["_id"], hit["_score"], document_text(hit["_source"], plan), matched(hit["_id"]))
        for hit in hits
    ]


def rank_in_cluster(
    client: Client, record: Path, queries: Mapping[str, str], mode: Mode, k: int, index: str | None = None
) -> dict[str, dict[str, float]]:
    """For each query's id, the scores of its top documents."""
    name, state = _deployed(client, record, index)
    ranking = {}
    with progress(f"Searching the cluster ({mode})", len(queries)) as advance:
        for query_id, text in queries.items():
            hits = search_hits(client, name, state.plan, text, mode, k, sources=False)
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
    body = ranking_body(search_body(plan, text, mode, k), plan.query, k)
    if sources:
        body["_source"] = {"excludes": [VECTORS]}
    return whole_hits(call(client, "POST", f"/{escaped(index)}/_search", body))


def _nearest_passages(client: Client, index: str, model_id: str, text: str, ids: list[str]) -> dict[str, int]:
    """The number of each document's best passage. A hybrid query could give it only from version 3.0."""
    query = nearest_passages({"model_id": model_id, "k": len(ids), "filter": {"ids": {"values": ids}}})
    query["nested"]["inner_hits"] = {"size": 1, "_source": False}
    body = {"size": len(ids), "_source": False, "query": filled(query, text)}
    return {
        hit["_id"]: passage["_nested"]["offset"]
        for hit in whole_hits(call(client, "POST", f"/{escaped(index)}/{RAW_SEARCH}", body))
        for passage in hit["inner_hits"][VECTORS]["hits"]["hits"]
    }


def last_alias(client: Client, record: Path, index: str | None) -> str | None:
    """Of the record's last deployment, or of its last one that was given `index`."""
    entries = open_record(client, record).entries
    return next(
        (one.alias for one in reversed(entries) if one.alias and index in (None, one.requested)), None
    )


def _deployed(client: Client, record: Path, index: str | None) -> tuple[str, IndexState]:
    name = last_alias(client, record, index) or index
    found = look_up(client, name) if name else None
    if not (name and found and found.state):
        subject = f"'{name}' is no" if name else "This run has no"
        raise SearchfitError(f"{subject} index of searchfit's on this cluster. Run deploy with --index.")
    return name, served_state(client, name, found.state)
