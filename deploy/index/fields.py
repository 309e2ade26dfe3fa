"""Which fields of an index hold a plan's text, how each can be searched, and the text that is embedded."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from deploy.index.numbers import Number
from deploy.index.plan import SPAN, VECTOR, VECTORS, SearchPlan
from deploy.index.scanning import mapped_fields
from deploy.index.state import Index
from searchfit_core.corpus.passages import Windows
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.markup import strip_markup
from searchfit_core.readers.rows import join_parts

logger = logging.getLogger(__name__)

TEXT_TYPES = ("text", "match_only_text", "search_as_you_type")
KEYWORD_TYPES = ("keyword", "wildcard")
WORDS = "searchfit_words"
"""The sub-field in which the words of a keyword field can be matched one by one."""
# What Java's trim removes.
BLANKS = "".join(map(chr, range(33)))


def fitted_plan(source: Index, plan: SearchPlan) -> SearchPlan:
    """The plan with each field under the name that `_source` has for it."""
    stored = source.mappings.get("_source", {})
    if stored.get("enabled") is False or stored.get("includes") or stored.get("excludes"):
        raise SearchfitError(
            f"'{source.name}' does not keep its documents whole in _source, so a copy would lose fields. "
            "Give --index a new name, and load your documents through it."
        )
    fields = dict(mapped_fields(source.mappings))
    if source.state and source.state.joined:
        had = source.state.plan
        return corpus_plan(replace(plan, kept_fields=had.kept_fields, dropped_fields=had.dropped_fields))
    if VECTORS in fields and fields.get(VECTOR, {}).get("type") != "knn_vector":
        raise SearchfitError(f"'{source.name}' has a field '{VECTORS}', a name that searchfit needs.")

    def resolved(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(held for name in names for held in holders(fields, name)))

    plan = replace(
        plan,
        kept_fields=(),
        text_fields=resolved(plan.text_fields),
        markup_fields=resolved(plan.markup_fields),
        repeated_title=plan.repeated_title and holders(fields, plan.repeated_title)[0],
    )
    unknown = [field for field in plan.text_fields if field not in fields]
    if len(unknown) == len(plan.text_fields):
        text = [name for name, field in fields.items() if field.get("type") == "text"]
        raise SearchfitError(
            f"'{source.name}' has none of the fields that the model was tuned on ({', '.join(unknown)}). "
            f"Its text fields are: {', '.join(text) or 'none'}. Name the right ones, or another --index."
        )
    if unknown:
        logger.warning("%s has no field %s", source.name, ", ".join(unknown))
    return plan


def corpus_plan(plan: SearchPlan) -> SearchPlan:
    """A corpus is loaded as `title` and `text`, and its `text` is already joined and free of markup."""
    return replace(
        plan, text_fields=("text",), markup_fields=(), repeated_title=plan.repeated_title and "title"
    )


def holders(fields: dict[str, dict[str, Any]], name: str) -> list[str]:
    """An alias field, a multi-field and the target of `copy_to` get their text from other fields."""
    if fields.get(name, {}).get("type") == "alias":
        return holders(fields, fields[name]["path"])
    parent, _, last = name.rpartition(".")
    if last in fields.get(parent, {}).get("fields", {}):
        return holders(fields, parent)
    return [name, *(other for other, field in fields.items() if name in field.get("copy_to", ()))]


def with_word_fields(mappings: dict[str, Any], plan: SearchPlan) -> dict[str, Any]:
    """The mappings with a text sub-field for each keyword field of the plan that has none.

    An application's own query is left the fields that it had, since it may name them by a wildcard.
    """
    if plan.query.current:
        return mappings
    mappings = deepcopy(mappings)
    fields = dict(mapped_fields(mappings))
    planned = [fields[name] for name in plan.text_fields if name in fields]
    # cross_fields blends the statistics only of fields with one analyser.
    like = next((field for field in planned if field.get("type") == "text"), {})
    analysis = {key: like[key] for key in ("analyzer", "search_analyzer") if key in like}
    for field in planned:
        if field.get("type") in KEYWORD_TYPES and not searchable_as("", field, TEXT_TYPES):
            field.setdefault("fields", {})[WORDS] = {"type": "text"} | analysis
    return mappings


def searchable_as(name: str, field: dict[str, Any], types: Sequence[str]) -> str | None:
    """The name of the field itself or of its first sub-field that is indexed as one of `types`."""
    forms = {name: field} | {f"{name}.{key}": sub for key, sub in field.get("fields", {}).items()}
    return next(
        (key for key, one in forms.items() if one.get("type") in types and one.get("index", True)), None
    )


def nested_path(fields: dict[str, dict[str, Any]], name: str) -> str | None:
    """The innermost nested object that holds this field."""
    paths = [
        path for path, one in fields.items() if one.get("type") == "nested" and name.startswith(f"{path}.")
    ]
    return max(paths, key=len, default=None)


def document_text(source: dict[str, Any], plan: SearchPlan) -> str:
    return join_parts([part for field in plan.text_fields for part in _parts(source, field, plan)])


def document_title(source: dict[str, Any], plan: SearchPlan) -> str:
    return " ".join(_parts(source, plan.repeated_title, plan)) if plan.repeated_title else ""


def document_passages(source: dict[str, Any], plan: SearchPlan) -> list[str]:
    """In the order of the document's vectors. With no spans that fit its text, they are windows of words."""
    text = document_text(source, plan)
    units = text.encode("utf-16-le", "surrogatepass")
    spans = [entry[SPAN] for entry in source.get(VECTORS) or [] if SPAN in entry]
    if spans and 2 * spans[-1][1] == len(units):
        return [units[2 * start : 2 * end].decode("utf-16-le", "replace") for start, end in spans]
    windows = Windows(plan.passage_tokens, plan.passage_overlap)
    return [cut.of(text) for cut in windows.cuts(document_title(source, plan), text)]


def _parts(source: dict[str, Any], field: str, plan: SearchPlan) -> list[str]:
    values = field_values(source, field)
    cleaned = (
        value.strip(BLANKS)
        for value in (map(strip_markup, values) if field in plan.markup_fields else values)
    )
    return [value for value in cleaned if value]


def text_digest(model_id: str, text: str) -> str:
    """What the pipeline stores with a document's vectors, to say which model and text they came from."""
    return hashlib.sha1((model_id + text).encode(errors="replace"), usedforsecurity=False).hexdigest()


def field_values(value: Any, path: str) -> Iterator[str]:
    """The values at a path of objects or lists, or under a key with dots in it."""
    if isinstance(value, list):
        for item in value:
            yield from field_values(item, path)
    elif isinstance(value, dict):
        for key in sorted(value):
            if f"{path}.".startswith(f"{key}."):
                yield from field_values(value[key], path[len(key) + 1 :])
    elif isinstance(value, Number) and not path:
        yield value.copied
    elif value is not None and not path:
        yield value if isinstance(value, str) else json.dumps(value)
