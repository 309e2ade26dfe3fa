"""What would stop a new index from being built or served, found before anything is changed or paid for."""

import logging
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from deploy.cluster.calls import ClusterError, call, cluster_version, escaped, get_if_allowed
from deploy.cluster.connection import Client
from deploy.cluster.security import refuse_partial_view, refuse_revealing_roles
from deploy.index.keywords import KEYWORDS, QUERIES
from deploy.index.mappings import clashing_settings, create_index_request
from deploy.index.plan import VECTORS
from deploy.index.route import Route, choose_target
from deploy.index.scanning import mapped_fields
from deploy.index.state import Index, is_emptied
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

NO_NMSLIB_VERSION = (3, 0)
EMPTY_SEGMENT_BUG_VERSION = (3, 7)
HIGHEST_PRIORITY = 2**31 - 1


def check_route(client: Client, route: Route, package: Package, model_id: str) -> None:
    """Raise with the remedy if the route cannot go live, and warn of what will differ if it can."""
    version = cluster_version(client)
    if route.source:
        refuse_partial_view(client, route.source.name)
        _check_source(route.source, version)
        if route.plan.system.has_ngrams:
            _check_patterns(route.source, route.plan.query.body.get("query"))
    if version == EMPTY_SEGMENT_BUG_VERSION:
        logger.warning(
            "On OpenSearch 3.7, a neural search can fail on a segment whose documents all lack text. "
            "Version 3.8 fixes that."
        )
    name, state, exists = choose_target(client, route, model_id)
    if route.plan.system.has_ngrams:
        names = [name, route.alias, *([route.source.name] if route.source else [])]
        refuse_revealing_roles(client, names, route.plan.text_fields, [KEYWORDS, f"{VECTORS}.{QUERIES}"])
    if not exists:
        _check_templates(client, route.alias, name)
        _rehearse(client, name, create_index_request(client, name, state, route.source, package).body)


def confirm_deletes(client: Client, route: Route, confirm: Callable[[str], bool]) -> None:
    """A concrete index may have been emptied to save disk, and its alias must not follow it unasked."""
    source, serving = route.source, route.serving
    if not (source and serving and route.beside and is_emptied(client, source.name, serving.name)):
        return
    fault = f"'{source.name}' has lost at least half of the documents that '{route.alias}' serves."
    if not confirm(f"{fault} To keep them, deploy with --index {route.alias}. Drop them from the alias too?"):
        raise SearchfitError("Nothing was deployed.")


def _check_source(source: Index, version: tuple[int, ...]) -> None:
    if source.settings.get("index.append_only.enabled") == "true":
        raise SearchfitError(
            f"'{source.name}' is append-only, so its copy would refuse documents that keep their ids. "
            "Reindex it into an index without index.append_only.enabled, and give --index that one."
        )
    for name, field in mapped_fields(source.mappings):
        if field.get("method", {}).get("engine") == "nmslib" and version >= NO_NMSLIB_VERSION:
            raise SearchfitError(
                f"The field '{name}' of '{source.name}' uses nmslib, which no new index may from version "
                "3.0. Reindex it with the faiss or lucene engine, and give --index that index."
            )
    if clashing := clashing_settings(source, version):
        logger.warning("The new index will not keep %s, which vectors rule out.", ", ".join(clashing))


def _check_patterns(source: Index, query: Any) -> None:
    """A lone `*` passes over the field of n-grams, but no other pattern that fits does."""

    def patterns(value: Any, *, of_fields: bool = False) -> Iterator[str]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from patterns(inner, of_fields=key in ("fields", "default_field"))
        elif isinstance(value, list):
            for inner in value:
                yield from patterns(inner, of_fields=of_fields)
        elif of_fields and isinstance(value, str):
            yield value.partition("^")[0]

    for pattern in patterns([query, {"fields": source.settings.get("index.query.default_field")}]):
        if pattern != "*" and fnmatchcase(KEYWORDS, pattern):
            raise SearchfitError(
                f"The application searches the fields '{pattern}', which would take in {KEYWORDS}, the field "
                "of n-grams. Narrow that pattern, or give --system one that has no n-grams."
            )


def _check_templates(client: Client, alias: str, name: str) -> None:
    """A template's aliases would take in the half-built index, and their searches would get hits twice."""
    templates = [_simulated(client, name, None).get("template")]
    if templates == [None]:  # Legacy templates apply only where no composable one does.
        legacy = (get_if_allowed(client, "/_template") or {}).values()
        templates = [it for it in legacy if any(fnmatchcase(name, each) for each in it["index_patterns"])]
    if aliases := sorted({alias for template in templates for alias in (template or {}).get("aliases", {})}):
        raise SearchfitError(
            f"An index template would add the unfinished '{name}' to the aliases {', '.join(aliases)}. "
            f"Override it with an empty one: PUT /_index_template/{alias}-searchfit "
            f'{{"index_patterns": ["{alias}-searchfit-*"], "priority": 10000}}'
        )


def _rehearse(client: Client, name: str, body: dict[str, Any]) -> None:
    """The server validates a simulated template as it does a new index."""
    try:
        _simulated(client, name, {"index_patterns": [name], "priority": HIGHEST_PRIORITY, "template": body})
    except ClusterError as error:
        if error.status != 400:
            raise
        raise SearchfitError(
            f"The cluster would refuse the new index. {error} Change that in the source, or reindex it into "
            "an index without it and give --index that one."
        ) from error


def _simulated(client: Client, name: str, template: dict[str, Any] | None) -> dict[str, Any]:
    try:
        return call(client, "POST", f"/_index_template/_simulate_index/{escaped(name)}", template)
    except ClusterError as error:
        if error.status not in (401, 403):
            raise
        logger.warning("Index templates and the new index's settings are not checked. %s", error)
        return {}
