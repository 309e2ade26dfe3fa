"""Fitting a plan's queries to the cluster and the index that they will run on, or refusing to."""

import json
import logging
from dataclasses import replace
from typing import Any

from deploy.cluster.calls import cluster_settings, cluster_version, search_error, suppress_status
from deploy.cluster.connection import Client
from deploy.index.fields import corpus_plan, fitted_plan, with_word_fields
from deploy.index.mappings import corpus_mappings
from deploy.index.plan import KEPT, QueryPlan, SearchPlan, ServedPlan
from deploy.index.route import Route, beside_alias
from deploy.index.state import Index, count, look_up
from deploy.query.body import filters_in, listing, parts_of
from deploy.query.current import check_body
from deploy.query.dsl import TRIAL_TEXT, Query, all_of, filled, has_text
from deploy.query.index_names import IndexNames, check_lookups, refuse_other_alias
from deploy.query.mapping import Fields, sampled_codes
from deploy.query.parts import keyword_query
from deploy.query.published import deployed_query, has_our_template, read_published, refuse_unknown_template
from deploy.query.reach import (
    has_root_filter,
    may_identify,
    no_field_left,
    refuse_dropped_fields,
    refuse_no_part,
    within_reach,
)
from deploy.query.rules import fitted_rules
from deploy.query.search_pipeline import published_name, with_pipelines
from deploy.query.template import template_source
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names

logger = logging.getLogger(__name__)

LISTED_FIELDS = 100
SCRIPT_LIMIT, USUAL_SCRIPT_LIMIT = "script.max_size_in_bytes", 65_535


def fitted_route(client: Client, route: Route, package: Package) -> Route:
    """The route with its plan fitted. It changes nothing, and raises for a search that cannot be served."""
    plan = servable(client, route.plan, route.alias, route.serving, route.source)
    if plan != plan.without_floor() and package.space_type != "cosinesimil":
        logger.warning("The similarity floor is a cosine, so it is left out in %s space.", package.space_type)
        plan = plan.without_floor()
    for notice in plan.query.notices:
        logger.warning("%s", notice)
    if plan.kept_fields and not route.source:
        logger.warning("%s", _kept_notice(plan))
    return replace(route, plan=plan.with_query(space=plan.space_of(package.space_type)))


def _kept_notice(plan: SearchPlan) -> str:
    kept = ", ".join(f"{name} ({kind})" for name, kind in plan.kept_fields[:LISTED_FIELDS])
    if len(plan.kept_fields) > LISTED_FIELDS:
        kept += ", and more that `inspect` lists"
    private = f", though our search leaves {', '.join(plan.private_fields)} out of its hits"
    return (
        f"The index keeps these fields for filters: {kept}. Whoever can read it can see them"
        f"{private if plan.private_fields else ''}. `run --drop-fields` keeps a field out of it."
    )


def check_before_training(
    client: Client, plan: SearchPlan, name: str, alias: str | None, searched: str | None
) -> None:
    """Raise now for what would be refused after a model has been trained for `--index name`.

    `searched` is what the application's request names, if that is known.
    """
    source = look_up(client, name)
    alias = (alias or beside_alias(name)) if source and source.name == name else name
    if searched:
        refuse_other_alias(client, searched, alias)
    if source and source.state and not source.state.source and _lacks_fields(source, plan):
        source = None  # The corpus has gained a field, and will be loaded anew.
    plan = fitted_plan(source, plan) if source else corpus_plan(plan)
    servable(client, plan, alias, look_up(client, alias), source)


def servable(
    client: Client, plan: SearchPlan, alias: str, serving: Index | None, source: Index | None
) -> SearchPlan:
    """`fitted`, going on with the alias's query if the plan has none, and with every refusal."""
    earlier = deployed_query(client, alias, serving)
    if not (current := plan.query.current or earlier):
        refuse_unknown_template(client, alias, serving)
    wanted = plan.with_query(current=current)
    plan = fitted(client, wanted, alias, serving, source)
    if not plan.text_fields:
        raise no_field_left(replace(plan, text_fields=wanted.text_fields), _fields(source, plan))
    if plan.system.model:
        refuse_no_part(plan)
    if plan.query.filters is None:
        plan = plan.with_query(filters=json.dumps([plan.query.body["query"]]))
    if plan.system.model and current and source:
        _refuse_empty_filters(client, plan, source)
    _refuse_long_template(client, plan, alias)
    notices = list(plan.query.notices)
    if left_out := [name for name in wanted.text_fields if name not in plan.text_fields]:
        notices.append(
            f"Not embedded, because your query neither searches nor returns it: {', '.join(left_out)}. The "
            f"model reads {', '.join(plan.text_fields)}, so it may score otherwise than in the report."
        )
    kept = filters_in(json.loads(current or "{}"))
    if dropped := [one for one in filters_in(json.loads(earlier or "{}")) if one not in kept]:
        notices.append(
            f"The query that was deployed before had filters that this one lacks: {listing(dropped)}."
        )
    if released := sorted({*QueryPlan(earlier).kept} - {*plan.query.kept}):
        notices.append(f"These searches are no longer kept as they were: {names.listed(released)}.")
    return plan.with_query(notices=tuple(notices))


