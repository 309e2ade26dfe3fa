"""Limiting the model to the documents and the fields that the application's query reaches."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from deploy.index.fields import nested_path
from deploy.index.plan import SearchPlan
from deploy.query.body import listing
from deploy.query.dsl import SEARCH_TEXT, Query, has_text, listed, under
from deploy.query.filters import NOTHING, Reach, is_searched_under, model_reach
from deploy.query.mapping import Fields
from deploy.query.shapes import FIELD_KINDS, USUAL_FORM, Group, Node, children, nodes, parse
from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names

NUMBERS = ("long", "integer", "short", "byte", "double", "float", "half_float", "scaled_float")


def within_reach(plan: SearchPlan, fields: Fields) -> tuple[SearchPlan, Reach | None]:
    """The plan with only those text fields that the application searches or returns, which may be none."""
    tree, embedded = _tree(plan), plan.text_fields
    while True:
        reach = model_reach(tree, fields, embedded)
        searched = reach.searched if reach else set()
        kept = tuple(name for name in embedded if name in searched or is_returned(plan, fields, name))
        if kept == embedded:
            break
        embedded = kept
    title = plan.repeated_title
    return replace(
        plan,
        text_fields=kept,
        markup_fields=tuple(name for name in plan.markup_fields if name in kept),
        repeated_title=title if title in kept or plan.query.from_corpus else None,
    ), reach


def is_returned(plan: SearchPlan, fields: Fields, name: str) -> bool:
    """Whether hits show the field. One that a response processor moves, overwrites or removes may not."""
    touched = [
        options.get(key) or options.get("by_field", {}).get(key)
        for _, options in plan.query.processors("response")
        for key in ("target_field", *(["field"] if "target_field" in options else []))
    ]
    hidden = any(one and f"{name}.".startswith(f"{one}.") for one in touched)
    return not hidden and fields.returned(plan.query.body, name)


def may_identify(plan: SearchPlan, fields: Fields, form: str) -> bool:
    """Whether an exact match on this keyword field tells a caller no more than the application does."""
    source, tree = fields.sources(form)[0], _tree(plan)
    return (
        source in plan.text_fields
        or is_returned(plan, fields, source)
        or is_searched_under(tree, fields, source, json.loads(plan.query.filters or "[]"))
    )


def no_field_left(plan: SearchPlan, fields: Fields) -> SearchfitError:
    """For a plan of which `within_reach` keeps no field."""
    every = tuple(name for name in fields.mapped if fields.has_words(name) or _has_sub_field(fields, name))
    usable = within_reach(replace(plan, text_fields=every), fields)[0].text_fields
    remedy = f"Embed fields that it does, with --index-fields: {', '.join(usable)}."
    return SearchfitError(
        f"The current query neither searches nor returns {', '.join(plan.text_fields)}, so the model must "
        "not find documents by that. "
        + (remedy if usable else "Search a text field in the query, and name it with --index-fields.")
    )


def refuse_no_part(plan: SearchPlan) -> None:
    """Refuse a fitted plan whose query leaves the model nothing that it could safely find."""
    if plan.query.filters is None:
        raise SearchfitError(
            f"The current query looks for {SEARCH_TEXT} in no text field, so the model would show documents "
            f"that only an exact value finds. Search words too, as in {USUAL_FORM}, or deploy with "
            "--neural-weight 0."
        )
    if NOTHING in json.loads(plan.query.filters):
        clauses = (one.query for one in nodes(_tree(plan)) if not children(one))
        raise SearchfitError(
            f"The current query needs more of these clauses to match than the model can stand in for: "
            f"{listing([one for one in clauses if has_text(one)])}. Make each that is not a plain word "
            "search an alternative, in a bool query's should, or deploy with --neural-weight 0."
        )


def refuse_dropped_fields(body: dict[str, Any], fields: Fields) -> None:
    """For an index that is made from a file, where `must_not` on an unknown field would pass everything."""
    queries = [body["query"], body.get("post_filter")]
    named = [str(clause.get("field")) for clause in under(queries, "exists")]
    named += [key for clause in under(queries, *FIELD_KINDS) for key in clause if key != "boost"]
    if unknown := [name for name in named if name not in fields.forms and not name.startswith("_")]:
        raise SearchfitError(
            f"The current query names the field '{unknown[0]}', but an index made from these files "
            f"keeps only {names.listed(fields.forms)}. Add the field to the files, or load the documents "
            "into an index of your own and give --index that one."
        )


def has_root_filter(filters: list[Query], fields: Fields) -> bool:
    """Whether a required filter is one that k-NN before 3.5 can prove to be on a field of the document."""
    plain = (one for one in filters if not any(under(one, "nested")))
    return any(_is_on_the_root(clause, fields) for clause in _required(plain))


def _tree(plan: SearchPlan) -> Node:
    """A `post_filter` holds for the model's hits by itself, unless the text can open it."""
    body = plan.query.body
    query = parse(body["query"])
    if not has_text(late := body.get("post_filter")):
        return query
    return Group({"bool": {"must": [body["query"], late]}}, (query, parse(body["post_filter"])))


def _has_sub_field(fields: Fields, name: str) -> bool:
    return any(fields.has_words(f"{name}.{key}") for key in fields.mapped[name].get("fields", {}))


def _required(filters: Any) -> Iterator[Query]:
    for clause in filters:
        if options := clause.get("bool"):
            yield from _required(listed(options.get("must")) + listed(options.get("filter")))
        else:
            yield clause


def _is_on_the_root(clause: Query, fields: Fields) -> bool:
    types = {"term": ("keyword", "boolean", *NUMBERS), "terms": ("keyword",), "range": NUMBERS}
    ((kind, options),) = clause.items()
    return any(
        fields.type_of(name) in types.get(kind, ())
        and fields.forms[name].get("index", True)
        and not (name.startswith("_") or nested_path(fields.mapped, name))
        and not (isinstance(value, dict) and value.get("case_insensitive"))
        for name, value in options.items()
    )
