"""The keyword query for an application that has given none, fitted to how each field is mapped."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from deploy.index.plan import SearchPlan
from deploy.index.scanning import mapped_fields
from deploy.query.clauses import any_of
from deploy.query.text import SEARCH_TEXT, Query

TEXT_TYPES = ("text", "match_only_text", "search_as_you_type")
KEYWORD_TYPES = ("keyword", "wildcard")
WORDS = "searchfit_words"
"""The sub-field in which the words of a keyword field can be matched one by one."""


def match_words(fields: Sequence[str]) -> Query:
    if len(fields) == 1:
        return {"match": {fields[0]: {"query": SEARCH_TEXT}}}
    options = {"query": SEARCH_TEXT, "fields": list(fields), "type": "cross_fields", "lenient": True}
    return {"multi_match": options}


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


def keyword_query(mappings: dict[str, Any], names: Sequence[str]) -> Query:
    """Words go to text fields and sub-fields, and into nested objects. Others can match only the whole."""
    fields = dict(mapped_fields(mappings))
    by_path, whole = defaultdict(list), []
    for name in names:
        field = fields.get(name, {"type": "text"})
        if found := searchable_as(name, field, TEXT_TYPES):
            by_path[nested_path(fields, name)].append(found)
        elif field.get("type") not in (None, "nested") and field.get("index", True):
            whole.append({"match": {name: {"query": SEARCH_TEXT, "lenient": True}}})
    queries = [
        {"nested": {"path": path, "score_mode": "max", "query": match_words(found)}}
        if path
        else match_words(found)
        for path, found in by_path.items()
    ]
    return any_of(queries + whole or [{"match_none": {}}])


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
