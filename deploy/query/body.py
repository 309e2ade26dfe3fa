"""The recommended search as a request body: the application's own, with another query in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from deploy.index.plan import DEPTH, VECTORS, QueryPlan, SearchPlan
from deploy.query.changes import fixed_in_the_template, side_effects
from deploy.query.clauses import any_of, listed, under
from deploy.query.mapping import source_filter
from deploy.query.parts import Parts, default_keywords, without_fusion
from deploy.query.text import SEARCH_TEXT, Query

Body = dict[str, Any]

# What decides which documents a search finds and their order of relevance.
RANKING = ("query", "post_filter", "rescore", "min_score", "search_pipeline", "derived", "ext")
RETURNED = ("_source", "fields", "docvalue_fields")


@dataclass(frozen=True)
class Search:
    body: Body
    changes: tuple[str, ...]
    """What will not work as it does in the application's body, and why."""


def recommended_search(plan: SearchPlan, added: Sequence[Query] = (), size: int | None = None) -> Search:
    """The body has the placeholder for the text. `added` filters hold beside the application's."""
    query = plan.query
    body = query.body or {"size": 10, "query": default_keywords(plan)}
    body |= {} if size is None else {"size": size}
    _hide_vectors(body)
    body = with_rerank_text(body, query)
    notices = (*query.notices, *fixed_in_the_template(query))
    if plan.neural_weight == 0:
        words = body["query"]
        keywords = _narrowed(words, added) if query.current else Parts(plan, words, added).keyword()
        return Search(body | {"query": keywords}, notices)

    theirs = dict(body)
    depth = max(DEPTH, int(body.get("from", 0)) + int(body.get("size", 10)))
    parts = Parts(plan, keyword_part(body), [*query.pipeline_filters, *added], depth)
    changes = list(_drop_keyword_scoring(body))
    if "highlight" in body:
        body["highlight"] = {"highlight_query": without_fusion(body["query"])} | body["highlight"]
    if _sort_keys(body)[:1] not in ([], ["_score"]):
        body["query"] = parts.either()
        changes.append(
            "sort: the hits are your query's and the model's nearest documents, in your order. "
            "The weight plays no part, so a loosely related document can come first."
        )
    elif plan.neural_weight == 1:
        body["query"] = parts.model_alone()
    else:
        body["query"] = parts.fused()
        changes += _fit_to_hybrid(body, parts)
    if query.pipeline:
        body["search_pipeline"] = fusion_name(query.pipeline) if query.pipeline_filters else query.pipeline
    return Search(body, (*notices, *changes, *side_effects(theirs, parts)) if query.current else notices)


def fusion_name(pipeline: str) -> str:
    """The name of our pipeline's twin that has no `filter_query`, for a body that has those filters in it."""
    return f"{pipeline}_fusion"


def ranking_body(body: Body, query: QueryPlan, depth: int = DEPTH) -> Body:
    """A search less its sorting, collapsing and facets, to judge it by relevance.

    Its hits have no fields, unless a processor of the application's pipeline may read them.
    """
    if query.processors("response"):
        return {key: body[key] for key in (*RANKING, *RETURNED) if key in body} | {"size": depth}
    return {key: body[key] for key in RANKING if key in body} | {"size": depth, "_source": False}


def with_rerank_text(body: Body, query: QueryPlan) -> Body:
    """The body with the text for a reranker, which a path into the application's query would not find."""
    if not any(
        kind == "rerank" and "ml_opensearch" in options for kind, options in query.processors("response")
    ):
        return body
    extensions = body.get("ext", {})
    text = extensions.get("rerank", {}).get("query_context", {}).get("query_text", SEARCH_TEXT)
    return body | {"ext": extensions | {"rerank": {"query_context": {"query_text": text}}}}


def keyword_part(body: Body) -> Query:
    """The application's query. Its `min_score` is a keyword score, so that moves in with it."""
    query = without_fusion(body["query"])
    if "min_score" in body and "hybrid" not in body["query"]:
        return {"function_score": {"query": query, "min_score": body["min_score"]}}
    return query


def _narrowed(query: Query, filters: Sequence[Query]) -> Query:
    if hybrid := query.get("hybrid"):
        return {"hybrid": hybrid | {"queries": [any_of([one], filters) for one in listed(hybrid["queries"])]}}
    return any_of([query], filters)


def _hide_vectors(body: Body) -> None:
    collapsed = listed(body.get("collapse", {}).get("inner_hits"))
    for holder in (body, *collapsed, *under([body.get("aggs"), body.get("aggregations")], "top_hits")):
        source = source_filter(holder)
        if source is False:
            continue
        if not isinstance(source, dict):
            if source not in (True, []) and not any("*" in name for name in listed(source)):
                continue
            source = {} if source is True else {"includes": listed(source)}
        key = "exclude" if "exclude" in source else "excludes"
        holder["_source"] = source | {key: list(dict.fromkeys([*listed(source.get(key)), VECTORS]))}


def _sort_keys(body: Body) -> list[str]:
    return [key for item in listed(body.get("sort")) for key in ([item] if isinstance(item, str) else item)]


def _drop_keyword_scoring(body: Body) -> Iterator[str]:
    if body.pop("min_score", None) is not None:
        yield "min_score now applies to the keyword part alone, because the new scores are on another scale."
    if body.pop("rescore", None):
        yield "rescore is left out, because its keyword scores would swamp the model's."
    if body.pop("indices_boost", None):
        yield "indices_boost is left out, because the new search is of one index."


def _fit_to_hybrid(body: Body, parts: Parts) -> Iterator[str]:
    """Take out of the body what a hybrid query refuses on this version."""
    version = parts.plan.query.version
    yield (
        f"Paging by from ends after the best {parts.depth} hits of each part, and a page that starts past "
        "the last hit is an error. For more, pass the template a larger depth, the same on every page."
    )
    if (3, 1) <= version < (3, 5):
        yield "On OpenSearch 3.1 to 3.4, a hybrid query can skip hits. --neural-weight 1 avoids that."
    if parts.plan.query.alias_filter and version < (3, 10):
        yield "Before OpenSearch 3.10, a hybrid query can fail on a shard that the alias's filter rules out."
    if tie_breakers := _sort_keys(body)[1:]:
        yield f"sort: {', '.join(tie_breakers)} no longer breaks ties. A hybrid query sorts by _score alone."
    body.pop("sort", None)
    body.pop("track_scores", None)
    if body.pop("search_after", None):
        yield "search_after is left out, because a hybrid query cannot go on from a score. Page with from."
    if body.pop("explain", None):
        yield "explain is left out. For a hybrid query it needs the hybrid_score_explanation processor."
    if "collapse" in body and version < (3, 1):
        del body["collapse"]
        yield (
            "collapse is left out, because a hybrid query can collapse only from OpenSearch 3.1. "
            "To keep it, upgrade, or deploy with --neural-weight 1 or 0."
        )
    elif "collapse" in body and version < (3, 6):
        if version < (3, 2) and body["collapse"].pop("inner_hits", None):
            yield "collapse loses its inner_hits, which a hybrid query gives only from OpenSearch 3.2."
        yield "collapse is kept, but before OpenSearch 3.6 a hybrid query can misorder and miscount groups."
    if version < (3, 0) and any(under(parts.words, "inner_hits")):
        yield "inner_hits come back from a hybrid query only from OpenSearch 3.0."
