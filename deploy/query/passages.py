"""The recommended search with a passage in each hit, in place of the document's text.

A search pipeline puts the vector of the user's words into a script's parameters, and the script picks the
passage. So it needs no inner hits, and a hit that only keywords found has a passage like any other.
"""

import json
from copy import deepcopy
from typing import Any

from deploy.index.chunking import cutting_rules
from deploy.index.ingest_pipeline import markup_rules
from deploy.index.plan import SPAN, VECTORS, SearchPlan, ServedPlan
from deploy.query.body import Body, recommended_search
from deploy.query.dsl import SEARCH_TEXT, listed
from deploy.query.mapping import Fields, fits, source_filter
from deploy.query.passage_script import passage_script
from deploy.query.reach import is_returned
from deploy.query.search_pipeline import FUSION, REQUEST, Pipeline, named_pipeline, published_name
from searchfit_core.readers.names import loose

PASSAGE = "passage"
"""The key in a hit's `fields`. Its one item has the passage's `text`, `section` and `link`."""
ADDRESSES = ("url", "permalink", "link", "canonical_url", "href")
INFERENCE = "ml_inference"
_PARAMETERS = f"script_fields.{PASSAGE}.script.params"
# Each can hold whole documents, or is of no use beside passages.
_LEFT_OUT = ("highlight", "aggs", "aggregations", "suggest", "stored_fields", "script_fields")


def passages_name(alias: str) -> str:
    """Of the stored template, and of the search pipeline that the body names."""
    return f"{published_name(alias)}-passages"


def passage_query(plan: SearchPlan, alias: str) -> Body:
    return with_passages(recommended_search(plan).body, plan) | {"search_pipeline": passages_name(alias)}


def with_passages(body: Body, plan: SearchPlan) -> Body:
    """A search of this plan with the same hits, and passages for their text. It lacks `passage_pipeline`."""
    source, body = source_filter(body), deepcopy(body)
    # A response processor would fail without the field that it reads.
    needed = [options.get("field") for _, options in plan.query.processors("response")]
    title = plan.repeated_title if len(plan.text_fields) > 1 else None
    whole = [name for name in plan.text_fields if name not in (title, *needed)]
    for key in ("fields", "docvalue_fields"):
        if kept := [one for one in listed(body.pop(key, None)) if not _fetches(one, whole)]:
            body[key] = kept
    body.get("collapse", {}).pop("inner_hits", None)
    if "query_context" in body.get("ext", {}).get("rerank", {}):
        del body["ext"]["rerank"]
    script = {"source": passage_script(strips_markup=bool(plan.markup_fields)), "params": _parameters(plan)}
    return {key: one for key, one in body.items() if key not in _LEFT_OUT} | {
        "_source": _without(source, whole),
        "script_fields": {PASSAGE: {"script": script}},
    }


def passage_pipeline(served: ServedPlan, *, infers: bool = True) -> Pipeline:
    """The search's own, less a reranker that reads the documents. Unless it `infers`, words choose."""
    plan = served.plan
    pipeline = named_pipeline(served, filtering=plan.system.is_keywords_alone)
    if "hybrid" not in recommended_search(plan).body["query"]:
        del pipeline[FUSION]
    if responses := pipeline.get("response_processors"):
        pipeline["response_processors"] = [
            one for one in responses if "ml_opensearch" not in one.get("rerank", {})
        ]
    if infers and plan.system.model and plan.reader:
        pipeline[REQUEST].append({INFERENCE: _inference(served.model_id, prefixed=plan.reader.prefixed)})
    return pipeline


def _inference(model_id: str, *, prefixed: bool) -> dict[str, Any]:
    """The text stands in a list, which the processor writes as JSON. A bare string would go unescaped."""
    request = {"text_docs": "TEXTS", "return_number": True, "target_response": ["sentence_embedding"]}
    kind = {"parameters": {"content_type": "query"}} if prefixed else {}
    return {
        "model_id": model_id,
        "function_name": "text_embedding",
        "model_input": json.dumps(request | kind).replace('"TEXTS"', "${input_map.search}"),
        "input_map": [{"search": f"{_PARAMETERS}.search"}],
        "output_map": [{f"{_PARAMETERS}.vector": "$.inference_results[0].output[0].data"}],
        "full_response_path": True,
        "ignore_failure": True,  # As it fails for a blank text.
    }


def _parameters(plan: SearchPlan) -> dict[str, Any]:
    """The script reads all of `_source`, so it is told only of fields that the application's hits show."""

    def is_shown(name: str) -> bool:
        return is_returned(plan, Fields({}), name) and name not in plan.private_fields

    spelled = {loose(name): name for name, _ in plan.kept_fields}
    title = plan.repeated_title
    return {
        "search": [SEARCH_TEXT],
        "vector": [],
        "fields": list(filter(is_shown, plan.text_fields)),
        "title": title if title and is_shown(title) else None,
        "addresses": list(filter(is_shown, (spelled.get(loose(name), name) for name in ADDRESSES))),
        "markup": markup_rules(plan),
        "rules": cutting_rules(plan),
        "vectors": VECTORS,
        "span": SPAN,
        "cosine": plan.reader.cosine if plan.reader else True,
        "by_words": not plan.system.model or plan.system.model_weight < 1,
    }


def _fetches(item: str | dict[str, Any], names: list[str]) -> bool:
    pattern = item["field"] if isinstance(item, dict) else item
    return any(fits(name, pattern) or pattern.startswith(f"{name}.") for name in names)


def _without(source: Any, names: list[str]) -> Any:
    """A `_source` filter that also leaves out these fields."""
    if source is False:
        return False
    rules = source if isinstance(source, dict) else {} if source is True else {"includes": listed(source)}
    key = "exclude" if "exclude" in rules else "excludes"
    return rules | {key: list(dict.fromkeys([*listed(rules.get(key)), VECTORS, *names]))}
