"""The recommended search with a passage in each hit, in place of the document's text.

A search pipeline puts the vector of the user's words into a script's parameters, and the script picks the
passage. So it needs no inner hits, and a hit that only keywords found has a passage like any other.
"""

import json
import logging
from copy import deepcopy
from typing import Any

from deploy.cluster.calls import ClusterError, Request, escaped, get_if_allowed, send
from deploy.cluster.connection import Client
from deploy.index.chunking import cutting_rules
from deploy.index.ingest_pipeline import markup_rules
from deploy.index.plan import SPAN, VECTOR, VECTORS, SearchPlan, ServedPlan
from deploy.query.body import Body, named_model, recommended_search
from deploy.query.dsl import SEARCH_TEXT, listed, under
from deploy.query.mapping import Fields, fits, source_filter
from deploy.query.passage_script import passage_script
from deploy.query.published import is_withheld
from deploy.query.reach import is_returned
from deploy.query.search_pipeline import (
    REQUEST,
    inline_pipeline,
    is_ours,
    passages_name,
    pipeline_path,
    stored_pipeline,
)
from deploy.query.template import MARK, template_source
from searchfit_core.readers.names import loose

logger = logging.getLogger(__name__)

PASSAGE = "passage"
"""The key in a hit's `fields`. Its one item has the passage's `text`, `section` and `link`."""
ADDRESSES = ("url", "permalink", "link", "canonical_url", "href")
INFERENCE = "ml_inference"
_PARAMETERS = f"script_fields.{PASSAGE}.script.params"
# Each can hold whole documents, or is of no use beside passages.
_LEFT_OUT = ("highlight", "aggs", "aggregations", "suggest", "stored_fields", "script_fields")


def passage_query(served: ServedPlan, alias: str) -> Body:
    body = with_passages(named_model(recommended_search(served.plan).body, served), served.plan)
    return body | ({"search_pipeline": passages_name(alias)} if served.plan.system.model else {})


def passage_requests(served: ServedPlan, alias: str, *, infers: bool = True) -> list[Request]:
    """Store the pipeline that the body names, and the template. Unless it `infers`, words alone choose."""
    plan, name = served.plan, passages_name(alias)
    pipeline = inline_pipeline(served, recommended_search(plan).body["query"])
    if not plan.system.model:  # It would keep a model that has been rolled back from being removed.
        pipeline = {"description": "searchfit: unused while the search has no model"}
    elif infers and plan.reader:
        pipeline[REQUEST].append({INFERENCE: _inference(served.model_id, prefixed=plan.reader.prefixed)})

    def shaped(body: Body) -> Body:
        has_model = plan.system.model and any(under(body["query"], VECTOR))
        return with_passages(body, plan) | ({"search_pipeline": pipeline} if has_model else {})

    script = {"script": {"lang": "mustache", "source": template_source(served, shaped)}}
    return [
        Request("PUT", pipeline_path(name), pipeline),
        Request("PUT", passage_template_path(alias), script),
    ]


def publish_passages(client: Client, alias: str, served: ServedPlan) -> bool:
    """Gives whether they were stored. A cluster that refuses them still serves the usual search."""
    name = passages_name(alias)
    pipeline, template = passage_requests(served, alias)
    found = stored_pipeline(client, name), _stored_template(client, alias)
    if (found[0] and not is_ours(found[0])) or (found[1] and not found[1].startswith(MARK)):
        logger.warning("The pipeline or script '%s' is not searchfit's, so no passages are served.", name)
        return False
    try:
        try:
            send(client, pipeline)
        except ClusterError as error:
            if error.status != 400 or INFERENCE not in str(error):
                raise
            logger.info("This cluster has no %s processor, so words alone choose a passage.", INFERENCE)
            pipeline, template = passage_requests(served, alias, infers=False)
            send(client, pipeline)
        if may_store := bool(found[1]) or not is_withheld(client, alias):
            send(client, template)
        return may_store
    except ClusterError as error:
        if error.status not in (400, 403):
            raise
        stays = " The earlier one stays, with its own filters." if any(found) else ""
        logger.warning("The passage search '%s' was not stored. %s%s", name, error, stays)
        return False


def passage_template(client: Client, alias: str) -> str | None:
    """The template's id, if it exists and is ours."""
    return passages_name(alias) if _stored_template(client, alias).startswith(MARK) else None


def passage_template_path(alias: str) -> str:
    return f"/_scripts/{escaped(passages_name(alias))}"


def _stored_template(client: Client, alias: str) -> str:
    return (get_if_allowed(client, passage_template_path(alias)) or {}).get("script", {}).get("source", "")


def with_passages(body: Body, plan: SearchPlan) -> Body:
    """A search of this plan with the same hits, and passages for their text."""
    source, body = source_filter(body), deepcopy(body)
    needed = [  # By a reranker or another response processor.
        name
        for _, options in plan.query.processors("response")
        for name in (options.get("field"), *options.get("context", {}).get("document_fields", []))
    ]
    title = plan.repeated_title if len(plan.text_fields) > 1 else None
    whole = [name for name in plan.text_fields if name not in (title, *needed)]
    for key in ("fields", "docvalue_fields"):
        if kept := [one for one in listed(body.pop(key, None)) if not _fetches(one, whole)]:
            body[key] = kept
    body.get("collapse", {}).pop("inner_hits", None)
    script = {"source": passage_script(strips_markup=bool(plan.markup_fields)), "params": _parameters(plan)}
    return {key: one for key, one in body.items() if key not in _LEFT_OUT} | {
        "_source": _without(source, whole),
        "script_fields": {PASSAGE: {"script": script}},
    }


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
