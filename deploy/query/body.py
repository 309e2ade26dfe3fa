"""A search as a request body: the application's own with another query in it, and what then differs."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from deploy.index.plan import VECTOR, VECTORS, QueryPlan, SearchPlan, ServedPlan
from deploy.index.scanning import LOADED, TEXT_DIGEST
from deploy.query.dsl import SEARCH_TEXT, Query, any_of, listed, under
from deploy.query.filters import fixed_filters
from deploy.query.log_sum import LogSum
from deploy.query.mapping import source_filter
from deploy.query.parts import Parts, default_keywords, without_fusion
from deploy.query.search_pipeline import fusion_name
from deploy.query.shapes import parse, shown
from searchfit_core.errors import SearchfitError
from searchfit_core.search.system import DEPTH, SearchSystem, UserQuery

Body = dict[str, Any]

# What decides which documents a search finds and their order of relevance.
RANKING = ("query", "post_filter", "rescore", "min_score", "search_pipeline", "derived", "ext")
RETURNED = ("_source", "fields", "docvalue_fields")
LONGEST_FILTER = 600
FACETED_DEPTH = 20
"""The model's hits beside facets, which count them all. A usual search has found most of these already."""


@dataclass(frozen=True)
class Search:
    body: Body
    changes: tuple[str, ...]
    """What will not work as it does in the application's body, and why."""


def recommended_search(
    plan: SearchPlan,
    added: Sequence[Query] = (),
    size: int | None = None,
    related: Sequence[Query] | None = None,
) -> Search:
    """The body has the placeholder for the text.

    `added` filters hold beside the application's, and `related` ones on the model's hits alone. By default,
    a search that is sorted by a field has no such hits: a loosely related one would stand as high as any.
    """
    query, system = plan.query, plan.system
    body = query.body or {"size": 10, "query": default_keywords(plan)}
    body |= {} if size is None else {"size": size}
    ours = [name for name, there in ((TEXT_DIGEST, system.expanded), (LOADED, query.from_corpus)) if there]
    _hide_fields(body, [*plan.private_fields, *ours])
    body = with_rerank_text(body, query)
    notices = (*query.notices, *fixed_in_the_template(query))
    if system.is_keywords_alone:
        words = body["query"]
        keywords = (
            _narrowed(words, added) if query.current else Parts(plan, words, added).clause(*system.retrievers)
        )
        return Search(body | {"query": keywords}, notices)

    theirs = dict(body)
    depth = FACETED_DEPTH if query.rules.faceted else max(DEPTH, int(body.get("size", 10)))
    parts = Parts(plan, keyword_part(body), [*query.pipeline_filters, *added], depth, related or ())
    changes = list(_drop_keyword_scoring(body))
    if "highlight" in body:
        body["highlight"] = {"highlight_query": without_fusion(body["query"])} | body["highlight"]
    if related is None and is_sorted(body):
        body["query"] = LogSum(replace(parts, plan=replace(plan, system=_words_alone(system)))).query()
        changes.append(
            "sort: the model adds no hits to a search that is sorted by a field, where a loosely related one "
            "could come first. To have them, pass the template related: true, or sort: _score."
        )
    elif system.adds_up:
        body["query"] = LogSum(parts).query()
    elif system.fusion == "fallback" or len(system.retrievers) == 1:
        body["query"] = parts.fallback()
    else:
        body["query"] = parts.fused()
    if query.pipeline:
        body["search_pipeline"] = fusion_name(query.pipeline) if query.pipeline_filters else query.pipeline
    return Search(body, (*notices, *changes, *side_effects(theirs, parts)) if query.current else notices)


def must_name_model(plan: SearchPlan) -> bool:
    """Before version 3.0, a pipeline cannot name the model of a clause inside function_score."""
    return plan.system.adds_up and plan.query.version < (3, 0)


def named_model(body: Body, served: ServedPlan) -> Body:
    """The body with the model's id in it, where no pipeline can put it there."""
    if not must_name_model(served.plan):
        return body
    body = deepcopy(body)
    for clause in under(body["query"], VECTOR):
        clause["model_id"] = served.model_id
    return body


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


def parts_of(plan: SearchPlan, depth: int = DEPTH) -> Parts:
    """The clauses of a plan's search, under the filters of the application's query and of its pipeline."""
    words = keyword_part(plan.query.body) if plan.query.current else default_keywords(plan)
    return Parts(plan, words, plan.query.pipeline_filters, depth)


