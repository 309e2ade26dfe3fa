"""Building the new index beside the old one, checking it, and moving the alias."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from deploy.cluster.calls import Request
from deploy.cluster.connection import Client
from deploy.index.bulk import absent, bulk_path
from deploy.index.freshness import embed_again, lacks_queries, scan
from deploy.index.mappings import create_index_request
from deploy.index.numbers import rounded_fields
from deploy.index.paging import Documents, shard_pages, written
from deploy.index.pausing import drain_writes, pause_requests
from deploy.index.reindex import Embed, fill, first_difference
from deploy.index.route import Route, Target, choose_target
from deploy.index.state import (
    MOST_SAVED_IDS,
    Index,
    IndexState,
    Move,
    checkpoint,
    count,
    look_up,
    save_state,
    users_writes,
)
from deploy.index.switching import (
    Confirm,
    Switch,
    move_alias,
    must_block,
    send_unless,
    switch_requests,
    took_writes,
)
from deploy.index.sync import Follower
from deploy.query.cost import Cost, measure_cost
from deploy.query.publishing import publish, publish_model, publish_requests
from deploy.query.rehearsal import HAS_VECTOR, search_fault
from deploy.query.search_pipeline import index_pipeline_requests, install_pipelines
from deploy.release.following import Edition
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

SAMPLED_PAGES = 3


@dataclass(frozen=True)
class Live:
    index: str
    documents: int
    without_text: int
    without_queries: int | None
    writes_carried: int
    embedded_again: int
    template: str | None
    pause_seconds: float | None
    rounded_fields: tuple[str, ...]
    cost: Cost | None


def index_requests(
    client: Client, route: Route, package: Package, model_id: str
) -> tuple[str, list[Request]]:
    """The index that `GoingLive` would serve, and the requests that it would send, less its records."""
    name, state, exists = choose_target(client, route, model_id)
    requests = index_pipeline_requests(client, name, state)
    if not exists:
        requests.append(create_index_request(client, name, state, route.source, package))
    if not (route.serving and route.serving.name == name):
        if route.serving:
            requests += pause_requests(name, [])
        requests.append(
            Request("POST", bulk_path(name), f"<every document of {state.source or 'the corpus'}>")
        )
        requests += switch_requests(route.alias, route.serving, name)
    return name, requests + publish_requests(client, route.alias, state)


def sampled_rounded_fields(client: Client, source: Index) -> tuple[str, ...]:
    """For a dry run: the fields whose numbers later writes would round, going by the first documents."""
    streams = shard_pages(client, source.name, None, checkpoint(client, source.name), whole=True)
    hits = [hit for pages in streams for page in islice(pages, SAMPLED_PAGES) for hit in page]
    return tuple(sorted(rounded_fields(hits, source.mappings)))


@dataclass
class GoingLive:
    """Every step can be repeated, so a run that was stopped anywhere is finished by the next."""

    client: Client
    route: Route
    documents: Documents | None
    embed: Embed
    confirm: Confirm

    def run(
        self, package: Package, target: Target, before_switch: Callable[[], None], edition: Edition | None
    ) -> Live:
        client, route = self.client, self.route
        name, state, exists = target
        follower = Follower.of(client, name, state, self.embed) if state.source else None
        seconds = None
        if route.serving and route.serving.name == name:
            embedded = self._renew(route.serving, state, follower)
            cost = measure_cost(client, name, state, None, package.dimension)
            before_switch()
            template = publish(client, route.alias, state)
        else:
            self._create(name, state, package, exists=exists)
            outgoing = route.serving
            blocking = bool(outgoing and must_block(client, outgoing.name, name, name, state, self.confirm))
            if not state.filled:
                fill(client, name, state, self.documents, route.corpus_size, self.embed)
            cost = self._check(name, state, follower, package)
            before_switch()
            unchecked = checkpoint(client, name)
            seconds = self._switch(name, state, follower, blocking=blocking)
            logger.info("The alias %s now serves %s", route.alias, name)
            template = publish(client, route.alias, state)
            drain_writes(client, [name, route.alias])
            embedded = embed_again(client, name, state, unchecked, self.embed)
        if edition:
            edition.publish(client, route.alias, name, state, self.embed)
            state.corpus = edition.fingerprint
            save_state(client, name, state)
        checkpoint(client, name)
        return Live(
            index=name,
            documents=count(client, name),
            without_text=count(client, name, {"bool": {"must_not": HAS_VECTOR}}),
            without_queries=_without_queries(client, name) if state.plan.system.expanded else None,
            writes_carried=follower.carried if follower else 0,
            embedded_again=embedded,
            template=template,
            pause_seconds=seconds,
            rounded_fields=tuple(state.rounded_fields),
            cost=cost,
        )

    def _create(self, name: str, state: IndexState, package: Package, *, exists: bool) -> None:
        """The state is saved first, so that `cleanup` finds whatever a stopped deployment has made."""
        client = self.client
        save_state(client, name, state)
        install_pipelines(client, name, state)
        if not exists:
            request = create_index_request(client, name, state, self.route.source, package)
            send_unless(client, request, name, name)
            created = look_up(client, name)
            state.uuid = created.uuid if created else None
            save_state(client, name, state)

    def _renew(self, serving: Index, state: IndexState, follower: Follower | None) -> int:
        """Bring the index that is live already up to date, and return how many documents were embedded."""
        client, route, name = self.client, self.route, serving.name
        assert serving.state
        # An index that the alias has left may be emptied later, so it is followed only if --index names it.
        follower = follower if route.beside else None
        state.beside = state.beside or route.beside
        install_pipelines(client, name, state)
        # The new plan is saved only once it has been rehearsed.
        planned, state.plan = state.plan, serving.state.plan
        if follower:
            follower.catch_up()
            follower.save()
        embedded = embed_again(client, name, state, None, self.embed)
        state.plan = planned
        if planned != serving.state.plan and (fault := search_fault(client, route.alias, name, state)):
            install_pipelines(client, name, serving.state)
            raise SearchfitError(f"{fault} The search of '{route.alias}' stays as it was.")
        save_state(client, name, state)
        return embedded

    def _check(
        self, name: str, state: IndexState, follower: Follower | None, package: Package
    ) -> Cost | None:
        """Raise unless the index can take over. Comparing is slow, so it catches up before and after."""
        client, route = self.client, self.route
        if follower:
            follower.close_in()
        if difference := first_difference(client, name, state, self.documents, route.corpus_size):
            raise SearchfitError(
                f"{difference} The alias '{route.alias}' has not moved. Delete '{name}' and deploy again."
            )
        if fault := search_fault(client, route.alias, name, state):
            raise SearchfitError(f"{fault} The alias '{route.alias}' has not moved.")
        old = route.serving or route.source
        cost = measure_cost(client, name, state, old.name if old else None, package.dimension)
        if route.serving and route.serving.name != state.source:
            if users_writes(client, route.serving):
                raise took_writes(route.alias)
            if not state.source:
                state.dropped = _dropped_ids(client, route.serving.name, name)
        if follower:
            follower.close_in()
        return cost

    def _switch(
        self, name: str, state: IndexState, follower: Follower | None, *, blocking: bool
    ) -> float | None:
        client, route, seconds = self.client, self.route, None
        if outgoing := route.serving:
            move = Move(alias=route.alias, outgoing=outgoing.name, incoming=name)
            switch = Switch(client, move, name, state, follower if outgoing.name == state.source else None)
            seconds = switch.run(
                blocking=blocking, after_move=partial(publish_model, client, route.alias, state)
            )
        else:
            state.own = checkpoint(client, name)
            save_state(client, name, state)
            move_alias(client, route.alias, None, name)
        if follower:  # Only a write that was addressed to the source itself can be this late.
            follower.catch_up()
        state.settled = True
        save_state(client, name, state)
        return seconds


def _without_queries(client: Client, index: str) -> int:
    return sum(lacks_queries(hit) for hits in scan(client, index, whole=False) for hit in hits)


def _dropped_ids(client: Client, old: str, new: str) -> list[str] | None:
    pages = written(client, old, None, checkpoint(client, old), whole=False)
    ids = list(islice((hit["_id"] for hits in pages for hit in absent(client, new, hits)), MOST_SAVED_IDS))
    return ids if len(ids) < MOST_SAVED_IDS else None
