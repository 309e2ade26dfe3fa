"""Building the new index beside the old one, checking it, and moving the alias."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from deploy.cluster.calls import Request, call, call_once, escaped, retried, send
from deploy.cluster.connection import Client
from deploy.index.catalog import Index, Note, checkpoint, count, look_up, save_note, writes_between
from deploy.index.copying import Documents, catch_up, fill_from_corpus, fill_from_index
from deploy.index.layout import create_index_request, move_alias_request
from deploy.index.pipelines import ingest_pipeline_request, search_pipeline_request
from deploy.index.plan import VECTOR, VECTORS
from deploy.index.queries import Mode
from deploy.index.route import Route, choose_target
from deploy.index.searching import joined_text, search_hits
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

CATCH_UP_ROUNDS = 5
SAMPLES = 3
SAMPLE_WORDS = 12
HAS_VECTOR = {"nested": {"path": VECTORS, "query": {"exists": {"field": VECTOR}}}}


@dataclass(frozen=True)
class Live:
    index: str
    documents: int
    without_text: int
    writes_carried: int


def index_requests(
    client: Client, route: Route, package: Package, model_id: str
) -> tuple[str, list[Request]]:
    """The index that `go_live` would serve, and the requests that it would send."""
    name, note, exists = choose_target(client, route, model_id)
    requests = [ingest_pipeline_request(name, note), search_pipeline_request(client, name, note)]
    if not exists:
        requests.append(create_index_request(name, note, route.source, package))
    if not (route.serving and route.serving.name == name):
        bulk = f"<every document of {note.source or 'the corpus'}, in batches>"
        requests.append(Request("POST", f"/{escaped(name)}/_bulk?pipeline=_none", bulk))
        requests.append(move_alias_request(route.alias, route.serving, name))
    return name, requests


def go_live(
    client: Client,
    route: Route,
    package: Package,
    model_id: str,
    documents: Documents | None,
    before_switch: Callable[[str], None],
) -> Live:
    """Every step can be repeated, so a run that was stopped anywhere is finished by the next."""
    name, note, exists = choose_target(client, route, model_id)
    send(client, ingest_pipeline_request(name, note))
    send(client, search_pipeline_request(client, name, note))
    if not exists:
        _send_unless(client, create_index_request(name, note, route.source, package), name, name)
    carried = 0
    if route.serving and route.serving.name == name:
        save_note(client, name, note)
        before_switch(name)
    else:
        carried += _build(client, route, name, note, documents)
        _check(client, route, name, note)
        note.own = checkpoint(client, name)
        save_note(client, name, note)
        before_switch(name)
        move_alias(client, route.alias, route.serving, name)
        logger.info("The alias %s now serves %s", route.alias, name)
    # An index that the alias has left may be emptied later, so it is followed only if --index names it.
    if note.source and (not note.settled or route.source != route.serving):
        carried += catch_up(client, note.source, name, note)
        save_note(client, name, note.model_copy(update={"settled": True}))
    call(client, "POST", f"/{escaped(name)}/_refresh")
    total = count(client, name)
    return Live(name, total, count(client, name, {"bool": {"must_not": HAS_VECTOR}}), carried)


def move_alias(client: Client, alias: str, old: Index | None, new: str | None) -> None:
    _send_unless(client, move_alias_request(alias, old, new), alias, new)


def _send_unless(client: Client, request: Request, name: str, index: str | None) -> None:
    """Send a request that fails if repeated, unless `name` already stands for `index`."""

    def attempt() -> None:
        found = look_up(client, name)
        if (found and found.name) != index:
            call_once(client, request.method, request.path, request.body)

    retried(attempt)


def _build(client: Client, route: Route, name: str, note: Note, documents: Documents | None) -> int:
    if not note.filled:
        if note.source:
            fill_from_index(client, note.source, name, note.copied)
        elif documents:
            fill_from_corpus(client, documents, name, route.corpus_size)
        note.filled = True
        save_note(client, name, note)
    carried = 0
    for _ in range(CATCH_UP_ROUNDS):
        if not (note.source and (behind := catch_up(client, note.source, name, note))):
            break
        carried += behind
    return carried


def _check(client: Client, route: Route, name: str, note: Note) -> None:
    call(client, "POST", f"/{escaped(name)}/_refresh")
    found, expected, slack = count(client, name), route.corpus_size, 0
    if note.source:
        expected = count(client, note.source)
        slack = writes_between(note.copied, checkpoint(client, note.source))
    stopped = f"The alias '{route.alias}' has not moved."
    if abs(found - expected) > slack:
        raise SearchfitError(
            f"'{name}' has {found} documents where {expected} are expected. {stopped} "
            "Look for repeated ids, delete that index and deploy again."
        )
    body = {"size": SAMPLES, "query": HAS_VECTOR, "_source": {"excludes": [VECTORS]}}
    samples = call(client, "POST", f"/{escaped(name)}/_search", body)["hits"]["hits"]
    if found and not samples:
        fields = ", ".join(note.plan.text_fields)
        raise SearchfitError(f"No document of '{name}' has any text in {fields}. {stopped}")
    modes: tuple[Mode, ...] = ("neural", "hybrid")
    for sample in samples:
        text = " ".join(joined_text(sample["_source"], note.plan).split()[:SAMPLE_WORDS]) or "test"
        for mode in modes:
            if not search_hits(client, name, note.plan, text, mode, 1, sources=False):
                raise SearchfitError(f"A {mode} search of '{name}' for '{text}' found nothing. {stopped}")
