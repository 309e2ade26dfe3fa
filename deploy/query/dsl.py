"""Looking into queries, putting them together, and the place of the user's words in them."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

SEARCH_TEXT = "%SearchText%"
TRIAL_TEXT = "1"
"""To see whether a body works at all. Fields of any type take it."""
Query = dict[str, Any]

_QUERY_STRING_SYNTAX = re.compile(r'[-+=&|!(){}\[\]^"~*?:\\/]|\b(?:AND|OR|NOT)\b')


def has_text(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and SEARCH_TEXT in value


def filled(value: Any, text: str) -> Any:
    """A copy with `text` in place of the placeholder. It goes into strings, so it never becomes JSON."""
    if isinstance(value, dict):
        return {
            key: filled(inner, _literal(text) if key == "query_string" else text)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [filled(item, text) for item in value]
    return value.replace(SEARCH_TEXT, text) if isinstance(value, str) else value


def _literal(text: str) -> str:
    """For `query_string`, which has no way to escape < and >."""
    return _QUERY_STRING_SYNTAX.sub(r"\\\g<0>", re.sub("[<>]", " ", text))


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


def without_inner_hits(query: Query) -> Query:
    """A copy to stand beside the query itself, since the name of inner hits may be given only once."""
    query = deepcopy(query)
    for join in under(query, "nested", "has_child", "has_parent"):
        join.pop("inner_hits", None)
    return query


def all_of(filters: Sequence[Query]) -> Query:
    return filters[0] if len(filters) == 1 else {"bool": {"filter": list(filters)}}


def any_of(queries: Sequence[Query], filters: Sequence[Query] = ()) -> Query:
    """The documents that match a query and pass every filter, with the queries' scores added up."""
    if len(queries) == 1:
        return {"bool": {"must": queries[0], "filter": list(filters)}} if filters else queries[0]
    narrowed = {"minimum_should_match": 1, "filter": list(filters)} if filters else {}
    return {"bool": {"should": list(queries)} | narrowed}
