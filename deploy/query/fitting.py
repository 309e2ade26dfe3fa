"""Fitting a plan's queries to the cluster and the index that they will run on."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from deploy.cluster.calls import ClusterError, call, escaped, version_of
from deploy.cluster.connection import Client
from deploy.index.catalog import Index
from deploy.index.plan import SearchPlan
from deploy.index.route import Route
from deploy.index.scanning import RAW_SEARCH, mapped_fields, whole_hits
from deploy.index.text import field_values
from deploy.query.clauses import listed
from deploy.query.keywords import keyword_query, nested_path, searchable_as, with_word_fields
from deploy.query.publishing import published_name, refuse_foreign_pipeline, stored_pipeline
from deploy.query.text import TRIAL_TEXT, filled, has_text
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

SAMPLED_DOCUMENTS = 500
# One word, or a few with a digit among them.
CODE = re.compile(r"\S+|(?=.*\d)\S+( \S+){1,2}")


def fitted(
    client: Client, plan: SearchPlan, alias: str, serving: Index | None, source: Index | None
) -> SearchPlan:
    """`source` has the documents, unless they come from a corpus, and `serving` has the alias now."""
    major, minor = version_of(call(client, "GET", "/"))
    query = replace(plan.query, version=(major, minor))
    if serving and (narrowed := serving.aliases.get(alias, {}).get("filter")):
        query = replace(query, alias_filter=json.dumps(narrowed))
    body = json.loads(query.current or "{}")
    if source:
        if body:
            try_query(client, source.name, body)
        own = source.settings.get("index.search.default_pipeline")
        default = source.note.their_search_pipeline if source.note else own
        query = replace(
            query,
            keyword=json.dumps(keyword_query(with_word_fields(source.mappings, plan), plan.text_fields)),
            identifier_fields=tuple(sampled_codes(client, source, plan)),
            foreign_fusion=bool(stored_pipeline(client, default).get("phase_results_processors")),
        )
    # Once named, the pipeline stays in step with the model, for bodies that were printed earlier.
    named = serving and serving.note and serving.note.plan.query.pipeline
    if query.foreign_fusion or "search_pipeline" in body or named:
        query = replace(query, pipeline=published_name(alias))
        refuse_foreign_pipeline(client, published_name(alias))
    return replace(plan, query=query)


def fitted_route(client: Client, route: Route, package: Package) -> Route:
    plan = fitted(client, route.plan, route.alias, route.serving, route.source)
    if plan.query.floor is not None and package.space_type != "cosinesimil":
        logger.warning("The similarity floor is a cosine, so it is left out in %s space.", package.space_type)
        plan = replace(plan, query=replace(plan.query, floor=None))
    return replace(route, plan=plan)


def try_query(client: Client, index: str, body: dict[str, Any]) -> None:
    try:
        call(client, "POST", f"/{escaped(index)}/_search", filled(body, TRIAL_TEXT) | {"from": 0})
    except ClusterError as error:
        if error.transient:
            raise
        raise SearchfitError(f"--current-query does not work on '{index}' as it stands. {error}") from error


def _searched(query: Any) -> Iterator[str]:
    """Names that may be fields in which a query looks for the search text."""
    for item in listed(query):
        if isinstance(item, dict) and has_text(item):
            yield from (str(name).partition("^")[0] for name in listed(item.get("fields")))
            for key, inner in item.items():
                yield from [key, *_searched(inner)] if has_text(inner) else ()


def sampled_codes(client: Client, index: Index, plan: SearchPlan) -> dict[str, list[tuple[str, str]]]:
    """The identifier fields, each with the ids and values of some documents.

    They are the searched fields that are indexed as keywords, and whose values are short and mostly differ.
    """
    fields = dict(mapped_fields(index.mappings))
    names = [*plan.text_fields, *_searched(json.loads(plan.query.current or "{}").get("query"))]
    exact = {
        name: form
        for name in (name if name in fields else name.rpartition(".")[0] for name in names)
        if name in fields and not nested_path(fields, name)
        if (form := searchable_as(name, fields[name], ("keyword",)))
    }
    if not exact:
        return {}
    shuffled = {"function_score": {"random_score": {"seed": 0, "field": "_seq_no"}}}
    body = {"size": SAMPLED_DOCUMENTS, "query": shuffled, "_source": list(exact)}
    hits = whole_hits(call(client, "POST", f"/{escaped(index.name)}/{RAW_SEARCH}", body))
    found = {}
    for name, form in exact.items():
        values = [(hit["_id"], one) for hit in hits for one in field_values(hit.get("_source"), name) if one]
        codes = [(key, value) for key, value in values if CODE.fullmatch(value)]
        if 2 * len({code for _, code in codes}) > len(values):
            found[form] = codes
    return found
