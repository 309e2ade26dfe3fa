"""Looking into queries and putting them together."""

from collections.abc import Iterator, Sequence
from typing import Any

from deploy.query.text import Query


def listed(value: Any) -> list[Any]:
    """OpenSearch takes one item wherever it takes a list."""
    return [] if value is None else value if isinstance(value, list) else [value]


def under(value: Any, *keys: str) -> Iterator[dict[str, Any]]:
    """Every object that stands under one of these keys, at any depth."""
    for item in listed(value):
        for key, inner in item.items() if isinstance(item, dict) else ():
            if key in keys:
                yield from (one for one in listed(inner) if isinstance(one, dict))
            yield from under(inner, *keys)


def all_of(filters: Sequence[Query]) -> Query:
    return filters[0] if len(filters) == 1 else {"bool": {"filter": list(filters)}}


def any_of(queries: Sequence[Query], filters: Sequence[Query] = ()) -> Query:
    """The documents that match a query and pass every filter, with the queries' scores added up."""
    if len(queries) == 1:
        return {"bool": {"must": queries[0], "filter": list(filters)}} if filters else queries[0]
    narrowed = {"minimum_should_match": 1, "filter": list(filters)} if filters else {}
    return {"bool": {"should": list(queries)} | narrowed}
