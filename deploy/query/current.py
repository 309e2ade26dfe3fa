"""Reading --current-query, and checking what stands around its query: keys, URL parameters and processors."""

import io
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from deploy.index.plan import KEPT, VECTORS
from deploy.query.dsl import SEARCH_TEXT, has_text, listed, under
from deploy.query.shapes import Fixed, check_threshold, has_words, names, nodes, parse, refusal, shown
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.file import File

MAX_BYTES = 1_000_000
EXAMPLE = json.dumps({"query": {"match": {"title": SEARCH_TEXT}}})
# As Dev Tools has it above a body.
REQUEST_LINE = re.compile(r"\A\s*(?:GET|POST) +/?(?:([^\s/]+)/)?_search/?(?:\?(\S*))?(?!\S)")
# The Workbench's other placeholders: in its Mustache form, and from version 3.10.
WORKBENCH_TEXT = re.compile(r"\{\{\s*queryText\s*\}\}|%queryText%")
BODY_KEYS = names(
    "query post_filter min_score from size sort search_after collapse rescore indices_boost aggs "
    "aggregations suggest highlight _source stored_fields docvalue_fields fields script_fields derived "
    "version seq_no_primary_term explain profile stats timeout track_scores track_total_hits "
    "include_named_queries_score search_pipeline ext"
)
EXTENSIONS = names("rerank ubi generative_qa_parameters")

# Parameters of the URL that a body has a key for, and those that change no hit.
SINGLE_PARAMETERS = names(
    "search_pipeline from size timeout explain version seq_no_primary_term track_scores track_total_hits "
    "include_named_queries_score"
)
LIST_PARAMETERS = names("stored_fields docvalue_fields stats")
SOURCE_PARAMETERS = names("_source _source_includes _source_excludes")
HARMLESS_PARAMETERS = names(
    "pretty human error_trace format typed_keys rest_total_hits_as_int request_cache search_type preference "
    "ignore_unavailable allow_no_indices expand_wildcards allow_partial_search_results batched_reduce_size "
    "max_concurrent_shard_requests pre_filter_shard_size cancel_after_time_interval phase_took"
)
PARAMETER_REMEDIES = {
    "routing": "Filter by the field that decides the routing, and pass routing with the template too.",
    "filter_path": "Name the fields that hits may show in the body's _source.",
}

PROCESSORS = {
    "request_processors": names(
        "filter_query neural_query_enricher neural_sparse_two_phase_processor oversample"
    ),
    "phase_results_processors": names("normalization-processor score-ranker-processor"),
    "response_processors": names(
        "rename_field truncate_hits collapse sort split rerank hybrid_score_explanation "
        "retrieval_augmented_generation"
    ),
}


@dataclass(frozen=True)
class CurrentQuery:
    body: dict[str, Any]
    """With the search pipeline and the other parameters of the request's URL in it."""
    index: str | None = None
    """What the application searches, if the file says."""

    def keeping(self, texts: Iterable[str]) -> "CurrentQuery":
        """With searches that it is to answer alone."""
        return replace(self, body=self.body | {KEPT: sorted({text.strip().lower() for text in texts})})


def read_current_query(source: str | Path | Mapping[str, Any]) -> CurrentQuery:
    """From a file, or from Python as the file's JSON."""
    name, request = "--current-query", None
    if isinstance(source, Mapping):
        text = json.dumps(dict(source))
    else:
        name, text = str(source), _text(Path(source))
        if request := REQUEST_LINE.match(text):
            text = "\n" * request[0].count("\n") + text[request.end() :]
    value = _only_configuration(name, _parsed(name, WORKBENCH_TEXT.sub(SEARCH_TEXT, text)))
    if isinstance(value.get("query"), str):
        body, index = _parsed(name, value["query"]), value.get("index")
        if pipeline := value.get("searchPipeline"):
            body["search_pipeline"] = pipeline
    elif request:
        body, index = with_url_parameters(value, request[2] or ""), request[1]
    else:
        body, index = value, None
    _check(name, body)
    return CurrentQuery(body, None if index == "_all" else index)


def _text(path: Path) -> str:
    if not path.exists() or path.is_dir():
        raise SearchfitError(f"--current-query: there is no file {path}.")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SearchfitError(f"{path} has over {MAX_BYTES:,} bytes. --current-query takes one search body.")
    return File(str(path), lambda: io.BytesIO(data)).text


