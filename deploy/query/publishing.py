"""What an application can name in place of a body: the stored template and, at need, a search pipeline.

Both are called ALIAS-searchfit, and are written again whenever the alias moves.
"""

import json
import logging
from dataclasses import replace
from typing import Any

from deploy.cluster.calls import ClusterError, Request, call, escaped, get_if_allowed, get_if_there, send
from deploy.cluster.connection import Client
from deploy.index.catalog import Note
from deploy.index.search_pipeline import with_our_fusion
from deploy.query.body import Body, recommended_search
from deploy.query.template import CALLERS_FILTER, MARK, template_source
from deploy.query.text import TRIAL_TEXT, filled
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)


def published_name(alias: str) -> str:
    return f"{alias}-searchfit"


def stored_pipeline(client: Client, name: str | None) -> dict[str, Any]:
    """The search pipeline of this name, or an empty one."""
    found = get_if_there(client, f"/_search/pipeline/{escaped(name)}") if name and name != "_none" else None
    return found[name] if found else {}


def refuse_foreign_pipeline(client: Client, name: str) -> None:
    if (found := stored_pipeline(client, name)) and not found.get("description", "").startswith("searchfit"):
        raise SearchfitError(f"The search pipeline '{name}' is not searchfit's. Rename it, or the alias.")


def self_contained(client: Client, body: Body, note: Note) -> Body:
    """The body with our pipeline's definition in place of its name, for where a name will not do."""
    if not (note.plan.query.pipeline and body.get("search_pipeline") == note.plan.query.pipeline):
        return body
    return body | {"search_pipeline": _pipeline(client, note)}


def publish_requests(client: Client, alias: str, note: Note) -> list[Request]:
    requests = []
    if name := note.plan.query.pipeline:
        requests.append(Request("PUT", f"/_search/pipeline/{escaped(name)}", _pipeline(client, note)))
    body = self_contained(client, recommended_search(note.plan, [CALLERS_FILTER]).body, note)
    if isinstance(theirs := body.get("search_pipeline"), str):  # A template ignores a pipeline's name.
        body["search_pipeline"] = stored_pipeline(client, theirs)
    script = {"script": {"lang": "mustache", "source": template_source(body)}}
    return [*requests, Request("PUT", f"/_scripts/{escaped(published_name(alias))}", script)]


def publish(client: Client, alias: str, note: Note) -> str | None:
    """Store them for the index of this note. Gives the template's id, or None if it could not be stored."""
    *pipelines, template = publish_requests(client, alias, note)
    for request in pipelines:
        send(client, request)
    name = published_name(alias)
    try:
        if (found := get_if_there(client, template.path)) and not found["script"]["source"].startswith(MARK):
            logger.warning("The stored script '%s' is not searchfit's, so no template was stored.", name)
            return None
        send(client, template)
    except ClusterError as error:
        if error.status not in (400, 403):
            raise
        logger.warning("The search template '%s' was not stored. %s", name, error)
        return None
    return name


def published_paths(client: Client, alias: str) -> list[str]:
    """Where the template and the pipeline are, as far as they exist and are ours."""
    name = published_name(alias)
    script, pipeline = (f"/{kind}/{escaped(name)}" for kind in ("_scripts", "_search/pipeline"))
    source = (get_if_allowed(client, script) or {}).get("script", {}).get("source", "")
    ours = stored_pipeline(client, name).get("description", "").startswith("searchfit")
    return [script] * source.startswith(MARK) + [pipeline] * ours


def rehearse(client: Client, index: str, note: Note) -> str | None:
    """Why the recommended search fails on an index, live or not, if it does."""
    body = self_contained(client, filled(recommended_search(note.plan).body, TRIAL_TEXT), note)
    try:
        call(client, "POST", f"/{escaped(index)}/_search", body | {"from": 0})
    except ClusterError as error:
        if error.transient:
            raise
        return f"The recommended query fails on '{index}'. {error}"
    return None


def after_rollback(outgoing: Note, earlier: Note | None) -> Note:
    """What to publish. An index with no vectors gets the keyword query, so that callers go on working."""
    last = outgoing.plan.query
    if earlier:
        own = earlier.plan.query
        # Callers keep the application's filters, and a body that names our pipeline finds the earlier model.
        query = replace(own if own.current else last, floor=own.floor, pipeline=last.pipeline)
        plan = replace(earlier.plan, query=query)
    else:
        plan = replace(outgoing.plan, neural_weight=0, query=replace(last, pipeline=None))
    return (earlier or outgoing).model_copy(update={"plan": plan})


def _pipeline(client: Client, note: Note) -> dict[str, Any]:
    """Ours, merged into the one that the application's search runs through."""
    theirs = json.loads(note.plan.query.current or "{}").get("search_pipeline") or note.their_search_pipeline
    return with_our_fusion(theirs if isinstance(theirs, dict) else stored_pipeline(client, theirs), note)