def _narrowed(query: Query, filters: Sequence[Query]) -> Query:
    if hybrid := query.get("hybrid"):
        return {"hybrid": hybrid | {"queries": [any_of([one], filters) for one in listed(hybrid["queries"])]}}
    return any_of([query], filters)


def _hide_fields(body: Body, private: list[str]) -> None:
    """Keep the vectors out of hits, and each private field that the body does not ask for by name."""
    collapsed = listed(body.get("collapse", {}).get("inner_hits"))
    joined = [
        one["inner_hits"] for one in under(body["query"], "has_child", "has_parent") if "inner_hits" in one
    ]
    for holder in (
        body,
        *collapsed,
        *joined,
        *under([body.get("aggs"), body.get("aggregations")], "top_hits"),
    ):
        source = source_filter(holder)
        if source is False:
            continue
        if not isinstance(source, dict):
            if source not in (True, []) and not any("*" in name for name in listed(source)):
                continue
            source = {} if source is True else {"includes": listed(source)}
        key = "exclude" if "exclude" in source else "excludes"
        asked = listed(source.get("includes")) + listed(source.get("include"))
        hidden = [*listed(source.get(key)), VECTORS, *(name for name in private if name not in asked)]
        holder["_source"] = source | {key: list(dict.fromkeys(hidden))}


def is_sorted(body: Body) -> bool:
    """Whether a field decides the order, and not the score."""
    keys = [key for item in listed(body.get("sort")) for key in ([item] if isinstance(item, str) else item)]
    return keys[:1] not in ([], ["_score"])


def _words_alone(system: SearchSystem) -> SearchSystem:
    return replace(system, retrievers=(UserQuery(),))


def _drop_keyword_scoring(body: Body) -> Iterator[str]:
    if body.pop("min_score", None) is not None:
        yield "min_score now applies to the keyword part alone, because the new scores are on another scale."
    if body.pop("indices_boost", None):
        yield "indices_boost is left out, because the new search is of one index."


def filters_in(body: dict[str, Any]) -> list[Query]:
    """The fixed filters of a search body. One that is not understood is a filter as a whole."""
    if not body:
        return []
    try:
        own = fixed_filters(parse(body["query"]))
    except SearchfitError:
        own = [body["query"]]
    return own + listed(body.get("post_filter"))


def listing(filters: list[Query]) -> str:
    return "; ".join(shown(one, LONGEST_FILTER) for one in filters)


def fixed_in_the_template(query: QueryPlan) -> Iterator[str]:
    if filters := filters_in(query.body):
        yield (
            f"These filters are now fixed in the template, for every caller: {listing(filters)}. Take any "
            "that differs by user or request out of --current-query, and pass it as the template's `filter`."
        )
    if query.pipeline_filters:
        yield (
            f"The new search holds a copy of your pipeline's filter: {listing(query.pipeline_filters)}. "
            "After you change the pipeline, deploy again. Until then, status fails."
        )


def side_effects(theirs: dict[str, Any], parts: Parts) -> Iterator[str]:
    yield "Scores are on a new scale."
    if not parts.plan.query.rules.all_words:
        yield (
            "Your query has boosts or a rescore, or the index has synonyms. So its hits that hold all of the "
            "words keep their order and come first, and the model orders the rest."
        )
    yield "An empty text gives what it gives today through the template. The body itself refuses it."
    facets = [theirs[key] for key in ("aggs", "aggregations") if key in theirs]
    if facets:
        yield f"Facets and the total count your hits, and any others among the model's {parts.depth} nearest."
    if facets and "post_filter" in theirs:
        yield (
            "post_filter applies after the nearest documents are chosen, so that facets ignore it as they "
            "do now. A narrow one leaves few of them."
        )
    if "suggest" in theirs or any(one == {} for one in under(facets, "global")):
        yield "Suggesters and global aggregations ignore the query, so the template's `filter` misses them."
    if parts.filters_while_searching != parts.all_filters:
        yield (
            "Filters apply after the k-NN search and may leave few of its hits. Before OpenSearch 3.5 they "
            "go inside it only beside a term, a terms on a keyword or a range on a number, and before 3.0 a "
            "nested one never does."
        )
    if "hybrid" in theirs["query"]:
        yield "Your hybrid query's keyword clauses are now one, and the model replaces its vector clauses."
    if any(under(theirs["query"], "query_string")):
        yield "query_string still reads the text as syntax, so escape it, or use simple_query_string."
