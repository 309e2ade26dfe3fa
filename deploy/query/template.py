"""The recommended search as a Mustache template, and as a configuration of the Search Relevance Workbench."""

import json
import re
from copy import deepcopy
from typing import Any

from deploy.index.plan import VECTOR, SearchPlan, ServedPlan
from deploy.query.body import Body, recommended_search
from deploy.query.dsl import SEARCH_TEXT, Query, under
from deploy.query.search_pipeline import named_pipeline
from deploy.query.shapes import FIELD_KINDS

MARK = "{{! written by searchfit }}"
CALLERS_FILTER: Query = {"searchfit": "filter"}
"""Stands in a body where the template takes its `filter` parameter."""
DEPTH_PARAMETER: Query = {"searchfit": "depth"}

# A section runs once for an object, and once for each item of a list.
_FILTER = '{"bool": {"filter": [{{#filter}}EACH, {{/filter}}{"match_all": {} }] } }'
_ITEM = "{{#toJson}}.{{/toJson}}"
# A clause on an unknown field matches nothing, so under `must_not` it would pass every document.
_KNOWN_FIELDS = (
    "void need(def field, Map doc) { if (field != 'boost' && field != '_name' && !doc.containsKey(field)) { "
    "throw new IllegalArgumentException('The index does not keep the field ' + field); } } "
    "void check(def value, List kinds, Map doc) { "
    "if (value instanceof List) { for (def item : value) { check(item, kinds, doc); } } "
    "else if (value instanceof Map) { for (def key : value.keySet()) { def inner = value[key]; "
    "if (key == 'exists') { need(inner.field, doc); } "
    "else if (kinds.contains(key)) { for (def field : inner.keySet()) { need(field, doc); } } "
    "else { check(inner, kinds, doc); } } } } "
    "check(params.filter, params.kinds, doc); return true;"
)
_GUARD = json.dumps(
    {
        "script": {
            "script": {"source": _KNOWN_FIELDS, "params": {"filter": "ITEM", "kinds": sorted(FIELD_KINDS)}}
        }
    }
).replace('"ITEM"', _ITEM)
# json.dumps puts a key after each brace of its own, so these are inside the application's strings.
_OPENS_A_TAG = re.compile(rf"\{{(?=\{{|{SEARCH_TEXT})")


def self_contained(body: Body, served: ServedPlan) -> Body:
    """The body with its pipeline's definition in place of its name, which a template would ignore."""
    query = served.plan.query
    if not isinstance(name := body.get("search_pipeline"), str):
        return body
    if name == query.body.get("search_pipeline"):
        return body | {"search_pipeline": json.loads(query.their_pipeline or "{}")}
    return body | {"search_pipeline": named_pipeline(served, filtering=name == query.pipeline)}


def template_source(served: ServedPlan) -> str:
    """It takes `text`, which the server escapes for JSON, and optionally `from`, `size`, `depth`, `filter`.

    The model cannot embed a blank text, so that gets the keyword query alone.
    """
    keywords = _source(served, served.plan.without_model())
    if not served.plan.system.model:
        return MARK + keywords
    whole = _source(served, served.plan)
    return (
        MARK + "{{#text.blank}}" + keywords + " {{/text.blank}}{{^text.blank}}" + whole + " {{/text.blank}}"
    )


def _source(served: ServedPlan, plan: SearchPlan) -> str:
    body = self_contained(recommended_search(plan, [CALLERS_FILTER]).body, served)
    page = {"from": body.pop("from", 0), "size": body.pop("size", 10)}
    depth = _open_depth(body) if plan.system.model else 0
    rest = _OPENS_A_TAG.sub(r"\\u007b", json.dumps(body, ensure_ascii=False)).replace(SEARCH_TEXT, "{{text}}")
    each = f"{_ITEM}, {_GUARD}" if plan.query.from_corpus else _ITEM
    rest = rest.replace(json.dumps(CALLERS_FILTER), _FILTER.replace("EACH", each))
    rest = rest.replace(json.dumps(DEPTH_PARAMETER), _parameter("depth", depth) + " ")
    return (
        "{" + "".join(f'"{key}": {_parameter(key, int(value))}, ' for key, value in page.items()) + rest[1:]
    )


def _open_depth(body: Body) -> int:
    """Put the `depth` parameter in place of the hits that each part gives, and return its default."""
    places: list[tuple[dict[str, Any], str]] = [
        (one, "k") for one in under(body["query"], VECTOR) if "k" in one
    ]
    if hybrid := body["query"].get("hybrid"):
        places.append((hybrid, "pagination_depth"))
    depth = max((holder[key] for holder, key in places), default=0)
    for holder, key in places:
        holder[key] = DEPTH_PARAMETER
    return depth


def _parameter(name: str, default: int) -> str:
    return "{{NAME}}{{^NAME}}".replace("NAME", name) + f"{default}{{{{/{name}}}}}"


def search_configuration(body: Body, alias: str, model_id: str) -> dict[str, Any]:
    """It names the model, because the Workbench wraps a query where no pipeline can reach into it."""
    body = deepcopy(body)
    for clause in under(body["query"], VECTOR):
        clause["model_id"] = model_id
    named = (
        {"searchPipeline": body.pop("search_pipeline")}
        if isinstance(body.get("search_pipeline"), str)
        else {}
    )
    return {"name": f"searchfit {model_id}"[:50], "index": alias, "query": json.dumps(body)} | named
