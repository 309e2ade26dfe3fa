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
from deploy.index.plan import VECTOR, QueryPlan, SearchPlan, ServedPlan
from deploy.index.state import INFIX, NO_PIPELINE, Index, IndexState, look_up, read_state
from deploy.query.current import check_pipeline
from deploy.query.dsl import Query
from deploy.query.parts import in_order, model_leads
from searchfit_core.errors import SearchfitError
from searchfit_core.search.system import BASE, Model, SearchSystem

ENRICHER = "neural_query_enricher"
REQUEST, FUSION = "request_processors", "phase_results_processors"
DEFAULT_PIPELINE = "index.search.default_pipeline"
SHARDS_AT_ONCE = 5
"""How many shards of a node a search asks at once. Later ones may answer with nothing, which fails fusion."""

Pipeline = dict[str, Any]


def published_name(alias: str) -> str:
    return f"{alias}-searchfit"


def fusion_name(pipeline: str) -> str:
    """The name of our pipeline's twin that has no `filter_query`, for a body that has those filters in it."""
    return f"{pipeline}_fusion"


def passages_name(alias: str) -> str:
    """Of the passage search's template, and of the pipeline that its body names."""
    return f"{published_name(alias)}-passages"


def pipeline_names(alias: str) -> tuple[str, str, str]:
    """Of the search pipelines that a body may name. The second has no `filter_query`."""
    return published_name(alias), fusion_name(published_name(alias)), passages_name(alias)


def pipeline_path(name: str) -> str:
    return f"/_search/pipeline/{escaped(name)}"


def stored_pipeline(client: Client, name: str) -> Pipeline | None:
    """The search pipeline of this name, or None if it is gone. `_none` stands for an empty one."""
    if name == NO_PIPELINE:
        return {}
    return (get_if_there(client, pipeline_path(name)) or {}).get(name)


def only_ranks(pipeline: Pipeline) -> bool:
    """Whether it leaves alone which documents and fields a search gives."""
    return not pipeline.get("response_processors") and all(
        ENRICHER in one for one in pipeline.get(REQUEST, [])
    )


def their_default(client: Client, index: Index | None) -> str:
    """The name of the application's default pipeline on an index, or of the one that ours is a copy of."""
    name = index.settings.get(DEFAULT_PIPELINE, NO_PIPELINE) if index else NO_PIPELINE
    # A clone or a reindex of an index of ours has that one's pipeline.
    state = (
        index.state if index and name == index.name else read_state(client, name) if INFIX in name else None
    )
    return state.default_pipeline if state else name


def pipeline_in_use(client: Client, query: QueryPlan, default: str) -> Pipeline | None:
    """The definition that the application's search runs through now, or None if it has been deleted."""
    named = query.body.get("search_pipeline") or default
    return named if isinstance(named, dict) else stored_pipeline(client, named)


def is_ours(pipeline: Pipeline | None) -> bool:
    return (pipeline or {}).get("description", "").startswith("searchfit")


def with_pipelines(
    client: Client, plan: SearchPlan, alias: str, serving: Index | None, source: Index | None
) -> SearchPlan:
    """The plan with a checked copy of the application's pipeline, and the name of ours if a body needs it."""
    query, default = plan.query, their_default(client, serving)
    # The source's default pipeline applies, unless the user has given our index another.
    if source and not (serving and serving.state and default != serving.state.default_pipeline):
        default = their_default(client, source)
    named = query.body.get("search_pipeline")
    label = "in the body" if isinstance(named, dict) else f"'{named or default}'"
    as_default, in_use = stored_pipeline(client, default), pipeline_in_use(client, query, default)
    if as_default is None or in_use is None:
        raise SearchfitError(
            f"The search pipeline '{default if as_default is None else named}' is gone, and it may have "
            "hidden documents. Store it again with PUT /_search/pipeline, empty if it needs no processor."
        )
    check_pipeline(label, in_use)
    ours = published_name(alias)
    keeps = not only_ranks(as_default)
    theirs_serves = serving and serving.state and serving.settings.get(DEFAULT_PIPELINE) != serving.name
    many = bool(source and int(source.settings["index.number_of_shards"]) > SHARDS_AT_ONCE)
    # Once there, our pipeline stays in step with the model, for bodies that were printed earlier.
    needed = named or keeps or many or theirs_serves or as_default.get(FUSION) or model_leads(plan)
    pipeline = ours if needed or is_ours(stored_pipeline(client, ours)) else None
    for name in pipeline_names(alias) if pipeline else ():
        if (found := stored_pipeline(client, name)) and not is_ours(found):
            raise SearchfitError(f"The search pipeline '{name}' is not searchfit's. Rename it, or the alias.")
    copy = json.dumps(in_use, sort_keys=True)
    return plan.with_query(
        default_pipeline=default,
        keeps_pipeline=keeps,
        many_shards=many,
        their_pipeline=copy,
        pipeline=pipeline,
    )


def search_pipeline_request(client: Client, index: str, state: IndexState) -> Request:
    """The copy for an index. If the application's has been deleted, the last copy stands for it."""
    theirs = stored_pipeline(client, state.default_pipeline)
    if theirs is None:
        theirs = stored_pipeline(client, index) or {}
    fusion = theirs.get(FUSION) or ([] if state.plan.query.many_shards else [_fusion(state.plan.system)])
    return Request("PUT", pipeline_path(index), _with_model(theirs, state) | {FUSION: fusion})


def named_pipeline(served: ServedPlan, *, filtering: bool = True) -> Pipeline:
    """The pipeline that the application's search runs through, with our model and our fusion.

    `filter_query` wraps a hybrid query in a bool, whose scores are then added up raw. So a body that has
    those filters in it runs through a copy that is not `filtering`.
    """
    theirs = json.loads(served.plan.query.their_pipeline or "{}")
    if not filtering:
        theirs[REQUEST] = [one for one in theirs.get(REQUEST, []) if "filter_query" not in one]
    return _with_model(theirs, served) | {FUSION: [_fusion(served.plan.system, model_leads(served.plan))]}


def inline_pipeline(served: ServedPlan, query: Query) -> Pipeline:
    """The pipeline to send with a query that already has the filters of the application's pipeline."""
    pipeline = named_pipeline(served, filtering=False)
    if "hybrid" not in query:  # Fusion fails any other query that some shard rules out.
        del pipeline[FUSION]
    return pipeline


def _with_model(theirs: Pipeline, served: ServedPlan) -> Pipeline:
    """Name the model for our field alone: a default model would override a `semantic` field's own.

    The enricher then fails on any other clause that names no model, which leaves that clause as it was.
    """
    processors = list(theirs.get(REQUEST, []))
    position = next((at for at, processor in enumerate(processors) if ENRICHER in processor), None)
    if position is None:
        position = len(processors)
        processors.append({ENRICHER: {"ignore_failure": True}})
    enricher = processors[position][ENRICHER]
    models = enricher.get("neural_field_default_id", {}) | {VECTOR: served.model_id}
    processors[position] = {ENRICHER: enricher | {"neural_field_default_id": models}}
    description = "searchfit: the model for its vectors, and keyword and neural weights"
    return theirs | {"description": description, REQUEST: processors}


def _fusion(system: SearchSystem, model_first: bool = False) -> dict[str, Any]:
    """Weights fix the number of clauses, so equal ones are left out. The index's model always has one."""
    system = system.in_mode("hybrid") if system.has_ngrams else system  # A sum needs no fusion of its own.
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
