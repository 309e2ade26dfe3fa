"""Real searches on a new index, before its alias moves."""

from typing import Any

from deploy.cluster.calls import ClusterError, search_error
from deploy.cluster.connection import Client
from deploy.index.bulk import Hit
from deploy.index.fields import document_passages
from deploy.index.plan import VECTOR, VECTORS
from deploy.index.scanning import search_hits
from deploy.index.state import IndexState, count, look_up
from deploy.query.body import listing, parts_of, recommended_search
from deploy.query.dsl import TRIAL_TEXT, Query, all_of, any_of, filled, has_text, listed, under
from deploy.query.search_pipeline import inline_pipeline
from deploy.query.shapes import JOINS, TEXT_KINDS, WRAPPERS
from deploy.query.template import self_contained
from searchfit_core.search.system import DEPTH

SAMPLES = 3
SAMPLE_WORDS = 40
HAS_VECTOR = {"nested": {"path": VECTORS, "query": {"exists": {"field": VECTOR}}}}


def search_fault(client: Client, alias: str, name: str, state: IndexState) -> str | None:
    """Why the index must not serve its planned search, if it must not."""
    if count(client, name) and not count(client, name, HAS_VECTOR):
        return f"No document of '{name}' has any text in {', '.join(state.plan.text_fields)}."
    if fault := rehearse(client, name, state):
        return fault
    try:
        return _model_fault(client, name, state) or _hidden_hit(client, alias, name, state)
    except ClusterError as error:
        if error.transient:
            raise
        return f"A trial search of '{name}' fails. {error}"


def rehearse(client: Client, index: str, state: IndexState) -> str | None:
    """Why the recommended search fails on an index, live or not, if it does."""
    body = self_contained(filled(recommended_search(state.plan, related=()).body, TRIAL_TEXT), state)
    if error := search_error(client, index, body | {"from": 0}):
        return f"The recommended query fails on '{index}'. {error}"
    return None


def _model_fault(client: Client, name: str, state: IndexState) -> str | None:
    """The model alone must find something by the words of a document that the filters let through."""
    plan = state.plan
    if not plan.system.model:  # Its vectors must work all the same, but the query's filters play no part.
        plan = plan.with_query(current=None, adapted=None)
    filters = parts_of(plan).all_filters
    texts = _sample_texts(client, name, state, {"query": filled(all_of([HAS_VECTOR, *filters]), TRIAL_TEXT)})
    if not texts:
        if plan.query.current and not has_text(filters) and count(client, name):
            return f"No document of '{name}' that has a vector passes the filters: {listing(filters)}."
        return None
    model = parts_of(plan.without_floor()).nearest()
    query = filled(any_of([model], filters), TRIAL_TEXT)
    for text in texts:
        for clause in under(query, VECTOR):
            clause["query_text"] = text
        if _hits(client, name, state, {"query": query}):
            return None
    return f"The model finds nothing in '{name}' for '{texts[0][:80]}' under the filters {listing(filters)}."


def _hidden_hit(client: Client, alias: str, name: str, state: IndexState) -> str | None:
    """Search for the words of shown and of hidden documents, and put each hit to the application's query.

    That runs on the index that the application has now, with its words taken as matching.
    """
    query = state.plan.query
    theirs = query.body
    limits = [*query.alias_filters, *query.pipeline_filters, *listed(theirs.get("post_filter"))]
    limits += [_without_words(theirs["query"])] if theirs else []
    if not (limits and state.plan.system.model):
        return None
    serving = look_up(client, alias)
    source = None if serving and serving.name == name else look_up(client, state.source or name)
    body = recommended_search(state.plan, query.alias_filters, size=DEPTH, related=()).body
    ranking = {key: body[key] for key in ("query", "post_filter") if key in body}
    shown_first = _scored_by(HAS_VECTOR, filled(limits, TRIAL_TEXT))
    samples = ({"query": shown_first, "sort": {"_score": order}} for order in ("asc", "desc"))
    for text in (text for search in samples for text in _sample_texts(client, name, state, search)):
        hits = _hits(client, name, state, filled(ranking, text))
        if shown := _not_allowed(client, source.name if source else name, state, hits, filled(limits, text)):
            return (
                f"The new search of '{name}' shows the document '{shown[0]}', which your query hides. Put "
                "its restrictions in the filter of a bool query around the rest, and deploy again."
            )
    return None


def _without_words(query: Query) -> Query:
    """A query that matches at least what this one could for any text. It shares no logic with our filters."""
    ((kind, options),) = query.items()
    if not has_text(query):
        return query
    if kind in TEXT_KINDS:
        holders = (one for one in options.values() if isinstance(one, dict))
        return {"bool": {"filter": [one for holder in holders for one in listed(holder.get("filter"))]}}
    if kind not in ("bool", "dis_max", "hybrid", *WRAPPERS, *JOINS):
        return query
    opened = {key: one for key, one in options.items() if key not in ("min_score", "inner_hits")}
    for key in opened.keys() & {"must", "filter", "should", "queries", "query", "positive"}:
        inner = opened[key]
        opened[key] = list(map(_without_words, inner)) if isinstance(inner, list) else _without_words(inner)
    if kind == "hybrid":
        return any_of([{"dis_max": {"queries": opened["queries"]}}], listed(opened.get("filter")))
    return {kind: opened}


def _not_allowed(
    client: Client, index: str, state: IndexState, hits: list[Hit], limits: list[Query]
) -> list[str]:
    """The ids of the hits that fail the limits on `index`. One that has been written since proves nothing."""
    versions = {(hit["_id"], hit.get("_routing")): hit["_version"] for hit in hits}
    query = _scored_by({"ids": {"values": [key for key, _ in versions]}}, limits)
    failing = (hit for hit in _hits(client, index, state, {"query": query}) if not hit["_score"])
    return [
        hit["_id"] for hit in failing if versions.get((hit["_id"], hit.get("_routing"))) == hit["_version"]
    ]


def _scored_by(among: Query, limits: list[Query]) -> Query:
    """Scores 1 within the limits and 0 outside them. Under `must_not`, a script would run on passages."""
    return {"bool": {"filter": among, "should": {"constant_score": {"filter": all_of(limits)}}}}


def _hits(client: Client, index: str, state: IndexState, search: dict[str, Any]) -> list[Hit]:
    """Through a pipeline that names the models and fuses, and does nothing else."""
    pipeline = inline_pipeline(state, search["query"])
    pipeline.pop("response_processors", None)
    search = search | {key: one for key, one in state.plan.query.body.items() if key == "derived"}
    body = {"size": DEPTH, "_source": False, "version": True, "search_pipeline": pipeline} | search
    return search_hits(client, index, body, "_search?preference=_primary")


def _sample_texts(client: Client, index: str, state: IndexState, search: dict[str, Any]) -> list[str]:
    """The first words of the first few documents that a search finds."""
    hits = _hits(client, index, state, search | {"size": SAMPLES, "_source": {"excludes": [VECTORS]}})
    firsts = (next(iter(document_passages(hit["_source"], state.plan)), "") for hit in hits)
    return [" ".join(text.split()[:SAMPLE_WORDS]) or "test" for text in firsts]
