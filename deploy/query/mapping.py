"""Which of an index's fields a search looks into, which it gives back, and which name a document."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from deploy.cluster.connection import Client
from deploy.index.fields import TEXT_TYPES, field_values, holders, nested_path, searchable_as
from deploy.index.plan import SearchPlan
from deploy.index.scanning import mapped_fields, search_hits
from deploy.index.state import Index
from deploy.query.dsl import Query, listed
from deploy.query.shapes import Words, nodes, parse

# The sub-fields that a search_as_you_type field has without their being mapped.
IMPLICIT_SUB_FIELD = re.compile(r"\._(\dgram|index_prefix)$")
SAMPLED_DOCUMENTS = 500
SHUFFLED: Query = {"function_score": {"random_score": {"seed": 0, "field": "_seq_no"}}}
# One word, or a few with a digit among them.
CODE = re.compile(r"\S+|(?=.*\d)\S+( \S+){1,2}")


def fits(name: str, pattern: str) -> bool:
    """OpenSearch's patterns know only the star."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name))


@dataclass(frozen=True)
class Fields:
    """An index's fields, with their sub-fields.

    Attributes:
        default: The setting of what a query searches if it names no field.
        blanks: Some documents have text fields with no word in them.
    """

    mappings: dict[str, Any]
    default: str | list[str] | None = None
    blanks: bool = False

    @cached_property
    def mapped(self) -> dict[str, dict[str, Any]]:
        return dict(mapped_fields(self.mappings))

    @cached_property
    def forms(self) -> dict[str, dict[str, Any]]:
        """Every name that a query can use. An alias field has the mapping of the field that it stands for."""
        subs = {
            f"{name}.{key}": sub
            for name, field in self.mapped.items()
            for key, sub in field.get("fields", {}).items()
        }
        every = self.mapped | subs
        return {name: every.get(field.get("path", name), field) for name, field in every.items()}

    def type_of(self, name: str) -> str | None:
        return self.forms.get(name, {}).get("type")

    def has_words(self, name: str) -> bool:
        field = self.forms.get(name, {})
        return field.get("type") in (*TEXT_TYPES, "semantic") and field.get("analyzer") != "keyword"

    def searched(self, patterns: Iterable[str], scope: str | None) -> list[str]:
        """The indexed fields that these names reach from the root, or from inside the nested `scope`."""
        wanted = [IMPLICIT_SUB_FIELD.sub("", one) for one in patterns] or listed(self.default) or ["*"]
        return [
            name
            for name, field in self.forms.items()
            if any(fits(name, one) for one in wanted)
            and field.get("index", True)
            and field.get("type") not in (None, "object", "nested")
            and self._in_scope(name, scope)
        ]

    def sources(self, name: str) -> list[str]:
        """The fields of `_source` whose values are indexed under this name."""
        return holders(self.mapped, name)

    def present(self, name: str, scope: str | None, *, with_words: bool = False) -> Query:
        """Matches what has a value in this field. Only a wildcard tells an empty text from a full one."""
        query: Query = (
            {"wildcard": {name: "*"}} if with_words and self.blanks else {"exists": {"field": name}}
        )
        path = nested_path(self.mapped, name)
        return query if path in (None, scope) else {"nested": {"path": path, "query": query}}

    def returned(self, body: dict[str, Any], name: str) -> bool:
        """Whether the hits of this search show a field of `_source`."""

        def patterns(key: str) -> list[str]:
            return [one["field"] if isinstance(one, dict) else one for one in listed(body.get(key))]

        field = self.mapped.get(name, {})
        fetched = patterns("fields") + (patterns("stored_fields") if field.get("store") else [])
        if field.get("type") == "keyword" and not field.keys() & {"ignore_above", "normalizer"}:
            fetched += patterns("docvalue_fields")
        return any(fits(name, pattern) for pattern in fetched) or _in_source(source_filter(body), name)

    def _in_scope(self, name: str, scope: str | None) -> bool:
        path = nested_path(self.mapped, name)
        if not path or path == scope:
            return path == scope
        field = self.mapped[path]
        in_parent = field.get("include_in_parent") and nested_path(self.mapped, path) == scope
        return bool(in_parent or (field.get("include_in_root") and not scope))


def source_filter(holder: dict[str, Any]) -> Any:
    """The `_source` of a search or of inner hits. Stored fields and script fields turn its default off."""
    plain = "stored_fields" not in holder and not holder.get("script_fields")
    return holder.get("_source", plain or "_source" in listed(holder.get("stored_fields")))


def _in_source(source: Any, name: str) -> bool:
    if isinstance(source, bool):
        return source
    rules = source if isinstance(source, dict) else {"includes": source}
    parts = name.split(".")
    paths = [".".join(parts[: end + 1]) for end in range(len(parts))]
    includes, excludes = (
        listed(rules.get(f"{key}s")) + listed(rules.get(key)) for key in ("include", "exclude")
    )

    def named(patterns: list[str]) -> bool:
        return any(fits(path, pattern) for path in paths for pattern in patterns)

    return (not includes or named(includes)) and not named(excludes)


def sampled_codes(client: Client, index: Index, plan: SearchPlan) -> dict[str, list[tuple[str, str]]]:
    """The identifier fields, each with the ids and values of some documents.

    They are the searched fields that are indexed as keywords, and whose values are short and mostly differ.
    """
    fields = dict(mapped_fields(index.mappings))
    clauses = nodes(parse(plan.query.body["query"])) if plan.query.current else ()
    names = [*plan.text_fields, *(name for one in clauses if isinstance(one, Words) for name in one.fields)]
    exact = {
        name: form
        for name in (name if name in fields else name.rpartition(".")[0] for name in names)
        if name in fields and not nested_path(fields, name)
        if (form := searchable_as(name, fields[name], ("keyword",)))
    }
    if not exact:
        return {}
    body = {"size": SAMPLED_DOCUMENTS, "query": SHUFFLED, "_source": list(exact)}
    hits = search_hits(client, index.name, body)
    found = {}
    for name, form in exact.items():
        values = [(hit["_id"], one) for hit in hits for one in field_values(hit.get("_source"), name) if one]
        codes = [(key, value) for key, value in values if CODE.fullmatch(value)]
        if 2 * len({code for _, code in codes}) > len(values):
            found[form] = codes
    return found
