"""The recommended search as a Mustache template, and as a configuration of the Search Relevance Workbench."""

import json
import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from deploy.index.plan import VECTOR, SearchPlan, ServedPlan
from deploy.query.body import FACETED_DEPTH, Body, is_sorted, named_model, recommended_search
from deploy.query.dsl import SEARCH_TEXT, Query, listed, under
from deploy.query.search_pipeline import named_pipeline
from deploy.query.shapes import FIELD_KINDS

MARK = "{{! written by searchfit }}"
PARAMETERS = (
    *("text", "from", "size", "depth", "filter", "post_filter", "aggs"),
    *("sort", "search_after", "_source", "related"),
)
CALLERS_FILTER: Query = {"searchfit": "filter"}
"""Stands in a body where the template takes its `filter` parameter."""
DEPTH_PARAMETER: Query = {"searchfit": "depth"}
GIVEN: Query = {"searchfit": "parameters"}
"""Stands for all of the caller's parameters, which a script can look into as Mustache cannot."""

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
# Among hits that are sorted by a field, a loosely related one would stand as high as any.
_WANTS_RELATED = (
    "def given = params.given; if (given.related != null) { return given.related == true; } "
    "def sort = given.sort; if (sort instanceof List && sort.isEmpty()) { return true; } "
    "if (sort instanceof List) { sort = sort[0]; } "
    "if (sort == null || sort == '') { return !params.sorted; } "
    "return sort == '_score' || sort instanceof Map && sort.containsKey('_score');"
)
_KNOWN_PARAMETERS = (
    "for (def name : params.given.keySet()) { if (!params.known.contains(name)) { throw new "
    "IllegalArgumentException('The template has no parameter ' + name + '. It takes ' + params.known); } } "
    "def fields = params.given._source, related = params.given.related; "
    "if (fields != null && !(fields instanceof List || fields instanceof String)) { "
    "throw new IllegalArgumentException('_source takes a list of fields'); } "
    "if (related != null && !(related instanceof Boolean)) { "
    "throw new IllegalArgumentException('related takes true or false'); } return false;"
)
_NO_SUCH = "searchfit_none"
_PAGE_KEYS = ("from", "size", "post_filter", "aggs", "aggregations", "_source", "script_fields")
# json.dumps puts a key after each brace of its own, so these are inside the application's strings.
_OPENS_A_TAG = re.compile(rf"\{{(?=\{{|{SEARCH_TEXT})")


def self_contained(body: Body, served: ServedPlan) -> Body:
    """The body with its pipeline's definition in place of its name, which a template would ignore."""
    query, body = served.plan.query, named_model(body, served)
    if not isinstance(name := body.get("search_pipeline"), str):
        return body
    if name == query.body.get("search_pipeline"):
        return body | {"search_pipeline": json.loads(query.their_pipeline or "{}")}
    return body | {"search_pipeline": named_pipeline(served, filtering=name == query.pipeline)}


def template_source(served: ServedPlan, shaped: Callable[[Body], Body] = dict) -> str:
    """It takes `PARAMETERS`, of which only `text` is needed. The server escapes that for JSON.

    The model cannot embed a blank text, so that gets the keyword query alone.
    `shaped` changes what hits hold.
    """
    plan = served.plan
    keywords = self_contained(recommended_search(plan.without_model(), [CALLERS_FILTER]).body, served)
    keywords = shaped(keywords)
    whole, rest = keywords, _ranking(keywords, plan.without_model())
    if plan.system.model:
        script = {"source": _WANTS_RELATED, "params": {"given": GIVEN, "sorted": is_sorted(keywords)}}
        search = recommended_search(plan, [CALLERS_FILTER], related=[{"script": {"script": script}}])
        whole = shaped(self_contained(search.body, served))
        rest = _where("text.blank", rest + " ", _ranking(whole, plan) + " ")
    return MARK + "{" + _page(whole, plan) + rest + " }"


