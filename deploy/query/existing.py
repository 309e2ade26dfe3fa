"""Asking the search that a cluster has now, so that a new one can be compared with it. Nothing is changed."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deploy.cluster.calls import ML, escaped, get_if_there
from deploy.cluster.connection import Client
from deploy.export.release import Release
from deploy.index.bulk import batches
from deploy.index.plan import VECTORS, QueryPlan, SearchPlan
from deploy.index.route import beside_alias
from deploy.index.scanning import RAW_SEARCH, search_hits
from deploy.index.state import Index, look_up
from deploy.query.body import parts_of, recommended_search
from deploy.query.current import CurrentQuery
from deploy.query.dsl import TRIAL_TEXT, any_of, filled, listed
from deploy.query.filters import word_filters
from deploy.query.fitting import fields_of, fitted
from deploy.query.index_names import refuse_other_alias
from deploy.query.mapping import sampled_codes
from deploy.query.published import deployed_query
from deploy.query.publishing import served_state
from deploy.query.rehearsal import rehearse
from deploy.query.search import ClusterSearch
from deploy.query.shapes import parse
from searchfit_core.corpus.words import words
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.search.system import CURRENT, LIVE, Hits

logger = logging.getLogger(__name__)

IDS_AT_ONCE = 1000
COMPARED_DOCUMENTS, SHARED_WORDS = 100, 0.8


@dataclass(frozen=True)
class Existing:
    """The searches of an alias, or of an index while it has none."""

    index: Index
    current: ClusterSearch
    """Its plan has the application's query, if that is known, fitted to the index."""
    live: ClusterSearch | None
    """What searchfit serves there, if it does."""
    own: bool
    """That has the very model that is being judged."""

    @property
    def names(self) -> list[str]:
        return [name for name, there in ((CURRENT, self.current_queries), (LIVE, self.live)) if there]

    @property
    def identities(self) -> dict[str, str]:
        """A fingerprint of each search that a new one must match, which its own earlier deployment is not."""
        query, live, found = self.current.plan.query, self.live, {}
        if query.current:
            found[CURRENT] = fingerprint(json.loads(query.current), query.alias_filter)
        if live and not self.own:
            body = recommended_search(live.plan).body
            found[LIVE] = fingerprint(live.model_id, body, live.plan.system.model_weight)
        return found

    @property
    def current_queries(self) -> dict[str, str]:
        """As a report keeps the application's query."""
        body = self.current.plan.query.current
        return {self.current.target: body} if body else {}

    def rankings(self, queries: Sequence[str]) -> list[Hits]:
        """The hits of every search here for every query."""
        searches = [self.live] if self.live else []
        if self.current_queries:
            searches.append(self.current)
        return [found.scores for one in searches for found in one.search(one.plan.system, queries)]

    def holds(self, documents: Mapping[str, str]) -> bool:
        """Whether the index has these texts, or most of them, under the same ids."""
        ids = sorted(documents, key=fingerprint)[:COMPARED_DOCUMENTS]
        body = {"size": len(ids), "query": {"ids": {"values": ids}}, "_source": {"excludes": [VECTORS]}}
        hits = search_hits(self.current.client, self.index.name, body)

        def alike(hit: dict[str, Any]) -> bool:
            own = set(words(documents[hit["_id"]]))
            stored = json.dumps(hit.get("_source"), ensure_ascii=False).replace("\\n", " ")
            return len(own.intersection(words(stored))) >= SHARED_WORDS * len(own)

        return 2 * sum(map(alike, hits)) > len(ids)

    def visible(self, ids: Sequence[str]) -> set[str]:
        """Those of these documents that the index has and the application's filters let through."""
        body = self.current.plan.query.body
        filters = filled([*parts_of(self.current.plan).filters, *listed(body.get("post_filter"))], TRIAL_TEXT)
        kept = {"size": IDS_AT_ONCE, "_source": False} | {key: body[key] for key in body.keys() & {"derived"}}
        searches = (
            kept | {"query": any_of([{"ids": {"values": some}}], filters)}
            for some in batches(ids, IDS_AT_ONCE)
        )
        return {hit["_id"] for search in searches for hit in self.current.hits(search, RAW_SEARCH)}

    def codes(self) -> dict[str, list[str]]:
        """Some values of the index's identifier fields, each with the documents that have it."""
        owners = defaultdict(list)
        sampled = sampled_codes(self.current.client, self.index, self.current.plan)
        for field in self.current.plan.query.identifier_fields:
            for key, code in sampled.get(field, ()):
                owners[code].append(key)
        return dict(owners)


def find_existing(
    client: Client,
    name: str,
    alias: str | None,
    current: CurrentQuery | None,
    release: Release,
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
    evaluated = release.decision.current_queries if release.decision else {}
    earlier = deployed_query(client, served, index) or evaluated.get(name)
    if earlier and not current:
        logger.info("Going on with the --current-query that was given for %s before.", name)
    body = json.dumps(current.body) if current else earlier
    fields = live.plan.text_fields if live else tuple(release.layout["text_fields"])
    if live and (fault := rehearse(client, name, live)):
        logger.warning("The live model is left out of the comparison. %s", fault)
        live = None
    if not (body or live):
        return None
    model = live and get_if_there(client, f"{ML}/models/{escaped(live.model_id)}")
    own = bool(model and model.get("model_content_hash_value") in own_hashes)
    plan = fitted(client, SearchPlan(fields, query=QueryPlan(body)).without_model(), name, index, index)
    if plan.query.filters is None:  # The model cannot be served with it, but may still be compared.
        filters = word_filters(parse(plan.query.body["query"]), fields_of(index))
        plan = plan.with_query(filters=json.dumps(filters))
    deployed = ClusterSearch(client, name, live.plan, live.model_id) if live else None
    return Existing(index, ClusterSearch(client, name, plan), deployed, own)
