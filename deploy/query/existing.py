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
from deploy.index.plan import VECTORS, QueryPlan, SearchPlan
from deploy.index.route import beside_alias
from deploy.index.scanning import RAW_SEARCH, whole_hits
from deploy.index.state import Index, IndexState, look_up
from deploy.query.body import Body, keyword_part, ranking_body, recommended_search, with_rerank_text
from deploy.query.current import CurrentQuery
from deploy.query.dsl import TRIAL_TEXT, any_of, filled, listed
from deploy.query.filters import word_filters
from deploy.query.fitting import fields_of, fitted
from deploy.query.index_names import refuse_other_alias
from deploy.query.mapping import sampled_codes
from deploy.query.parts import NEURAL_BOOST, Parts, exact_match
from deploy.query.published import deployed_query
from deploy.query.publishing import served_state
from deploy.query.rehearsal import rehearse
from deploy.query.shapes import parse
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
        live: The state of the index that searchfit serves there, if it does.
        own: That index has the very model that is being judged.
    """

    client: Client
    target: str
    index: Index
    plan: SearchPlan
    live: IndexState | None
    own: bool

    @property
    def names(self) -> list[str]:
        return [name for name, there in ((CURRENT, self.plan.query.current), (LIVE, self.live)) if there]

    @property
    def identities(self) -> dict[str, str]:
        query, live = self.plan.query, self.live
        theirs = (
            {CURRENT: fingerprint(json.loads(query.current), query.alias_filter)} if query.current else {}
        )
        return theirs | (
            {LIVE: fingerprint(live.model_id, recommended_search(live.plan).body, live.plan.neural_weight)}
            if live and not self.own
            else {}
        )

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

        return 2 * sum(map(alike, hits)) > len(ids)

    def visible(self, ids: Sequence[str]) -> set[str]:
        query = self.plan.query
        body = query.body
        filters = Parts(self.plan, keyword_part(body)).filters if body else []
        filters = filled([*filters, *query.pipeline_filters, *listed(body.get("post_filter"))], TRIAL_TEXT)
        kept = {"size": IDS_AT_ONCE, "_source": False} | {key: body[key] for key in body.keys() & {"derived"}}
        batches = ({"ids": {"values": ids[at : at + IDS_AT_ONCE]}} for at in range(0, len(ids), IDS_AT_ONCE))
        searches = (kept | {"query": any_of([one], filters)} for one in batches)
        return {hit["_id"] for search in searches for hit in self._search(search, RAW_SEARCH)}

    def codes(self) -> dict[str, list[str]]:
        owners = defaultdict(list)
        sampled = sampled_codes(self.client, self.index, self.plan)
        for field in self.plan.query.identifier_fields:
            for key, code in sampled.get(field, ()):
                owners[code].append(key)
        return dict(owners)

    def _bodies(self) -> dict[str, Body]:
        bodies = {}
        if self.live:
            query = self.live.plan.query
            if query.current:
                query = replace(query, adapted=json.dumps(ranking_body(query.body, query)))
            bodies[LIVE] = ranking_body(recommended_search(replace(self.live.plan, query=query)).body, query)
        query = self.plan.query
        if current := query.body:
            bodies[CURRENT] = ranking_body(with_rerank_text(current, query), query)
            rest = {
                key: value for key, value in bodies[CURRENT].items() if key not in ("rescore", "min_score")
            }
            parts = Parts(self.plan, keyword_part(current))
            bodies[BM25] = rest | {"query": parts.keyword()}
            if exact := exact_match(query.identifier_fields, NEURAL_BOOST):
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

    def _search(self, body: Body, route: str = "_search") -> list[dict[str, Any]]:
        return whole_hits(call(self.client, "POST", f"/{escaped(self.target)}/{route}", body))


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
    served = (alias or beside_alias(name)) if index.name == name else name
    if current and current.index:
        refuse_other_alias(client, current.index, served)
    if index.name == name and (beside := look_up(client, served)) and beside.state:
        name, index = served, beside
    live = index.state and served_state(client, name, index.state)
    earlier = deployed_query(client, served, index) or manifest.current_queries.get(name)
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
    if plan.query.filters is None:  # The model cannot be served with it, but may still be compared.
        filters = word_filters(parse(plan.query.body["query"]), fields_of(index))
        plan = replace(plan, query=replace(plan.query, filters=json.dumps(filters)))
    return Existing(client, name, index, plan, live, own)
