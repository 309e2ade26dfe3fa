"""Which search pipeline the application's search runs through, and which one ours must name."""

import json
from dataclasses import replace

from deploy.cluster.connection import Client
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.index.state import INFIX, Index, IndexState, read_state
from deploy.query.current import check_pipeline
from deploy.query.parts import model_leads
from deploy.query.published import pipeline_names, published_name
from deploy.query.search_pipeline import (
    DEFAULT_PIPELINE,
    FUSION,
    NO_PIPELINE,
    Pipeline,
    only_ranks,
    stored_pipeline,
)
from searchfit_core.errors import SearchfitError

SHARDS_AT_ONCE = 5
"""How many shards of a node a search asks at once. Later ones may answer with nothing, which fails fusion."""


def their_default(client: Client, index: Index | None) -> str:
    """The name of the application's default pipeline on an index, or of the one that ours is a copy of."""
    name = index.settings.get(DEFAULT_PIPELINE, NO_PIPELINE) if index else NO_PIPELINE
    # A clone or a reindex of an index of ours has that one's pipeline.
    state = (
        index.state if index and name == index.name else read_state(client, name) if INFIX in name else None
    )
    return _noted_default(state) if state else name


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
    # The source's counts, unless the user has given the index of ours another.
    if source and not (serving and serving.state and default != _noted_default(serving.state)):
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
    query = replace(
        query,
        default_pipeline=default,
        keeps_pipeline=keeps,
        many_shards=many,
        their_pipeline=copy,
        pipeline=pipeline,
    )
    return replace(plan, query=query)


def _noted_default(state: IndexState) -> str:
    return state.plan.query.default_pipeline or state.their_search_pipeline or NO_PIPELINE
