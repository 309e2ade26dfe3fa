"""Building the new index beside the old one, checking it, and moving the alias."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from deploy.cluster.calls import Request, call, escaped
from deploy.cluster.connection import Client
from deploy.index.catalog import Note, checkpoint, count, look_up, save_note, users_writes
from deploy.index.comparing import first_difference
from deploy.index.copying import Embed
from deploy.index.filling import fill
from deploy.index.following import Follower
from deploy.index.freshness import embed_again
from deploy.index.layout import create_index_request
from deploy.index.paging import Documents
from deploy.index.route import Route, choose_target
from deploy.index.switching import (
    WRITES,
    drain,
    install_pipelines,
    pipeline_requests,
    send_unless,
    switch,
    switch_requests,
)
from deploy.index.tombstones import with_memory_requests
from deploy.query.publishing import publish, publish_requests
from deploy.query.rehearsal import HAS_VECTOR, search_fault
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Live:
    index: str
    documents: int
    without_text: int
    writes_carried: int
    embedded_again: int
    template: str | None


def index_requests(
    client: Client, route: Route, package: Package, model_id: str
) -> tuple[str, list[Request]]:
    """The index that `go_live` would serve, and the requests that it would send."""
    name, note, exists = choose_target(client, route, model_id)
    requests = pipeline_requests(client, name, note)
    if not exists:
        requests.append(create_index_request(client, name, note, route.source, package))
    publishing = publish_requests(client, route.alias, note)
    if route.serving and route.serving.name == name:
        return name, requests + publishing
    bulk = f"<every document of {note.source or 'the corpus'}, in batches>"
    requests.append(Request("POST", f"/{escaped(name)}/_bulk?pipeline=_none", bulk))
    switching = switch_requests(route.alias, route.serving, name) + publishing
    return name, requests + (with_memory_requests(name, switching) if note.source else switching)


def go_live(
    client: Client,
    route: Route,
    package: Package,
    model_id: str,
    documents: Documents | None,
    embed: Embed,
    before_build: Callable[[str], None],
    before_switch: Callable[[str], None],
) -> Live:
    """Every step can be repeated, so a run that was stopped anywhere is finished by the next."""
    name, note, exists = choose_target(client, route, model_id)
    before_build(name)
    install_pipelines(client, name, note, exists=exists)
    if not exists:
        send_unless(client, create_index_request(client, name, note, route.source, package), name, name)
    follower = Follower.of(client, name, note, embed)
    unchecked = None
    if route.serving and route.serving.name == name:
        note.retired = False  # A rollback may have been stopped before it moved the alias.
        save_note(client, name, note)
        before_switch(name)
    else:
        if route.serving and route.serving.note:
            finish_switch(client, route.serving.name, route.serving.note)
        if not note.filled:
            fill(client, name, note, documents, route.corpus_size, embed)
        _check(client, route, name, note, follower, documents)
        if follower:
            follower.prepare_hand_over()
        unchecked = note.own = checkpoint(client, name)
        save_note(client, name, note)
        before_switch(name)
        switch(client, route.alias, route.serving, name)
        logger.info("The alias %s now serves %s", route.alias, name)
    template = publish(client, route.alias, note)
    drain(client, WRITES)
    # An index that the alias has left may be emptied later, so it is followed only if --index names it.
    if follower and (not note.settled or route.source != route.serving):
        follower.settle()
    embedded = embed_again(client, name, note, unchecked, embed)
    call(client, "POST", f"/{escaped(name)}/_refresh")
    without_text = count(client, name, {"bool": {"must_not": HAS_VECTOR}})
    return Live(
        name, count(client, name), without_text, follower.carried if follower else 0, embedded, template
    )


def finish_switch(client: Client, index: str, note: Note) -> None:
    """Carry over the last writes of a deployment that was stopped just after its alias moved."""
    if not note.settled and (follower := Follower.of(client, index, note)):
        follower.settle()


def _check(
    client: Client,
    route: Route,
    name: str,
    note: Note,
    follower: Follower | None,
    documents: Documents | None,
) -> None:
    """Raise unless the index can take over. Comparing is slow, so it catches up before and after."""
    if follower:
        follower.close_in()
    if difference := first_difference(client, name, note, documents, route.corpus_size):
        raise SearchfitError(
            f"{difference} The alias '{route.alias}' has not moved. Delete '{name}' and deploy again."
        )
    if fault := search_fault(client, route.alias, name, note):
        raise SearchfitError(f"{fault} The alias '{route.alias}' has not moved.")
    if follower:
        follower.close_in()
    serving = look_up(client, route.alias)
    if serving and serving.name != note.source and users_writes(client, serving):
        raise SearchfitError(
            f"'{route.alias}' took writes while its new index was built from other documents, so it has not "
            f"moved. Go on from its own documents with --index {route.alias}."
        )
