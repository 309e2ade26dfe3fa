"""Asking the search that a cluster has now, so that a new one can be compared with it. Nothing is changed."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from deploy.cluster.calls import ML, ClusterError, call, escaped, get_if_there
from deploy.cluster.connection import Client
from deploy.export.manifest import Manifest
from deploy.index.catalog import Index, Note, look_up
from deploy.index.plan import VECTORS, QueryPlan, SearchPlan
from deploy.index.scanning import RAW_SEARCH, whole_hits
from deploy.query.body import Body, keyword_part, ranking_body, recommended_search
from deploy.query.clauses import any_of
from deploy.query.current import CurrentQuery
from deploy.query.fitting import fitted, sampled_codes
from deploy.query.identifiers import NEURAL_BOOST, exact_match
from deploy.query.parts import Parts
from deploy.query.publishing import rehearse
from deploy.query.text import filled
from searchfit_core.corpus.words import words
from searchfit_core.errors import SearchfitError
from searchfit_core.existing_search import CURRENT, EXACT, LIVE
from searchfit_core.files import fingerprint
from searchfit_core.progress import progress
from searchfit_core.search.system import BM25

logger = logging.getLogger(__name__)

IDS_AT_ONCE = 1000
COMPARED_DOCUMENTS, SHARED_WORDS = 100, 0.8


@dataclass(frozen=True)
class Existing:
    """An `ExistingSearch`.

    Attributes:
        target: The alias, or the index while it has none.
        plan: With the application's query, if it is known, fitted to the index.
        live: The note of the index that searchfit serves there, if it does.
        own: That index has the very model that is being judged.
    """

    client: Client
    target: str
    index: Index
    plan: SearchPlan
    live: Note | None
    own: bool

    @property
    def names(self) -> list[str]:
        return [name for name, there in ((CURRENT, self.plan.query.current), (LIVE, self.live)) if there]

    @property
    def identities(self) -> dict[str, str]:
        query, live = self.plan.query, self.live
        theirs = {CURRENT: fingerprint(self._current, query.alias_filter)} if query.current else {}
        return theirs | ({LIVE: fingerprint(live.model_id, live.plan)} if live and not self.own else {})

    @property
    def current_queries(self) -> dict[str, str]:
        """As a manifest keeps the application's query."""
        return {self.target: self.plan.query.current} if self.plan.query.current else {}

    def rank(self, queries: Mapping[str, str]) -> dict[str, dict[str, dict[str, float]]]:
        bodies = self._bodies()
        runs: dict[str, dict[str, dict[str, float]]] = {name: {} for name in bodies}
        with progress(f"Searching {self.target}", len(queries)) as advance:
            for key, text in queries.items():
                found: dict[str, dict[str, float]] = {}
                for name, body in bodies.items():
                    if (same := json.dumps(body)) not in found:
                        found[same] = self._hits(name, filled(body, text), text)
                    runs[name][key] = found[same]
                advance(1)
        return runs

    def holds(self, documents: Mapping[str, str]) -> bool:
        """Whether the index has these texts, or most of them, under the same ids."""
        ids = sorted(documents, key=fingerprint)[:COMPARED_DOCUMENTS]
        body = {"size": len(ids), "query": {"ids": {"values": ids}}, "_source": {"excludes": [VECTORS]}}
        hits = whole_hits(call(self.client, "POST", f"/{escaped(self.index.name)}/{RAW_SEARCH}", body))

        def alike(hit: dict[str, Any]) -> bool:
            own = set(words(documents[hit["_id"]]))
            stored = json.dumps(hit.get("_source"), ensure_ascii=False).replace("\\n", " ")
            return len(own.intersection(words(stored))) >= SHARED_WORDS * len(own)

        return 2 * sum(map(alike, hits)) > len(hits)

    def visible(self, ids: Sequence[str]) -> set[str]:
        body = ranking_body(self._current or {}, IDS_AT_ONCE)
        filters = Parts(self.plan, keyword_part(body)).filters if self._current else []
        kept = {
            key: body[key] for key in ("post_filter", "search_pipeline", "size", "_source") if key in body
        }
        batches = ({"ids": {"values": ids[at : at + IDS_AT_ONCE]}} for at in range(0, len(ids), IDS_AT_ONCE))
        return {
            hit["_id"] for one in batches for hit in self._search(kept | {"query": any_of([one], filters)})
        }

    def codes(self) -> dict[str, list[str]]:
        owners = defaultdict(list)
        for pairs in sampled_codes(self.client, self.index, self.plan).values():
            for key, code in pairs:
                owners[code].append(key)
        return dict(owners)

    @property
    def _current(self) -> Body | None:
        return json.loads(self.plan.query.current) if self.plan.query.current else None

    def _bodies(self) -> dict[str, Body]:
        bodies = {}
        if self.live:
            served = json.loads(self.live.plan.query.current or "{}")
            query = replace(
                self.live.plan.query, current=json.dumps(ranking_body(served)) if served else None
            )
            bodies[LIVE] = ranking_body(recommended_search(replace(self.live.plan, query=query)).body)
        if current := self._current:
            bodies[CURRENT] = ranking_body(current)
            rest = {
                key: value for key, value in bodies[CURRENT].items() if key not in ("rescore", "min_score")
            }
            parts = Parts(self.plan, keyword_part(current))
            bodies[BM25] = rest | {"query": parts.keyword()}
            if exact := exact_match(self.plan.query.identifier_fields, NEURAL_BOOST):
                bodies[EXACT] = rest | {"query": any_of(exact, parts.filters)}
        return bodies

    def _hits(self, name: str, body: Body, text: str) -> dict[str, float]:
        try:
            return {hit["_id"]: hit["_score"] for hit in self._search(body)}
        except ClusterError as error:
            if error.transient:
                raise
            subject = "The live model's search" if name == LIVE else "--current-query"
            raise SearchfitError(f"{subject} fails on '{self.target}' for '{text[:80]}'. {error}") from error

    def _search(self, body: Body) -> list[dict[str, Any]]:
        return whole_hits(call(self.client, "POST", f"/{escaped(self.target)}/_search", body))


def find_existing(
    client: Client,
    name: str,
    alias: str | None,
    current: CurrentQuery | None,
    manifest: Manifest,
    own_hashes: Collection[str],
) -> Existing | None:
    """What `--index name` serves. Without `current`, the query last deployed or evaluated there counts."""
    if not (index := look_up(client, name)):
        if current:
            raise SearchfitError(f"The cluster has no index or alias '{name}' for --current-query to search.")
        return None
    if index.name == name and (beside := look_up(client, alias or f"{name}-live")) and beside.note:
        name, index = alias or f"{name}-live", beside
    live = index.note
    earlier = (live and live.plan.query.current) or manifest.current_queries.get(name)
    if earlier and not current:
        logger.info("Going on with the --current-query that was given for %s before.", name)
    body = json.dumps(current.body) if current else earlier
    fields = live.plan.text_fields if live else tuple(manifest.layout["text_fields"])
    if live and (fault := rehearse(client, name, live)):
        logger.warning("The live model is left out of the comparison. %s", fault)
        live = None
    if not (body or live):
        return None
    model = live and get_if_there(client, f"{ML}/models/{escaped(live.model_id)}")
    own = bool(model and model.get("model_content_hash_value") in own_hashes)
    plan = fitted(client, SearchPlan(fields, query=QueryPlan(body)), name, index, index)
    return Existing(client, name, index, plan, live, own)
