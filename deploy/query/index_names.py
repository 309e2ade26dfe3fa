"""Clauses that name an index, whose meaning would change on a copy with another name."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from deploy.cluster.calls import escaped, get_if_allowed
from deploy.cluster.connection import Client
from deploy.query.dsl import Query, listed, under
from deploy.query.mapping import fits
from deploy.query.shapes import refusal, shown

INDEX_FIELD = "_index"
MENTION = re.compile(r"(?<![\w.])_index(?!\w)")


@dataclass(frozen=True)
class IndexNames:
    """A condition on `_index` holds for an index's own name and for those of its aliases.

    Attributes:
        before: The names under which the application has searched these documents.
        after: The aliases of the new index.
        pattern: What the name of every index that we build for the alias fits.
    """

    before: Collection[str]
    after: Collection[str]
    pattern: str

    def adapted(self, value: Any) -> Any:
        """A copy in which each condition on `_index` holds on our indexes if and only if it did before."""
        if isinstance(value, list):
            return [self.adapted(item) for item in value]
        if not isinstance(value, dict):
            return value
        if (patterns := _patterns(value)) is None:
            _refuse_other_uses(value)
            return {key: self.adapted(inner) for key, inner in value.items()}
        held, holds = (
            any(fits(name, pattern) for name in names for pattern in patterns)
            for names in (self.before, [*self.after, self.pattern.replace("*", "0")])
        )
        ours = {"wildcard": {INDEX_FIELD: self.pattern}}
        if held == holds:
            return value
        return {"bool": {"should": [value, ours]} if held else {"must": value, "must_not": ours}}

    def check_unchanged(self, query: Any, place: str) -> None:
        """For a query that goes on running as it is, where we cannot adapt it."""
        if self.adapted(query) != query:
            raise refusal(
                f"a condition on _index {place}, which would not hold alike on a copy named {self.pattern}",
                f"Name the alias in it: {shown({'terms': {INDEX_FIELD: sorted(self.after)}})}",
            )


def check_lookups(query: Any, left_behind: str, alias: str) -> None:
    """A filter that reads its terms from the index that takes no more writes would never change again."""
    for clause in under(query, "terms"):
        if any(isinstance(one, dict) and one.get("index") == left_behind for one in clause.values()):
            raise refusal(
                f"a terms lookup in '{left_behind}', which later writes will not reach",
                f"Look the terms up through the alias '{alias}', or in an index of their own.",
            )


def refuse_other_alias(client: Client, searched: str, served: str) -> None:
    """The application's request names `searched`, whose filter or routing the served alias would lack."""
    found = get_if_allowed(client, f"/_alias/{escaped(searched)}") or {}
    for entry in found.values():
        for name, properties in entry["aliases"].items():
            if name != served and properties.keys() & {"filter", "search_routing"}:
                raise refusal(
                    f"the alias '{name}' in its request, whose filter or routing '{served}' lacks",
                    f"Give --index {name}, or put that filter in the query.",
                )


def _patterns(clause: Query) -> list[str] | None:
    """The names that a term, terms, match, prefix or wildcard clause on `_index` asks for."""
    if len(clause) != 1:
        return None
    ((kind, options),) = clause.items()
    if kind not in ("term", "terms", "match", "match_phrase", "prefix", "wildcard"):
        return None
    if not isinstance(options, dict) or INDEX_FIELD not in options:
        return None
    value = options[INDEX_FIELD]
    if isinstance(value, dict):
        value = next((value[key] for key in ("value", "query", "wildcard") if key in value), None)
    return None if value is None else [f"{one}*" if kind == "prefix" else str(one) for one in listed(value)]


def _refuse_other_uses(clause: Query) -> None:
    """A script, a query string or another kind of clause that reads `_index`."""
    texts = (clause.get(key) for key in ("script", "source", "query", "field", "default_field"))
    lookup = isinstance(clause.get(INDEX_FIELD), dict)
    if lookup or any(isinstance(text, str) and MENTION.search(text) for text in texts):
        raise refusal(f"a use of _index in {shown(clause)}", "Write it as a term or terms clause on _index.")
