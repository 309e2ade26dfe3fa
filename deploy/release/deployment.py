"""The deploy stage."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deploy.aws.settings import SageMakerSettings
from deploy.cluster.calls import Request
from deploy.cluster.connection import Client
from deploy.cluster.doctor import Checkup, check_heap, examine
from deploy.cluster.lease import lease
from deploy.cluster.security import connector_keys, model_access, warn_of_permissions
from deploy.index.chunking import with_reader
from deploy.index.contested import confirm_checked, raise_if_contested
from deploy.index.embedding import Loader
from deploy.index.expansion import Expander, embedding
from deploy.index.loading import marked
from deploy.index.paging import Documents
from deploy.index.plan import SearchPlan, ServedPlan
from deploy.index.preflight import check_route, confirm_deletes
from deploy.index.route import Route, beside_alias, choose_route, choose_target
from deploy.index.state import indexes_of, look_up, names_of, our_indexes
from deploy.index.switching import recover
from deploy.query.body import named_model, recommended_search
from deploy.query.cost import Cost
from deploy.query.fitting import fitted_route
from deploy.query.passages import passage_query, passage_template
from deploy.query.template import search_configuration
from deploy.release.following import Edition, Files, Origin, edition_to_deploy
from deploy.release.going_live import GoingLive, index_requests, sampled_rounded_fields
from deploy.release.models import host_model, is_needed, mark_alone, model_requests, unload
from deploy.release.record import Entry, Record, open_record
from deploy.release.rollback import abandon_rollbacks
from deploy.release.settings import DeploySettings
from deploy.upload.lifecycle import is_loaded, undeploy_request, verify
from deploy.upload.package import Package, open_package
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Deployment:
    model_id: str
    min_cosine: float | None = None
    """The lowest cosine between the cluster's vectors and ours."""
    alias: str | None = None
    index: str | None = None
    documents: int | None = None
    without_text: int | None = None
    """Documents that were kept but have no vector, so that neural search cannot find them."""
    without_queries: int | None = None
    """In an expanded index, documents that have text and no generated queries."""
    writes_carried: int | None = None
    """Writes and deletes that reached the source after copying began, and were carried over."""
    added: int = 0
    changed: int = 0
    deleted: int = 0
    """What it took for a copy of the live index to have the corpus's documents."""
    requests: tuple[Request, ...] = ()
    """What a dry run would have sent."""
    embedded_again: int | None = None
    """Documents whose vectors were missing or out of date."""
    undeployed: str | None = None
    """The previous model, which a rollback loads again."""
    query: dict[str, Any] | None = None
    """The recommended search: the body to send to the alias, with %SearchText% for the user's words."""
    template: str | None = None
    """The id of that body as a stored search template."""
    passage_query: dict[str, Any] | None = None
    """The same search, whose hits have their best passage in `fields.passage` and not their whole text."""
    passage_template: str | None = None
    changes: tuple[str, ...] = ()
    """What works otherwise in `query` than in the application's own, and why."""
    workbench_configuration: dict[str, Any] | None = None
    """`query` as a search configuration of the Search Relevance Workbench."""
    pauses_writes: bool = False
    """In a dry run, whether writes would wait while the alias moves."""
    pause_seconds: float | None = None
    """How long they waited."""
    rounded_fields: tuple[str, ...] = ()
    """The fields with numbers that the ingest pipeline will round when the application writes them."""
    cost: Cost | None = None
    """The latency of the old and the new query, and the vectors' memory and disk, before the alias moved."""


def preflight(client: Client, settings: DeploySettings, *, prefixed: bool = False) -> Checkup:
    """Raise if these settings cannot work on this cluster. It needs no model, so it can precede training."""
    if settings.alias and not settings.index:
        raise SearchfitError("--alias needs --index.")
    if settings.quantise and not settings.index:
        raise SearchfitError("--quantise needs --index.")
    if settings.sagemaker and not (settings.connector_role or connector_keys()):
        raise SearchfitError("--sagemaker needs --connector-role, a role that may invoke the endpoint.")
    if settings.sagemaker and prefixed:
        raise SearchfitError(
            "The SageMaker connector cannot tell a query from a passage, and this model has a prefix for "
            "each. Tune a --base model that has no prefixes."
        )
    fixing = settings.fix_settings and not settings.dry_run
    checkup = examine(client, fix_settings=fixing, sagemaker=settings.sagemaker, prefixed=prefixed)
    Checkup(tuple(f for f in checkup.findings if not (f.fix and settings.fix_settings))).raise_if_blocked()
    for finding in checkup.findings:
        if finding.status in ("warning", "fixed"):
            logger.warning("%s %s", finding.detail, finding.remedy)
    return checkup


