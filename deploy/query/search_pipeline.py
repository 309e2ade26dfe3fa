"""Search pipelines: the application's, and our copies of it with the model and the fusion added.

An index has one default pipeline. If the application's only names models and fuses scores, a live index gets
a copy that carries the index's name. Any other stays the default itself, so a change to it holds at once.
"""

import json
from typing import Any

from deploy.cluster.calls import Request, escaped, get_if_there, send
from deploy.cluster.connection import Client
from deploy.index.ingest_pipeline import ingest_pipeline_request
from deploy.index.mappings import digest_mapping_requests
from deploy.index.plan import VECTOR
from deploy.index.state import IndexState, look_up
from deploy.query.parts import in_order, model_leads
from searchfit_core.search.system import BASE, Model, SearchSystem

ENRICHER = "neural_query_enricher"
REQUEST, FUSION = "request_processors", "phase_results_processors"
NO_PIPELINE = "_none"
DEFAULT_PIPELINE = "index.search.default_pipeline"

Pipeline = dict[str, Any]


def stored_pipeline(client: Client, name: str | None) -> Pipeline | None:
    """The search pipeline of this name, or None if it is gone. No name stands for an empty one."""
    if name in (None, NO_PIPELINE):
        return {}
    return (get_if_there(client, f"/_search/pipeline/{escaped(str(name))}") or {}).get(name)


def only_ranks(pipeline: Pipeline) -> bool:
    """Whether it leaves alone which documents and fields a search gives."""
    return not pipeline.get("response_processors") and all(
        ENRICHER in one for one in pipeline.get(REQUEST, [])
    )


def search_pipeline_request(client: Client, index: str, state: IndexState) -> Request:
    """The copy for an index. If the application's has been deleted, the last copy stands for it."""
    theirs = stored_pipeline(client, state.plan.query.default_pipeline or state.their_search_pipeline)
    if theirs is None:
        theirs = stored_pipeline(client, index) or {}
    fusion = theirs.get(FUSION) or ([] if state.plan.query.many_shards else [_fusion(state.plan.system)])
    return Request(
        "PUT", f"/_search/pipeline/{escaped(index)}", _with_model(theirs, state) | {FUSION: fusion}
    )


def named_pipeline(state: IndexState, *, filtering: bool = True) -> Pipeline:
    """The pipeline that the application's search runs through, with our model and our fusion.

    `filter_query` wraps a hybrid query in a bool, whose scores are then added up raw. So a body that has
    those filters in it runs through a copy that is not `filtering`.
    """
    theirs = json.loads(state.plan.query.their_pipeline or "{}")
    if not filtering:
        theirs[REQUEST] = [one for one in theirs.get(REQUEST, []) if "filter_query" not in one]
    return _with_model(theirs, state) | {FUSION: [_fusion(state.plan.system, model_leads(state.plan))]}


def _with_model(theirs: Pipeline, state: IndexState) -> Pipeline:
    """Name the model for our field alone: a default model would override a `semantic` field's own.

    The enricher then fails on any other clause that names no model, which leaves that clause as it was.
    """
    processors = list(theirs.get(REQUEST, []))
    position = next((at for at, processor in enumerate(processors) if ENRICHER in processor), None)
    if position is None:
        position = len(processors)
        processors.append({ENRICHER: {"ignore_failure": True}})
    enricher = processors[position][ENRICHER]
    models = enricher.get("neural_field_default_id", {}) | {VECTOR: state.model_id}
    processors[position] = {ENRICHER: enricher | {"neural_field_default_id": models}}
    description = "searchfit: the model for its vectors, and keyword and neural weights"
    return theirs | {"description": description, REQUEST: processors}


def _fusion(system: SearchSystem, model_first: bool = False) -> dict[str, Any]:
    """Weights fix the number of clauses, so equal ones are left out. The index's model always has one."""
    retrievers = (*system.retrievers, Model(BASE, 0)) if system.is_keywords_alone else system.retrievers
    # The server fails on a weight that is written as an integer.
    weights = [float(one.weight) for one in in_order(retrievers, model_first)]
    parameters = {} if len(set(weights)) == 1 else {"parameters": {"weights": weights}}
    combination = {"technique": "arithmetic_mean"} | parameters
    return {
        "normalization-processor": {"normalization": {"technique": "min_max"}, "combination": combination}
    }


def index_pipeline_requests(client: Client, index: str, state: IndexState) -> list[Request]:
    requests = [ingest_pipeline_request(index, state), search_pipeline_request(client, index, state)]
    return [*digest_mapping_requests(look_up(client, index)), *requests]


def install_pipelines(client: Client, index: str, state: IndexState) -> None:
    for request in index_pipeline_requests(client, index, state):
        send(client, request)
