"""Reading what is published for an alias: its template, and the record of the query behind that.

The record outlasts the alias's indexes, so no rollback, cleanup or rebuild loses the application's filters.
"""

import json

from deploy.cluster.calls import escaped, get_if_allowed, get_if_there, suppress_status
from deploy.cluster.connection import Client
from deploy.cluster.records import read_record
from deploy.index.plan import VECTORS, ServedPlan
from deploy.index.state import Index, IndexState, our_indexes
from deploy.query.dsl import SEARCH_TEXT
from deploy.query.parts import default_keywords
from deploy.query.search_pipeline import published_name
from deploy.query.template import MARK
from searchfit_core.errors import SearchfitError


class Published(ServedPlan):
    template: bool = True
    """False if the cluster would not store one."""
    passages: bool = False
    """Whether the passage search was stored too."""
    digest: str | None = None
    """Of the template as it was stored, whose form may differ from release to release."""


def record_name(alias: str) -> str:
    return f"{published_name(alias)}-query"


def template_path(alias: str) -> str:
    return f"/_scripts/{escaped(published_name(alias))}"


def read_published(client: Client, alias: str) -> Published | None:
    stored = read_record(client, record_name(alias))
    return Published.model_validate(stored) if stored else None


def stored_script(client: Client, alias: str) -> str | None:
    """The source of the script that has our template's name, whoever wrote it."""
    return (get_if_allowed(client, template_path(alias)) or {}).get("script", {}).get("source")


def is_withheld(client: Client, alias: str) -> bool:
    """Whether this user may not read stored scripts."""
    with suppress_status(401, 403):
        get_if_there(client, template_path(alias))
        return False
    return True


def has_our_template(client: Client, alias: str) -> bool:
    return (stored_script(client, alias) or "").startswith(MARK)


def deployed_query(client: Client, alias: str, serving: Index | None) -> str | None:
    """The application's query as it was last deployed to the alias, if the cluster knows of one."""
    if published := read_published(client, alias):
        return published.plan.query.current
    return next(
        (state.plan.query.current for state in _states(client, alias, serving) if state.plan.query.current),
        None,
    )


def refuse_unknown_template(client: Client, alias: str, serving: Index | None) -> None:
    """For a deployment that knows of no query: the template that it would replace may have held one."""
    source = stored_script(client, alias) or ""
    if not source.startswith(MARK) or read_published(client, alias):
        return
    if not any(_is_plain(source, state) for state in _states(client, alias, serving)):
        raise SearchfitError(
            f"The template '{published_name(alias)}' may hold filters, and the query that it was built from "
            "is no longer on the cluster. Give that query with --current-query. If it needs no filter, "
            f"remove the template first: DELETE {template_path(alias)}"
        )


def _states(client: Client, alias: str, serving: Index | None) -> list[IndexState]:
    """Of the index that the alias serves, and then of its others, newest first."""
    return [
        state
        for index in (serving, *reversed(our_indexes(client, alias)))
        if index and (state := index.state)
    ]


def _is_plain(source: str, state: IndexState) -> bool:
    """Whether a template has the default keyword query of this index, with only the caller's filter on it."""
    words = json.dumps(default_keywords(state.plan), ensure_ascii=False).replace(SEARCH_TEXT, "{{text}}")
    beside = (f'"must": {words}, "filter": [{{{{#filter', f'"should": [{words}, {{"constant_score"')
    whole_hits = f'"_source": {json.dumps({"excludes": [VECTORS]})}' in source and "post_filter" not in source
    return whole_hits and any(one in source for one in beside)
