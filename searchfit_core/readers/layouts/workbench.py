"""A query set or a judgment list of OpenSearch's Search Relevance Workbench."""

from collections.abc import Mapping
from typing import Any

from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import Reading
from searchfit_core.readers.layouts.shapes import Flat, is_list_with


def read_query_set(stored: Mapping[str, Any], reading: Reading) -> Flat | None:
    """A set that was sampled from a log can be an object of each query's count."""
    queries = stored["querySetQueries"]
    if isinstance(queries, Mapping):
        return ({"query": text} for text in queries)
    return ({"query": one["queryText"]} for one in queries) if is_list_with(queries, "queryText") else None


def read_judgment_list(stored: Mapping[str, Any], reading: Reading) -> Flat | None:
    if (status := stored.get("status", "COMPLETED")) != "COMPLETED":
        raise SearchfitError(
            f"The judgment list {stored.get('name')!r} has the status {status}, so its ratings are not "
            "whole. Export it again once it is COMPLETED."
        )
    return stored["judgmentRatings"] if is_list_with(stored["judgmentRatings"], "query") else None
