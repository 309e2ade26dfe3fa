"""What has broken or gone out of date in an alias's published search, for `status`."""

import json
from collections.abc import Iterator

from deploy.cluster.calls import ClusterError, cluster_version, get_if_there, search_error
from deploy.cluster.connection import Client
from deploy.index.state import Index
from deploy.query.dsl import TRIAL_TEXT
from deploy.query.passages import passage_template
from deploy.query.published import Published, has_our_template, is_withheld, read_published, stored_script
from deploy.query.publishing import pipeline_requests
from deploy.query.search_pipeline import (
    DEFAULT_PIPELINE,
    is_ours,
    passages_name,
    pipeline_in_use,
    published_name,
    search_pipeline_request,
    stored_pipeline,
    their_default,
)
from deploy.query.template import template_source
from searchfit_core.files import fingerprint


def search_faults(client: Client, alias: str, serving: Index) -> list[str]:
    """One sentence for each fault. Deploying again mends them all."""
    name = published_name(alias)
    if published := read_published(client, alias):
        faults = [*_changed(client, alias, serving, published), *_missing(client, alias, serving, published)]
    elif serving.state or has_our_template(client, alias):
        faults = [
            f"The template '{name}' has not been checked for hidden documents that the model could show."
        ]
    else:
        faults = []
    if has_our_template(client, alias) and (error := _failure(client, alias)):
        cause = "" if serving.state else ", which has no vectors"
        faults.append(f"The template '{name}' fails on {serving.name}{cause}. {error}")
    return faults


def _changed(client: Client, alias: str, serving: Index, published: Published) -> Iterator[str]:
    """What the search holds a copy of, or was built for, and is otherwise now."""
    plan, query = published.plan, published.plan.query
    default = their_default(client, serving)
    named = query.body.get("search_pipeline")
    in_use = pipeline_in_use(client, query, default)
    copied = plan.system.model or named
    if (copied and in_use != json.loads(query.their_pipeline or "{}")) or _has_old_copy(client, serving):
        name = named if isinstance(named, str) else default
        if stored_pipeline(client, name) is None:
            yield f"The search pipeline '{name}' is gone. Store it again, since {alias} runs a copy of it."
        else:
            yield f"The search pipeline '{name}' is not as it was when searchfit copied it for {alias}."
    if not plan.system.model:
        return
    if serving.aliases.get(alias, {}).get("filter") != json.loads(query.alias_filter or "null"):
        yield f"The filter of the alias {alias} has changed, and the model still searches under the old one."
    major, minor = cluster_version(client)
    upgraded = published.with_plan(plan.with_query(version=(major, minor)))
    if template_source(upgraded) != template_source(published):
        built = ".".join(map(str, query.version))
        yield f"The search was built for OpenSearch {built}, and needs another form on {major}.{minor}."


def _has_old_copy(client: Client, serving: Index) -> bool:
    if not (serving.state and serving.settings.get(DEFAULT_PIPELINE) == serving.name):
        return False
    wanted = search_pipeline_request(client, serving.name, serving.state).body
    stored = stored_pipeline(client, serving.name) or {}
    return any(stored.get(key) != wanted.get(key) for key in ("request_processors", "response_processors"))


def _missing(client: Client, alias: str, serving: Index, published: Published) -> Iterator[str]:
    name = published_name(alias)
    if serving.state and serving.state.model_id != published.model_id:
        yield f"The search of {alias} was published for another model than that of {serving.name}."
    for request in pipeline_requests(client, published):
        if list((get_if_there(client, request.path) or {}).values()) != [request.body]:
            yield f"The search pipeline at {request.path} is gone or has been changed."
    if published.passages:
        yield from _missing_passages(client, alias)
    if not published.template:
        return
    if not has_our_template(client, alias):
        if not is_withheld(client, alias):
            yield f"The template '{name}' is gone."
    elif published.digest not in (None, fingerprint(stored_script(client, alias))):
        yield f"The template '{name}' does not hold the query that was last deployed."


def _missing_passages(client: Client, alias: str) -> Iterator[str]:
    name = passages_name(alias)
    if not is_ours(stored_pipeline(client, name)):
        yield f"The search pipeline '{name}' is gone."
    if not (passage_template(client, alias) or is_withheld(client, alias)):
        yield f"The template '{name}' is gone."


def _failure(client: Client, alias: str) -> ClusterError | None:
    search = {"id": published_name(alias), "params": {"text": TRIAL_TEXT, "from": 0}}
    error = search_error(client, alias, search, "_search/template")
    return None if error and error.status in (401, 403) else error
