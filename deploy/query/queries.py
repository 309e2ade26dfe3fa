"""The kinds of search, as request bodies."""

from typing import Any, Literal

from deploy.index.plan import DEPTH, VECTORS, SearchPlan
from deploy.query.body import recommended_search, with_rerank_text
from deploy.query.dsl import filled
from deploy.query.parts import default_keywords, in_order, nearest_passages

Mode = Literal["keyword", "neural", "hybrid", "recommended"]


def search_body(plan: SearchPlan, text: str, mode: Mode, k: int = 10) -> dict[str, Any]:
    """It names no model: a search pipeline does, so it outlasts the next deployment.

    `recommended` is the search that the plan serves. The others are plain queries of every document.
    """
    if mode == "recommended":
        return filled(recommended_search(plan, size=k).body, text)
    depth = max(k, DEPTH)
    keyword, neural = default_keywords(plan), nearest_passages({"k": depth})
    query = plan.query
    named = {"search_pipeline": query.pipeline} if query.pipeline else {}
    hybrid = {"hybrid": {"pagination_depth": depth, "queries": in_order(plan, keyword, neural)}}
    chosen = {"keyword": keyword, "neural": neural, "hybrid": hybrid}[mode]
    body = {"size": k, "_source": {"excludes": [VECTORS]}, "query": chosen} | named
    return filled(with_rerank_text(body, query), text)