def release(
    client: Client,
    export_dir: Path,
    record: Path,
    settings: DeploySettings,
    plan: SearchPlan,
    documents: Documents | None,
    confirm: Callable[[str], bool],
    sagemaker: SageMakerSettings | None = None,
    loaders: Sequence[Loader] = (),
    expander: Expander | None = None,
    origin: Origin | None = None,
) -> Deployment:
    """Put the exported model on the cluster, verify it, and with `settings.index` serve an index with it.

    `loaders` are the ways to run the model on this machine, best first. Without one, the cluster embeds.
    """
    expander = expander if settings.index and plan.system.expanded else None
    if settings.index and plan.system.expanded and not expander:
        raise SearchfitError(
            f"{plan.system.name} indexes generated queries, which are in the run folder and not in its "
            "export. Deploy the run folder, or give --system one of the report's that is not expanded."
        )
    package = open_package(export_dir, settings.model_group_id)
    plan = with_reader(plan, package)
    checkup = preflight(client, settings, prefixed=package.prefixed)
    with _sole_command(client, settings):
        for name in _names(client, settings):
            confirm_checked(client, our_indexes(client, name), confirm)
        history = open_record(client, record)
        route, edition = _route(client, settings, plan, documents, origin, confirm)
        sagemaker = sagemaker or SageMakerSettings()
        package = replace(package, access=model_access(client, package.config.get("model_group_id")))
        model_id, requests = model_requests(client, package, settings, sagemaker)
        if requests and not settings.sagemaker:
            check_heap(client, package.size)
        if route:
            route = fitted_route(
                client, replace(route, expansion=expander.identity if expander else None), package
            )
            check_route(client, route, package, model_id)
            warn_of_permissions(client, route.alias)
        changes = edition.changes.counts if edition else {}
        if settings.dry_run:
            fixes = [finding.fix for finding in checkup.findings if finding.fix]
            planned = Deployment(model_id, requests=(*fixes, *requests), **changes)
            return _dry_run(client, route, package, history, planned) if route else planned
        if route:
            confirm_deletes(client, route, confirm)
        model_id = host_model(client, package, settings, sagemaker, confirm)
        deployment = Deployment(model_id, verify(client, model_id, package), **changes)
        if not route:
            mark_alone(client, model_id)
            history.add(Entry(model_id=model_id))
            return deployment

        target = choose_target(client, route, model_id)
        entry = Entry(model_id=model_id, requested=settings.index, alias=route.alias, index=target.name)
        history.remember(entry)
        here = loaders if settings.embed_on == "client" else ()
        embed = embedding(client, package, target.state, here, expander)
        live = GoingLive(client, route, documents and (lambda: map(marked, documents())), embed, confirm).run(
            package, target, lambda: history.add(entry), edition
        )
        deployment = replace(deployment, passage_template=passage_template(client, route.alias))
        if spare := _spare_model(client, route, model_id, history):
            unload(client, spare)
        raise_if_contested(client, route.alias)
    deployment = replace(deployment, undeployed=spare, **vars(live))
    return _with_queries(deployment, replace(route, plan=target.state.plan))


