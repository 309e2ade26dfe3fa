"""Deciding, without changing anything, what `--index NAME` asks for."""

import logging
from dataclasses import dataclass
from itertools import count as numbers
from typing import NamedTuple

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.fields import corpus_plan, fitted_plan
from deploy.index.ingest_pipeline import users_pipeline
from deploy.index.keywords import lost_copies
from deploy.index.mappings import analyser_for
from deploy.index.paging import Documents
from deploy.index.plan import SearchPlan
from deploy.index.state import INFIX, Index, IndexState, checkpoint, look_up, users_writes
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint

logger = logging.getLogger(__name__)

MAX_ID_BYTES = 512


@dataclass(frozen=True)
class Route:
    alias: str
    serving: Index | None
    """What the alias points at now."""
    source: Index | None
    """What to copy, or None to load the corpus."""
    plan: SearchPlan
    origin: str
    """The source's uuid, or a fingerprint of the corpus."""
    corpus_size: int = 0
    quantise: bool | None = None
    """None keeps what the alias has now."""
    beside: bool = False
    """--index named a concrete index."""
    expansion: str | None = None
    """A fingerprint of the generated queries to index."""

    @property
    def quantised(self) -> bool:
        live = self.serving.state if self.serving else None
        return bool(live and live.quantised) if self.quantise is None else self.quantise


class Target(NamedTuple):
    """The index to serve."""

    name: str
    state: IndexState
    exists: bool


def choose_route(
    client: Client, name: str, alias: str | None, plan: SearchPlan, documents: Documents | None
) -> Route:
    named = look_up(client, name)
    if named and named.name == name:
        return _beside(client, named, alias or beside_alias(name), plan)
    if alias not in (None, name):
        raise SearchfitError(f"'{name}' is not a concrete index, so it is the alias itself. Drop --alias.")
    if named and not (documents and _holds_only_a_corpus(client, named)):
        return Route(name, named, named, fitted_plan(named, plan), named.uuid)
    if not documents:
        raise SearchfitError(
            f"The cluster has no index or alias '{name}', and there is no corpus to create it from. "
            "Give --index an existing index, or deploy a run folder."
        )
    corpus, size = survey(documents)
    return Route(name, named, None, corpus_plan(plan), corpus, size)


def beside_alias(index: str) -> str:
    """The alias for the copy of a concrete index, unless --alias names another."""
    return f"{index}-live"


def _holds_only_a_corpus(client: Client, index: Index) -> bool:
    if not index.state or index.state.source:
        return False
    if users_writes(client, index):
        logger.warning("%s took writes since its corpus was loaded, so it is copied with them", index.name)
        return False
    return True


def _beside(client: Client, source: Index, alias: str, plan: SearchPlan) -> Route:
    """A concrete index keeps its name, so a second name has to serve its copy."""
    serving = look_up(client, alias)
    if serving and serving.name == alias:
        raise SearchfitError(f"'{alias}' is an index, so it cannot be the alias. Give another with --alias.")
    if serving and serving.name != source.name:
        copy_of_source = serving.state and serving.state.source == source.name
        if not copy_of_source or users_writes(client, serving):
            raise SearchfitError(
                f"The alias '{alias}' serves documents that '{source.name}' may lack. "
                f"Go on from them with --index {alias}, or give another --alias. If both have taken writes, "
                f"`searchfit rollback --index {alias}` first brings them together."
            )
    if not (serving and serving.name == source.name):
        _refuse_other_writers(client, source)
    return Route(alias, serving, source, fitted_plan(source, plan), source.uuid, beside=True)


def _refuse_other_writers(client: Client, source: Index) -> None:
    for alias, properties in source.aliases.items():
        if properties.get("is_write_index", len(call(client, "GET", f"/_alias/{escaped(alias)}")) == 1):
            raise SearchfitError(
                f"'{source.name}' has the alias '{alias}', and writes through it would not reach a copy "
                f"beside it. Give --index {alias}, which moves all its aliases to the new index."
            )


def survey(documents: Documents) -> tuple[str, int]:
    """A corpus's fingerprint and size. It raises for one that cannot be loaded."""
    digest, size = "", 0
    for document in documents():
        if not 0 < len(document["_id"].encode()) <= MAX_ID_BYTES:
            raise SearchfitError(
                f"OpenSearch takes ids of 1 to {MAX_ID_BYTES} bytes, and '{document['_id'][:60]}' is not one."
            )
        digest, size = fingerprint(digest, document), size + 1
    if not size:
        raise SearchfitError("The corpus has no documents to load.")
    return digest, size


def choose_target(client: Client, route: Route, model_id: str) -> Target:
    """Equal inputs give one name, so reruns resume."""
    live = route.serving.state if route.serving else None
    if route.serving and live and _is_current(route, live, model_id):
        return Target(route.serving.name, live.with_plan(route.plan), exists=True)
    previous = route.serving or route.source
    key = fingerprint(model_id, _indexing(route, route.plan), route.origin, previous and previous.name)
    if route.quantised:
        key = fingerprint(key, "quantised")
    if route.expansion:
        key = fingerprint(key, route.expansion)
    for attempt in numbers():
        name = f"{route.alias}{INFIX}{fingerprint(key, attempt)[:8]}"
        if not (found := look_up(client, name)):
            break
        if (state := found.state) and not state.retired and not users_writes(client, found):
            resumed = state.model_copy(update={"plan": route.plan, "own": None, "settled": False})
            return Target(name, resumed, exists=True)
    return Target(name, _first_state(client, route, model_id, previous), exists=False)


def _indexing(route: Route, plan: SearchPlan) -> tuple[object, ...]:
    """The part of a plan that the index is built with. The rest can change in place."""
    passages = (
        plan.text_fields,
        plan.markup_fields,
        plan.repeated_title,
        plan.passage_tokens,
        plan.passage_overlap,
        *filter(None, [plan.model_tokens]),
    )
    return *passages, plan.system.has_ngrams, None if route.source else analyser_for(plan.language)


def _is_current(route: Route, live: IndexState, model_id: str) -> bool:
    same_passages = _indexing(route, live.plan) == _indexing(route, route.plan)
    same_documents = route.source == route.serving or live.origin == route.origin
    same_vectors = (live.model_id, live.quantised, live.expansion) == (
        model_id,
        route.quantised,
        route.expansion,
    )
    whole = not (route.serving and lost_copies(route.serving.mappings, live.plan))
    return same_vectors and same_passages and same_documents and whole


def _first_state(client: Client, route: Route, model_id: str, previous: Index | None) -> IndexState:
    state = IndexState(
        model_id=model_id, plan=route.plan, source=None, origin=route.origin, joined=not route.source
    )
    state.previous, state.quantised = previous.name if previous else None, route.quantised
    state.expansion = route.expansion
    if source := route.source:
        state.source, state.copied = source.name, checkpoint(client, source.name)
        state.beside = route.beside
        if older := source.state:
            state.joined, state.first_source = older.joined, older.concrete
            state.corpus = older.last_corpus
            state.their_final_pipeline = older.their_final_pipeline
        else:
            state.their_final_pipeline = users_pipeline(client, source)
    return state