def _page(body: Body, plan: SearchPlan) -> str:
    """The keys that are the same for every text, each with a comma after it."""
    page = "".join(
        f'"{key}": {_parameter(key, int(body.get(key, usual)))}, '
        for key, usual in (("from", 0), ("size", 10))
    )
    filters = [*listed(body.get("post_filter")), _parameter_check()]
    late = _text({"bool": {"filter": [CALLERS_FILTER, *filters]}}, plan, "post_filter")
    facets = body.get("aggs", body.get("aggregations"))
    source = body.get("_source")
    rules = source if isinstance(source, dict) else {}
    hidden = [*listed(rules.get("excludes", rules.get("exclude"))), "searchfit_*", *plan.private_fields]
    fields = (
        '"_source": {"includes": [{{#_source}}"{{.}}", {{/_source}}'
        f'"{_NO_SUCH}"], "excludes": {_text(list(dict.fromkeys(hidden)), plan)} }}, '
    )
    return (
        f'{page}"post_filter": {late}, '
        + _where("aggs", f'"aggs": {_ITEM}, ', _entry("aggs", facets, plan))
        + _once("_source", fields, _entry("_source", source, plan))
        + _entry("script_fields", body.get("script_fields"), plan)
    )


def _ranking(body: Body, plan: SearchPlan) -> str:
    """The other keys. OpenSearch refuses a rescorer beside a sort."""
    body = {key: one for key, one in body.items() if key not in _PAGE_KEYS}
    sort, after, rescore = (
        _entry(key, body.pop(key, None), plan) for key in ("sort", "search_after", "rescore")
    )
    depth = _open_depth(body) if plan.system.model else 0
    usual = _where("aggs", str(min(depth, FACETED_DEPTH)), str(depth)) if plan.system.adds_up else depth
    # toJson would write a string with no quotes.
    order = _where("sort.trim", '"{{sort}}"', "{{#toJson}}sort{{/toJson}}")
    return (
        _once("sort", f'"sort": {order}, ', sort)
        + _where("search_after.size", '"search_after": {{#toJson}}search_after{{/toJson}}, ', after)
        + _where("sort", "", rescore)
        + _text(body, plan)[1:-1].replace(json.dumps(DEPTH_PARAMETER), _parameter("depth", usual) + " ")
    )


def _parameter_check() -> Query:
    """Fails on a parameter that the template would ignore.

    It hides no document. A clause with a name is run on each hit of the page, and this one on nothing else.
    """
    script = {"source": _KNOWN_PARAMETERS, "params": {"given": GIVEN, "known": PARAMETERS}}
    never = [{"ids": {"values": [_NO_SUCH]}}, {"script": {"script": script, "_name": _NO_SUCH}}]
    return {"bool": {"must_not": {"bool": {"filter": never}}}}


def _text(value: Any, plan: SearchPlan, filters: str = "filter") -> str:
    """A part of a body as Mustache, in which `CALLERS_FILTER` becomes the parameter `filters`."""
    text = _OPENS_A_TAG.sub(r"\\u007b", json.dumps(value, ensure_ascii=False)).replace(
        SEARCH_TEXT, "{{text}}"
    )
    each = f"{_ITEM}, {_GUARD}" if plan.query.from_corpus else _ITEM
    callers = _FILTER.replace("filter}}", filters + "}}").replace("EACH", each)
    return text.replace(json.dumps(CALLERS_FILTER), callers).replace(json.dumps(GIVEN), _ITEM + " ")


def _entry(key: str, value: Any, plan: SearchPlan) -> str:
    return "" if value is None else f'"{key}": {_text(value, plan)}, '


def _where(name: str, then: str, otherwise: str) -> str:
    sections = (("#", then), ("^", otherwise))
    return "".join("{{" + sign + name + "}}" + text + "{{/" + name + "}}" for sign, text in sections if text)


def _once(name: str, then: str, otherwise: str) -> str:
    """`_where` for a parameter that may be a list, for each of whose items a section would be repeated."""
    return _where(f"{name}.size", then, _where(name, then, otherwise))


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


def _parameter(name: str, default: int | str) -> str:
    return "{{" + name + "}}" + _where(name, "", str(default))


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