def _parsed(name: str, text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SearchfitError(
            f"{name} is not valid JSON ({error}). It needs a search body such as {EXAMPLE}"
        ) from error
    if not isinstance(value, dict):
        raise SearchfitError(f"{name} is not a JSON object. It needs one search body, such as {EXAMPLE}")
    return value


def _only_configuration(name: str, value: dict[str, Any]) -> dict[str, Any]:
    """The Workbench gives a stored configuration as the hit of a search."""
    if "hits" not in value:
        return value
    found = list(under(value["hits"], "_source"))
    if len(found) != 1:
        raise SearchfitError(
            f"{name} holds {len(found)} search configurations. Save the one that the application uses, "
            "from GET /_plugins/_search_relevance/search_configurations/ID."
        )
    return found[0]


def _check(name: str, body: dict[str, Any]) -> None:
    query = body.get("query")
    if not isinstance(query, dict):
        raise SearchfitError(f"{name} has no 'query' object. Give the whole search body, such as {EXAMPLE}")
    if not has_text(query):
        raise SearchfitError(
            f"The query in {name} has no {SEARCH_TEXT}. Put that, in this letter case, where the user's "
            f"words go: {EXAMPLE}"
        )
    check_body(body)


def check_body(body: dict[str, Any]) -> None:
    """Refuse a search body whose restrictions cannot all be carried over. It needs no cluster."""
    try:
        _check_keys(body)
        _check_query(body)
        int(body.get("from", 0)) + int(body.get("size", 0))
        if isinstance(pipeline := body.get("search_pipeline"), dict):
            check_pipeline("in the body", pipeline)
    except (ValueError, OverflowError, TypeError, AttributeError, RecursionError) as error:
        raise SearchfitError(
            "The current query is not a search body that OpenSearch takes. Clauses must be objects, and "
            "from, size and min_score must be numbers."
        ) from error


def check_pipeline(name: str, pipeline: dict[str, Any]) -> None:
    for phase, known in PROCESSORS.items():
        for kind, options in (item for processor in pipeline.get(phase, []) for item in processor.items()):
            if kind not in known:
                raise refusal(
                    f"the processor '{kind}' in the search pipeline {name}",
                    "Use a pipeline without it. A filter_query processor can hide documents, and the body's "
                    "_source can hide fields.",
                )
            if kind == "filter_query":
                parse(options["query"], outermost=False)


def with_url_parameters(body: dict[str, Any], query_string: str) -> dict[str, Any]:
    """The body that does alone what this one does with these parameters."""
    given = dict(parse_qsl(query_string, keep_blank_values=True))
    body = dict(body)
    for key, value in given.items():
        if key in SINGLE_PARAMETERS:
            plain = key != "search_pipeline" and (value.isdecimal() or value in ("true", "false", ""))
            body[key] = json.loads(value or "true") if plain else value
        elif key in LIST_PARAMETERS:
            body[key] = value.split(",")
        elif key == "sort":
            orders = (item.rpartition(":") for item in value.split(","))
            body[key] = listed(body.get(key)) + [
                {field: order} if field else order for field, _, order in orders
            ]
        elif key not in SOURCE_PARAMETERS | HARMLESS_PARAMETERS or value.startswith(("_shards", "_only")):
            remedy = PARAMETER_REMEDIES.get(key, "Take it out, and put any restriction in the body's query.")
            raise refusal(f"the URL parameter '{key}'", remedy)
    return body | ({"_source": _url_source(given)} if given.keys() & SOURCE_PARAMETERS else {})


def _url_source(given: dict[str, str]) -> Any:
    """These parameters take the place of the body's `_source` altogether."""
    source = given.get("_source", "true")
    if source == "false":
        return False
    lists = {
        "includes": given.get("_source_includes", "" if source == "true" else source),
        "excludes": given.get("_source_excludes", ""),
    }
    return {key: value.split(",") for key, value in lists.items() if value} or True


def _check_keys(body: dict[str, Any]) -> None:
    extensions = [f"ext.{key}" for key in body.get("ext", {}) if key not in EXTENSIONS]
    if unknown := [key for key in body if key not in BODY_KEYS] + extensions:
        raise refusal(f"'{unknown[0]}' in its body", "Take it out, and put any restriction in a bool filter.")
    if "indices_boost" in body and "min_score" in body:
        raise refusal("indices_boost beside min_score", "Take one out, and filter on _index instead.")
    _check_rescorers(listed(body.get("rescore")))
    if _text_in_a_key(body):
        raise refusal(f"{SEARCH_TEXT} in the name of a field", "It can stand only in a clause's value.")


def _check_rescorers(rescorers: list[dict[str, Any]]) -> None:
    """Our scores can suit rescorers that all add to them, or that all multiply them."""
    modes = {one["query"].get("score_mode", "total") if "query" in one else min(one) for one in rescorers}
    if not (modes <= {"total", "sum", "avg"} or modes == {"multiply"}):
        raise SearchfitError(
            f"The current query has a rescore by {' and '.join(sorted(modes))}, which cannot be kept on the "
            "new scores. Give each query rescorer the score_mode total or avg, or give all of them multiply."
        )


def _check_query(body: dict[str, Any]) -> None:
    if VECTORS in json.dumps(body["query"]):
        raise SearchfitError(
            f"The current query searches {VECTORS} already. Give the one it was built around."
        )
    tree = parse(body["query"])
    check_threshold(tree, body.get("min_score"))
    if "post_filter" in body:
        parse(body["post_filter"], outermost=False)
    if not has_words(tree):
        holders = (one.query for one in nodes(tree) if isinstance(one, Fixed) and has_text(one.query))
        raise refusal(
            f"{SEARCH_TEXT} only in {shown(next(holders, body['query']))}, not in a plain word search",
            "Give it a clause of its own, such as a match in a bool query's must, and move any fixed words, "
            "prefix or condition to the filter of a bool query.",
        )


def _text_in_a_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(SEARCH_TEXT in key or _text_in_a_key(inner) for key, inner in value.items())
    return isinstance(value, list) and any(map(_text_in_a_key, value))
