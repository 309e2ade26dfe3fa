"""What an application can name in place of a body: the stored template and, at need, a search pipeline.

Both are called ALIAS-searchfit, and are written again whenever the alias moves.
"""

import json
import logging
from dataclasses import replace

from deploy.cluster.calls import ClusterError, Request, send
from deploy.cluster.connection import Client
from deploy.cluster.records import read_records, record_path, record_request
from deploy.index.plan import SearchPlan, ServedPlan
from deploy.index.state import IndexState, look_up
from deploy.query.body import must_name_model
from deploy.query.fitting import fitted
from deploy.query.passages import passage_requests, passage_template, passage_template_path, publish_passages
from deploy.query.published import (
    Published,
    has_our_template,
    is_withheld,
    read_published,
    record_name,
    stored_script,
    template_path,
)
from deploy.query.reach import refuse_no_part
from deploy.query.search_pipeline import (
    Pipeline,
    fusion_name,
    is_ours,
    named_pipeline,
    passages_name,
    pipeline_in_use,
    pipeline_names,
    pipeline_path,
    published_name,
    stored_pipeline,
)
from deploy.query.template import MARK, template_source
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint

logger = logging.getLogger(__name__)

HIDES_EVERYTHING: Pipeline = {"request_processors": [{"filter_query": {"query": {"match_none": {}}}}]}


def publish_requests(client: Client, alias: str, state: IndexState) -> list[Request]:
    """What `publish` sends. The record goes first, so that no template has filters that it lacks."""
    state = _checked(client, alias, state)
    *others, template = _requests(client, alias, state)
    return [*others, *passage_requests(state, alias), template]


def publish(client: Client, alias: str, state: IndexState) -> str | None:
    """Store the record, the pipelines and the template. Gives the template's id, or None if not stored."""
    state, name = _checked(client, alias, state), published_name(alias)
    *others, template = _requests(client, alias, state)
    for request in others:
        send(client, request)
    if not (passages := publish_passages(client, alias, state)):
        send(client, _record(alias, state, passages=False))
    found = stored_script(client, alias)
    if found and not found.startswith(MARK):
        logger.warning("The stored script '%s' is not searchfit's, so no template was stored.", name)
    elif not found and is_withheld(client, alias):
        logger.warning("This user may not read stored scripts, so the template '%s' was not stored.", name)
    else:
        try:
            send(client, template)
            return name
        except ClusterError as error:
            if error.status not in (400, 403):
                raise
            stays = " The earlier one stays, with its own filters." if found else ""
            logger.warning("The search template '%s' was not stored. %s%s", name, error, stays)
            if found:
                return None
    send(client, _record(alias, state, template=False, passages=passages))
    return None


def publish_model(client: Client, alias: str, state: IndexState) -> None:
    """Publish as soon as the alias has moved, if the search names its model and not the index's pipeline."""
    if state.plan.query.pipeline or must_name_model(state.plan):
        publish(client, alias, state)
    elif is_ours(stored_pipeline(client, passages_name(alias))):
        publish_passages(client, alias, _checked(client, alias, state))


def pipeline_requests(client: Client, served: ServedPlan) -> list[Request]:
    """For the pipelines that a body names, or that one which was printed earlier may."""
    query = served.plan.query
    if not query.pipeline:
        return []
    pipelines = {query.pipeline: named_pipeline(served)}
    if query.pipeline_filters or is_ours(stored_pipeline(client, fusion_name(query.pipeline))):
        pipelines[fusion_name(query.pipeline)] = named_pipeline(served, filtering=False)
    return [Request("PUT", pipeline_path(name), body) for name, body in pipelines.items()]


def published_paths(client: Client, alias: str) -> list[str]:
    """Where the template, the pipelines and the record are, as far as they exist and are ours."""
    paths = [template_path(alias)] if has_our_template(client, alias) else []
    paths += [passage_template_path(alias)] if passage_template(client, alias) else []
    for name in pipeline_names(alias):
        if is_ours(stored_pipeline(client, name)):
            paths.append(pipeline_path(name))
    return paths + [record_path(name) for name in read_records(client, record_name(alias))]


def after_rollback(outgoing: IndexState, earlier: IndexState | None) -> IndexState:
    """What to publish. An index with no vectors gets the keyword query, so that callers go on working.

    Callers keep the application's latest query, whose filters `publish` works out again for that index.
    """
    last = outgoing.plan.query
    if earlier:
        own = earlier.plan.query
        query = replace(last if last.current else own, pipeline=last.pipeline, space=own.space, filters=None)
        plan = replace(earlier.plan, query=query)
    else:
        plan = replace(outgoing.plan.without_model(), query=replace(last, pipeline=None, filters=None))
    return (earlier or outgoing).with_plan(plan)


def served_state(client: Client, alias: str, state: IndexState) -> IndexState:
    """The state of the alias's index, with the search that is published for it."""
    published = read_published(client, alias)
    if published and published.model_id == state.model_id:
        return state.with_plan(published.plan)
    return _checked(client, alias, state)


def _requests(client: Client, alias: str, state: IndexState) -> list[Request]:
    script = {"script": {"lang": "mustache", "source": template_source(state)}}
    return [
        _record(alias, state),
        *pipeline_requests(client, state),
        Request("PUT", template_path(alias), script),
    ]


def _record(alias: str, state: IndexState, *, template: bool = True, passages: bool = True) -> Request:
    digest = fingerprint(template_source(state))
    published = Published(
        model_id=state.model_id, plan=state.plan, template=template, passages=passages, digest=digest
    )
    return record_request(record_name(alias), published.model_dump(mode="json"))


def _checked(client: Client, alias: str, state: IndexState) -> IndexState:
    """The state with its filters worked out, if they are not. Where that fails, the model is left out."""
    plan = state.plan
    if plan.query.filters is not None:
        return state
    # An index's state may predate a rollback, which keeps the later query.
    if (published := read_published(client, alias)) and published.plan.query.current:
        own, last = plan.query, published.plan.query
        plan = replace(plan, query=replace(last, pipeline=own.pipeline, space=own.space, filters=None))
    if not plan.system.model:
        return _keywords_alone(client, plan, state)
    try:
        return state.with_plan(_fitted_again(client, alias, plan))
    except ClusterError:
        raise
    except SearchfitError as error:
        logger.warning("%s serves your query without the model until you deploy again. %s", alias, error)
        return _keywords_alone(client, plan, state)


def _fitted_again(client: Client, alias: str, plan: SearchPlan) -> SearchPlan:
    index = look_up(client, alias)
    again = fitted(client, plan, alias, index, index)
    if extra := [name for name in plan.text_fields if name not in again.text_fields]:
        raise SearchfitError(
            f"Its index embeds {', '.join(extra)}, which the query neither searches nor returns."
        )
    refuse_no_part(again)
    return again


def _keywords_alone(client: Client, plan: SearchPlan, state: IndexState) -> IndexState:
    """The application's query as it is. A pipeline that it names and that is gone hides what it last did."""
    in_use = pipeline_in_use(client, plan.query, plan.query.default_pipeline or state.default_pipeline)
    last = plan.query.their_pipeline or json.dumps(HIDES_EVERYTHING)
    copy = last if in_use is None else json.dumps(in_use, sort_keys=True)
    return state.with_plan(plan.without_model().with_query(their_pipeline=copy, notices=()))
