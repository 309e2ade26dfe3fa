"""Bringing a live index up to date in place: with its files, and with generated queries."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from deploy.cluster.connection import Client
from deploy.cluster.lease import lease
from deploy.cluster.security import refuse_partial_view
from deploy.index.bulk import Hit, batches, paired
from deploy.index.embedding import Embedder, Loader
from deploy.index.expansion import Expander, Queries, embedder_for
from deploy.index.fields import field_values
from deploy.index.freshness import REWRITTEN_AT_ONCE, lacks_queries, rewrite, scan, vector_state
from deploy.index.keywords import QUERIES
from deploy.index.paging import Documents
from deploy.index.plan import VECTORS
from deploy.index.reindex import Embed, on_the_cluster
from deploy.index.state import Index, IndexState, checkpoint, count, family_of, look_up, names_of
from deploy.index.switching import Confirm, recover
from deploy.release.following import Edition, Files
from deploy.upload.lifecycle import is_loaded
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress

logger = logging.getLogger(__name__)

TRIES = 5
FEW_PASSAGES = 256
"""The cluster embeds so many in about the time that this machine takes to load the model."""

Key = tuple[str, str | None]
"""A document's id and routing."""


class Passage(NamedTuple):
    """One that has no queries. `number` counts from 1, and is 0 for the only passage of a document."""

    doc_id: str
    number: int
    title: str
    text: str


class Order(NamedTuple):
    """The queries for some passages, before they are written."""

    cost: str
    """A sentence on what an endpoint would be asked, or nothing."""
    get: Callable[[], Queries]


@dataclass(frozen=True)
class Sources:
    """What a run folder gives to an update."""

    package: Package | None
    """The export, if it is the model that the index has."""
    loaders: Sequence[Loader] = ()
    expander: Expander | None = None
    order: Callable[[list[Passage]], Order] = lambda _: Order("", dict)
    corpus: Documents | None = None


@dataclass(frozen=True)
class Update:
    """In a dry run, the counts are of what would be done with the documents as they are now."""

    alias: str
    index: str
    documents: int = 0
    added: int = 0
    changed: int = 0
    deleted: int = 0
    embedded_again: int = 0
    """Documents whose vectors were missing or out of date."""
    given_queries: int = 0
    """Documents that got generated queries. A dry run counts those that the run was deployed with."""
    without_queries: int | None = None
    """Documents that still have none. None unless the index has generated queries."""
    cost: str = ""
    """What the endpoint was asked, or would be."""
    dry_run: bool = False


def live_index(client: Client, alias: str) -> tuple[Index, IndexState]:
    index = look_up(client, alias)
    if not (index and index.state):
        raise SearchfitError(
            f"'{alias}' serves no index of searchfit's. Run `searchfit deploy` with --index."
        )
    return index, index.state


def lift_pauses(client: Client, alias: str) -> None:
    """Let the writes go on that a killed command left waiting. Call this before any slow work."""
    if any(index.state and index.state.pause for index in family_of(client, alias)):
        with lease(client, names_of(client, alias), "update"):
            recover(client, family_of(client, alias))


def update(
    client: Client,
    alias: str,
    sources: Callable[[IndexState], Sources],
    files: Callable[[IndexState], Files] | None,
    confirm: Confirm,
    *,
    dry_run: bool = False,
) -> Update:
    """The files are published first, so that a page does not wait for its queries or fail with them."""
    with nullcontext() if dry_run else lease(client, names_of(client, alias), "update"):
        if not dry_run:
            recover(client, family_of(client, alias))
        index, state = live_index(client, alias)
        _check(client, alias, index.name, state, with_files=bool(files))
        work = _Work(client, index.name, state, sources(state))
        result, hits = Update(alias, index.name, dry_run=dry_run), work.survey()
        if files:
            edition = Edition.of(files(state), hits, state, work.sources.corpus)
            edition.agree(alias, confirm, dry_run=dry_run)
            result = replace(result, **edition.changes.counts)
            if dry_run:
                work.foresee(edition)
            else:
                edition.publish(client, alias, index.name, state, work.embed, work.learn)
                work.due |= {(key, None): None for key in edition.changes.written}
        for _ in hits:
            pass
        result = work.finish(result)
        checkpoint(client, index.name)
        return replace(result, documents=count(client, index.name))


def _check(client: Client, alias: str, index: str, state: IndexState, *, with_files: bool) -> None:
    if state.rolling_back or state.retired:
        raise SearchfitError(f"A rollback was stopped. Finish it with `searchfit rollback --index {alias}`.")
    if with_files and not state.joined:
        raise SearchfitError(
            f"'{alias}' serves a copy of the application's own index, which searchfit did not load from "
            "files. Write its documents through the alias, and run `searchfit update` with no corpus."
        )
    if not is_loaded(client, state.model_id):
        raise SearchfitError(f"The model of '{alias}' is not loaded. Run `searchfit deploy` first.")
    refuse_partial_view(client, index)


class _Need(NamedTuple):
    stale: bool
    gains: bool
    """Queries are known for more of its passages than have them."""
    bare: bool
    """It has no queries for its text."""


