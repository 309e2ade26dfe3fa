"""A query with its `ratings`, as Quepid and OpenSearch's Search Relevance Workbench export them."""

from collections.abc import Mapping
from typing import Any

from searchfit_core.readers.file import Reading
from searchfit_core.readers.layouts.shapes import Flat


def read(rated: Mapping[str, Any], reading: Reading) -> Flat | None:
    """The ratings are a list of objects, or an object keyed by document id."""
    query, ratings = rated.get("query") or rated.get("query_text"), rated["ratings"]
    if reading.wanted == "documents" or not isinstance(query, str):
        return None
    if reading.wanted == "queries" or not ratings:
        return [{"query": query}]
    if isinstance(ratings, Mapping):
        return ({"query": query, "doc_id": key, "rating": rating} for key, rating in ratings.items())
    if isinstance(ratings, list) and all(isinstance(one, Mapping) for one in ratings):
        return ({**one, "query": query} for one in ratings)
    return None
