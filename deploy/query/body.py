"""The recommended search as a request body: the application's own, with another query in it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from deploy.index.plan import DEPTH, VECTORS, SearchPlan
from deploy.query.clauses import any_of, listed, under
from deploy.query.parts import Parts, default_keywords, without_fusion
from deploy.query.text import Query

Body = dict[str, Any]

# What decides which documents a search finds and their order of relevance.
RANKING = ("query", "post_filter", "rescore", "min_score", "search_pipeline")


@dataclass(frozen=True)
class Search:
    body: Body
    changes: tuple[str, ...]
    """What will not work as it does in the application's body, and why."""


def recommended_search(plan: SearchPlan, added: Sequence[Query] = (), size: int | None = None) -> Search:
    """The body has the placeholder for the text. `added` filters hold beside the application's."""
    current = plan.query.current
    body: Body = json.loads(current) if current else {"size": 10, "query": default_keywords(plan)}
    body |= {} if size is None else {"size": size}
    _hide_vectors(body)
    if plan.neural_weight == 0:
        query = _narrowed(body["query"], added) if current else Parts(plan, body["query"], added).keyword()
        return Search(body | {"query": query}, ())

    theirs = dict(body)
    depth = max(DEPTH, int(body.get("from", 0)) + int(body.get("size", 10)))
    parts = Parts(plan, keyword_part(body), added, depth)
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
    if plan.query.pipeline:
        body["search_pipeline"] = plan.query.pipeline
    return Search(body, (*changes, *_side_effects(theirs, parts)) if current else ())


def ranking_body(body: Body, depth: int = DEPTH) -> Body:
    """A search less its sorting, collapsing and facets, to judge it by relevance."""
    return {key: body[key] for key in RANKING if key in body} | {"size": depth, "_source": False}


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
        source = holder.get("_source", "stored_fields" not in holder)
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


def _fit_to_hybrid(body: Body, parts: Parts) -> Iterator[str]:
    """Take out of the body what a hybrid query refuses on this version."""
    version = parts.plan.query.version
    yield (
        f"Paging by from ends after the best {parts.depth} hits of each part, and a page that starts past "
        "the last hit is an error. For more, raise pagination_depth and k, to the same values on every page."
    )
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


def _side_effects(theirs: Body, parts: Parts) -> Iterator[str]:
    yield "Scores are on a new scale, and boosts in your query count only in the keyword part."
    if "aggs" in theirs or "aggregations" in theirs:
        yield f"Facets and the total count your hits and the model's, up to {parts.depth} more a shard."
    if "post_filter" in theirs:
        yield (
            "post_filter applies after the nearest documents are chosen, so that facets ignore it as they "
            "do now. A narrow one leaves few of them."
        )
    if not parts.filters_while_searching:
        yield (
            "Your filters apply after the k-NN search and may leave few of its hits. Before OpenSearch 3.0 "
            "they can go inside it only beside a term, terms or range filter."
        )
    if "hybrid" in theirs["query"]:
        yield "Your hybrid query's keyword clauses are now one, and the model replaces its vector clauses."
    if any(under(theirs["query"], "query_string")):
        yield "query_string still reads the text as syntax, so escape it, or use simple_query_string."