@dataclass
class _Work:
    """Finds the documents that need vectors or queries, and gives them those."""

    client: Client
    index: str
    state: IndexState
    sources: Sources
    due: dict[Key, None] = field(default_factory=dict)
    """The documents to look at."""
    learned: dict[str, Sequence[str]] = field(default_factory=dict)
    """Queries that the run lacks: from the index itself, and from the generator."""
    unwritten: list[Hit] = field(default_factory=list)
    """In a dry run, the documents that the files would give."""

    def __post_init__(self) -> None:
        given, self.expander, self.embedder = self.sources, None, None
        self.embed: Embed = on_the_cluster
        model = self.state.model_id, self.state.plan, given.loaders
        if self.state.plan.system.expanded:
            assert given.package
            assert given.expander
            self.embedder = replace(embedder_for(self.client, given.package, *model), few=FEW_PASSAGES)
            self.expander = given.expander.knowing(self.learned)
            self.embed = partial(self.expander.embed, self.embedder)
        elif given.package:
            self.embed = Embedder(self.client, given.package, *model, FEW_PASSAGES)

    def survey(self) -> Iterator[Hit]:
        """Every document, less its vectors' numbers. Those that need something are noted on the way."""
        for hits in scan(self.client, self.index, whole=False):
            for hit in hits:
                vectors = hit["_source"].get(VECTORS) or ()
                partial_queries = self.expander and not all(QUERIES in one for one in vectors)
                if partial_queries or vector_state(hit, self.state) != "fresh":
                    self.due[hit["_id"], hit.get("_routing")] = None
                yield hit

    def learn(self, hit: Hit) -> None:
        """Keep the queries of a document's passages, for those that its next text will have too."""
        vectors = hit["_source"].get(VECTORS) or ()
        if (
            self.embedder
            and any(QUERIES in one for one in vectors)
            and vector_state(hit, self.state) == "fresh"
        ):
            passages = self.embedder.passage_texts(hit)
            if len(passages) == len(vectors):
                pairs = zip(passages, vectors, strict=True)
                self.learned.update({text: one[QUERIES] for text, one in pairs if one.get(QUERIES)})

    def foresee(self, edition: Edition) -> None:
        changes = edition.changes
        new = changes.added | changes.changed
        for key in (*new, *(hit["_id"] for hit in changes.deleted)):
            self.due.pop((key, None), None)
        if self.expander:
            for hit in self._held([(key, None) for key in changes.changed]):
                self.learn(hit)
            self.unwritten = [
                {"_id": it["_id"], "_source": it} for it in edition.files.documents() if it["_id"] in new
            ]

    def finish(self, result: Update) -> Update:
        cost = ""
        if self.expander:
            wanted = [one for hit in self._held(list(self.due)) for one in self._unknown(hit)]
            wanted += [one for hit in self.unwritten for one in self._unknown(hit)]
            if wanted:
                cost, get = self.sources.order(wanted)
                self.learned.update({} if result.dry_run else self._got(get, result))
        return replace(self._write(result), cost=cost)

    def _got(self, get: Callable[[], Queries], result: Update) -> Queries:
        """If the generator fails, what needs none is written all the same."""
        try:
            return get()
        except SearchfitError as error:
            self._write(result)
            raise SearchfitError(
                f"{error} '{result.alias}' is up to date, except that new text has no generated queries."
            ) from error

    def _write(self, result: Update) -> Update:
        """A document that the application writes meanwhile is read and tried again."""
        needs: dict[Key, _Need] = {}
        keys, done = list(self.due), set[str]()
        for _ in range(TRIES):
            pages = batches(self._in_need(keys, needs), REWRITTEN_AT_ONCE)
            if result.dry_run:
                done.update(hit["_id"] for hits in pages for hit in hits)
            else:
                done.update(rewrite(self.client, self.index, self.state, map(self.embed, pages)))
            keys = [key for key, need in needs.items() if (need.stale or need.gains) and key[0] not in done]
            if not keys:
                break
        else:
            logger.warning(
                "%d documents kept being written meanwhile, and wait for the next update.", len(keys)
            )
        met = [need for key, need in needs.items() if key[0] in done]
        bare = sum(need.bare and not (need.gains and key[0] in done) for key, need in needs.items())
        return replace(
            result,
            embedded_again=sum(need.stale for need in met),
            given_queries=sum(need.gains for need in met),
            without_queries=bare + len(self.unwritten) if self.expander else None,
        )

    def _in_need(self, keys: list[Key], needs: dict[Key, _Need]) -> Iterator[Hit]:
        """The documents that are worth writing again. What each needs is noted in `needs`."""
        for key in keys:
            needs.pop(key, None)
        for hit in self._held(keys):
            stale = vector_state(hit, self.state) != "fresh"
            held = 0 if stale else sum(QUERIES in one for one in hit["_source"].get(VECTORS) or ())
            gains = sum(bool(queries) for _, queries in self._queries(hit)) > held
            needs[hit["_id"], hit.get("_routing")] = _Need(stale, gains, stale or lacks_queries(hit))
            if stale or gains:
                yield hit

    def _held(self, keys: list[Key]) -> Iterator[Hit]:
        hits = ({"_id": key} | ({"_routing": routing} if routing else {}) for key, routing in keys)
        with progress("Reading the documents", len(keys)) as advance:
            for some in batches(hits, REWRITTEN_AT_ONCE):
                yield from (held for _, held in paired(self.client, self.index, some, whole=True) if held)
                advance(len(some))

    def _queries(self, hit: Hit) -> list[tuple[str, Sequence[str]]]:
        """A document's passages, each with the queries that are known for it."""
        if not (self.expander and self.embedder):
            return []
        self.learn(hit)
        passages = self.embedder.passage_texts(hit)
        return list(zip(passages, self.expander.expansion.of(passages), strict=True))

    def _unknown(self, hit: Hit) -> Iterator[Passage]:
        passages, name = self._queries(hit), self.state.plan.repeated_title
        title = " ".join(field_values(hit["_source"], name)) if name else ""
        for number, (text, queries) in enumerate(passages, 1):
            if not queries:
                yield Passage(hit["_id"], number if len(passages) > 1 else 0, title, text)