def _route(
    client: Client,
    settings: DeploySettings,
    plan: SearchPlan,
    documents: Documents | None,
    origin: Origin | None,
    confirm: Callable[[str], bool],
) -> tuple[Route | None, Edition | None]:
    """Where the documents come from and, if that is not the corpus, what it takes to have the corpus's."""
    if not settings.index:
        return None, None
    named = look_up(client, settings.index) if origin == "index" else None
    if named and named.state and named.state.plan.kept_fields:
        documents = None  # They have only their text, so loading them would lose the other fields.
    route = choose_route(client, settings.index, settings.alias, plan, documents)
    edition = documents and edition_to_deploy(client, route, Files(documents, plan.kept_fields), origin)
    if edition:
        edition.agree(route.alias, confirm, dry_run=settings.dry_run)
    return replace(route, quantise=settings.quantise), edition


def lift_pause(client: Client, settings: DeploySettings) -> None:
    """Let the writes go on that a killed command left waiting. Call this before any slow work."""
    names = _names(client, settings)
    if any(index.state and index.state.pause for name in names for index in our_indexes(client, name)):
        with _sole_command(client, settings):
            pass


def _names(client: Client, settings: DeploySettings) -> set[str]:
    """The aliases and indexes that a deployment may work on."""
    if not settings.index or settings.dry_run:
        return set()
    alias = settings.alias or settings.index
    if [index.name for index in indexes_of(client, settings.index)] == [settings.index]:
        alias = settings.alias or beside_alias(settings.index)
    return {settings.index, *names_of(client, alias)}


@contextmanager
def _sole_command(client: Client, settings: DeploySettings) -> Iterator[None]:
    """Take the lease, and settle whatever an earlier command left unfinished."""
    if not (names := _names(client, settings)):
        yield
        return
    with lease(client, names, "deploy"):
        for name in names:
            recover(client, our_indexes(client, name))
            abandon_rollbacks(client, our_indexes(client, name))
        yield


def _dry_run(
    client: Client, route: Route, package: Package, history: Record, planned: Deployment
) -> Deployment:
    index, requests = index_requests(client, route, package, planned.model_id)
    if spare := _spare_model(client, route, planned.model_id, history):
        requests.append(undeploy_request(spare))
    planned = replace(
        planned,
        index=index,
        requests=(*planned.requests, *requests),
        pauses_writes=bool(route.serving and route.serving.name != index),
        rounded_fields=sampled_rounded_fields(client, route.source) if route.source else (),
    )
    return _with_queries(planned, route)


def _spare_model(client: Client, route: Route, model_id: str, history: Record) -> str | None:
    """The model that this deployment replaces, if it is loaded and nothing else needs it."""
    outgoing = route.serving
    # An earlier run may have moved the alias.
    if outgoing and (state := outgoing.state) and state.model_id == model_id:
        outgoing = look_up(client, state.previous) if state.previous else None
    if not (outgoing and (state := outgoing.state)) or state.model_id == model_id:
        return None
    needed = is_needed(client, state.model_id, history.entries, outgoing.name)
    return state.model_id if not needed and is_loaded(client, state.model_id) else None


def _warn(deployment: Deployment, route: Route) -> None:
    if deployment.without_text:
        logger.warning("%d documents have no text. They are kept, with no vector.", deployment.without_text)
    if deployment.without_queries:
        logger.warning(
            "%s of %s documents have no generated queries yet. `searchfit update` gives them some.",
            *(f"{deployment.without_queries:,}", f"{deployment.documents:,}"),
        )
    if deployment.rounded_fields:
        logger.warning(
            "The copy keeps every digit, but later writes pass an ingest pipeline, which reads a decimal as "
            "a 64-bit float: 1.10 becomes 1.1. Have the application send these fields as strings: %s",
            ", ".join(deployment.rounded_fields),
        )
    if route.beside and route.source:
        logger.warning(
            "Point readers and writers at %s. A later write to %s makes `status` fail, and reaches the "
            "alias only when you deploy again.",
            *(route.alias, route.source.name),
        )


def _with_queries(deployment: Deployment, route: Route) -> Deployment:
    _warn(deployment, route)
    search = recommended_search(route.plan)
    served = ServedPlan(model_id=deployment.model_id, plan=route.plan)
    return replace(
        deployment,
        alias=route.alias,
        query=named_model(search.body, served),
        passage_query=passage_query(served, route.alias),
        changes=search.changes,
        workbench_configuration=search_configuration(search.body, route.alias, deployment.model_id),
    )