def fitted(
    client: Client, plan: SearchPlan, alias: str, serving: Index | None, source: Index | None
) -> SearchPlan:
    """`source` has the documents, unless they come from a corpus, and `serving` has the alias now.

    The plan may be left with no text field, or with no filters because the model has no part in the query.
    """
    narrowed = serving.aliases.get(alias, {}).get("filter") if serving else None
    query = replace(
        plan.query,
        version=cluster_version(client),
        alias_filter=json.dumps(narrowed) if narrowed else None,
        from_corpus=not source or bool(source.state and source.state.joined),
        adapted=None,
        filters=None if plan.query.current else "[]",
        notices=(),
    )
    index = source or (None if serving and _lacks_fields(serving, plan) else serving)
    plan = with_pipelines(client, replace(plan, query=query), alias, serving, source)
    if query.current:
        if index:
            try_query(client, index.name, query.body)
        check_body(query.body)
    if source:
        plan = _with_index_names(client, plan, alias, serving, source)
    fields = _fields(source, plan)
    if query.current:
        plan = _with_filters(client, plan, fields, source)
        plan = plan.with_query(rules=fitted_rules(client, plan, fields, source))
    if source:
        forms = sampled_codes(client, source, plan)
        plan = plan.with_query(
            keyword=json.dumps(keyword_query(with_word_fields(source.mappings, plan), plan.text_fields)),
            identifier_fields=tuple(
                one for one in forms if not query.current or may_identify(plan, fields, one)
            ),
        )
    return plan.with_query(root_filter=has_root_filter(parts_of(plan).all_filters, fields))


def _lacks_fields(index: Index, plan: SearchPlan) -> bool:
    return bool(index.state and set(plan.kept_fields) - set(index.state.plan.kept_fields))


def _fields(source: Index | None, plan: SearchPlan) -> Fields:
    return fields_of(source) if source else Fields(corpus_mappings(plan), ["title", "text"])


def fields_of(index: Index) -> Fields:
    return Fields(index.mappings, index.settings.get("index.query.default_field"))


def try_query(client: Client, index: str, body: dict[str, Any]) -> None:
    body = {key: one for key, one in body.items() if key != KEPT}
    if error := search_error(client, index, filled(body, TRIAL_TEXT) | {"from": 0}):
        raise SearchfitError(f"--current-query does not work on '{index}' as it stands. {error}") from error


def _with_index_names(
    client: Client, plan: SearchPlan, alias: str, serving: Index | None, source: Index
) -> SearchPlan:
    """A copy beside a concrete index takes over its conditions. Behind an alias, the old query breaks."""
    query, published = plan.query, read_published(client, alias)
    beside = published.plan.query.beside if published else None
    if source.state and (concrete := source.state.concrete):
        beside = concrete.name
    if not source.state and (not serving or serving.name != source.name or alias == source.name):
        beside = source.name
    names = IndexNames(
        [source.name, *source.aliases, *filter(None, [beside])],
        [alias, *(serving.aliases if serving else ())],
        f"{published_name(alias)}-*",
    )
    names.check_unchanged(query.alias_filters, "in the alias's filter")
    names.check_unchanged(query.pipeline_filters, "in its search pipeline")
    body = query.body
    own = {key: body[key] for key in ("query", "post_filter") if key in body}
    check_lookups([own, query.alias_filters, query.pipeline_filters], source.name, alias)
    if not beside:
        names.check_unchanged(own, "that names the index behind the alias")
    query = replace(query, beside=beside)
    if (adapted := names.adapted(own)) != own:
        notice = (
            f"Your conditions on _index take '{alias}' for '{beside}' in the new search, but not in yours. "
            "So send the template or the new body to the alias, and not your old query."
        )
        query = replace(query, adapted=json.dumps(body | adapted), notices=(notice,))
    return replace(plan, query=query)


def _with_filters(client: Client, plan: SearchPlan, fields: Fields, source: Index | None) -> SearchPlan:
    if plan.query.from_corpus:
        refuse_dropped_fields(plan.query.body, fields)
    plan, reach = within_reach(plan, fields)
    if not reach:
        return plan
    filters = reach.filters
    _, strict = within_reach(plan, replace(fields, blanks=True))
    if source and strict and strict.filters != filters:
        between = {"bool": {"filter": filters, "must_not": all_of(strict.filters)}}
        filters = strict.filters if _matches(client, source, between) else filters
    return plan.with_query(filters=json.dumps(filters))


def _matches(client: Client, index: Index, query: Query) -> bool | None:
    """None if the cluster will not run the query alone: it may forbid wildcards, or need a pipeline."""
    with suppress_status(400):
        return bool(count(client, index.name, filled(query, TRIAL_TEXT)))
    return None


def _refuse_empty_filters(client: Client, plan: SearchPlan, source: Index) -> None:
    filters = [one for one in parts_of(plan).all_filters if not has_text(one)]
    if filters and _matches(client, source, all_of(filters)) is False and count(client, source.name):
        raise SearchfitError(
            f"No document of '{source.name}' passes the filters that the model's hits need, so it would find "
            f"nothing: {listing(filters)}. Take any filter that differs by user or request out of "
            "--current-query and pass it as the template's `filter`, or embed fewer --index-fields."
        )


def _refuse_long_template(client: Client, plan: SearchPlan, alias: str) -> None:
    """The template that is there would stay, with the filters of an earlier query."""
    size = len(template_source(ServedPlan(model_id="m" * 20, plan=plan)).encode())
    if size > USUAL_SCRIPT_LIMIT and has_our_template(client, alias):
        limit = int(cluster_settings(client).get(SCRIPT_LIMIT, USUAL_SCRIPT_LIMIT))
        if size > limit:
            raise SearchfitError(
                f"The new template has {size:,} bytes, and the cluster stores up to {limit:,}. Raise "
                f"{SCRIPT_LIMIT}, or shorten the query, as with a terms lookup for a long list."
            )
