"""Telling the user what is fixed in the new search, and what works otherwise than in theirs."""

from collections.abc import Iterator
from typing import Any

from deploy.index.plan import QueryPlan
from deploy.query.clauses import listed, under
from deploy.query.filters import fixed_filters
from deploy.query.parts import Parts
from deploy.query.shapes import parse, shown
from deploy.query.text import Query
from searchfit_core.errors import SearchfitError

LONGEST_FILTER = 600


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
    yield "Scores are on a new scale, and boosts in your query count only in the keyword part."
    yield "An empty text gives what it gives today through the template. The body itself refuses it."
    facets = [theirs[key] for key in ("aggs", "aggregations") if key in theirs]
    if facets:
        yield f"Facets and the total count your hits and the model's, up to {parts.depth} more a shard."
    if facets and "post_filter" in theirs:
        yield (
            "post_filter applies after the nearest documents are chosen, so that facets ignore it as they "
            "do now. A narrow one leaves few of them."
        )
    if "suggest" in theirs or any(one == {} for one in under(facets, "global")):
        yield "Suggesters and global aggregations ignore the query, so the template's `filter` misses them."
    if parts.filters_while_searching != parts.filters + parts.later_filters:
        yield (
            "Filters apply after the k-NN search and may leave few of its hits. Before OpenSearch 3.5 they "
            "go inside it only beside a term, a terms on a keyword or a range on a number, and before 3.0 a "
            "nested one never does."
        )
    if "hybrid" in theirs["query"]:
        yield "Your hybrid query's keyword clauses are now one, and the model replaces its vector clauses."
    if any(under(theirs["query"], "query_string")):
        yield "query_string still reads the text as syntax, so escape it, or use simple_query_string."
