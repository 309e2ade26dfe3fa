"""Running a search system on a cluster."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from deploy.cluster.calls import ClusterError
from deploy.cluster.connection import Client
from deploy.index.fields import document_passages, document_text
from deploy.index.plan import VECTOR, VECTORS, SearchPlan, ServedPlan
from deploy.index.scanning import RAW_SEARCH, search_hits
from deploy.index.state import look_up
from deploy.query.body import Body, parts_of, ranking_body, recommended_search, with_rerank_text
from deploy.query.dsl import Query, any_of, filled
from deploy.query.parts import NEURAL_BOOST, exact_match, nearest_passages
from deploy.query.publishing import served_state
from deploy.query.search_pipeline import inline_pipeline
from searchfit_core.corpus.documents import most_alike
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress
from searchfit_core.search.system import DEPTH, Hits, Model, Ranking, Retriever, SearchSystem, fuse

MAX_HITS = 10_000


@dataclass(frozen=True)
class ClusterSearch:
    """A `SearchBackend` for an index or alias. It ranks by relevance, without sorting or collapsing.

    The plan's own system goes through the stored pipelines, as the application's requests do. Any other
    takes its pipeline with it, so nothing on the cluster changes.
    """

    client: Client
    target: str
    plan: SearchPlan
    model_id: str = ""
    """Of the model whose vectors the index has, if it has any."""
    _answers: dict[tuple[str, str], Hits] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def deployed(cls, client: Client, name: str | None) -> "ClusterSearch":
        """For an alias that searchfit serves."""
        found = look_up(client, name) if name else None
        if not (name and found and found.state):
            subject = f"'{name}' is no" if name else "This run has no"
            raise SearchfitError(f"{subject} index of searchfit's on this cluster. Run deploy with --index.")
        state = served_state(client, name, found.state)
        return cls(client, name, state.plan, state.model_id)

    def search(self, system: SearchSystem, queries: Sequence[str], depth: int = DEPTH) -> list[Ranking]:
        if depth > MAX_HITS:
            raise SearchfitError(f"A cluster gives 1 to {MAX_HITS:,} hits, not {depth}.")
        if len(system.models) > (1 if self.model_id else 0):
            raise SearchfitError(f"'{self.target}' lacks the vectors of a model that {system.name} needs.")
        plan = self._plan_for(system)
        body = ranking_body(recommended_search(plan, size=depth).body, plan.query, depth)
        if system != self.plan.system and not system.is_keywords_alone:
            body = self._with_pipeline(body, plan)
        return [
            Ranking(hits, partial(self._parts, system, query, max(depth, DEPTH)))
            for query, hits in zip(queries, self._ask(body, queries), strict=True)
        ]

    def retrieve(
        self, system: SearchSystem, one: Retriever, queries: Sequence[str], depth: int
    ) -> list[Hits]:
        """The hits of one of a system's retrievers, before fusion."""
        if system.retrievers == (one,):
            return [ranking.scores for ranking in self.search(system, queries, depth)]
        plan = self._plan_for(system)
        body = self._body(plan, parts_of(plan, depth).clause(one), depth)
        return self._ask(self._with_pipeline(body, plan) if isinstance(one, Model) else body, queries)

    def exact_matches(self, queries: Sequence[str]) -> list[Hits]:
        """The documents whose code is the whole query."""
        if not (exact := exact_match(self.plan.query.identifier_fields, NEURAL_BOOST)):
            return [{} for _ in queries]
        return self._ask(self._body(self.plan, any_of(exact, parts_of(self.plan).filters)), queries)

    def texts(self, system: SearchSystem, query: str, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        body = self._body(self._plan_for(system), {"ids": {"values": list(ids)}}, len(ids))
        hits = self.hits(filled(body | {"_source": {"excludes": [VECTOR]}}, query)) if ids else []
        passages = {hit["_id"]: document_passages(hit["_source"], self.plan) for hit in hits}
        split = [key for key, own in passages.items() if len(own) > 1]
        nearest = self._nearest_passages(query, split) if split and system.embeds(query) else {}

        def matched(key: str) -> str:
            own = passages[key]
            return own[nearest[key]] if nearest.get(key, len(own)) < len(own) else most_alike(query, own)

        return {hit["_id"]: (document_text(hit["_source"], self.plan), matched(hit["_id"])) for hit in hits}

    def hits(self, body: Body, route: str = "_search") -> list[dict[str, Any]]:
        return search_hits(self.client, self.target, body, route)

    def _plan_for(self, system: SearchSystem) -> SearchPlan:
        query = self.plan.query
        if system.has_user_query and not query.current:
            raise SearchfitError(f"{system.name} needs your query. Give it to deploy as --current-query.")
        if query.current and system.has_user_query:
            query = replace(query, adapted=json.dumps(ranking_body(query.body, query)))
        elif query.current:
            # Its filters and the identifier fields that it searches go with it.
            query = replace(query, current=None, adapted=None, root_filter=False, identifier_fields=())
        return replace(self.plan, system=system, query=query)

    def _body(self, plan: SearchPlan, query: Query, depth: int = DEPTH) -> Body:
        """The application's body with another query in it, less what depends on the scores of its own."""
        body = ranking_body(with_rerank_text(plan.query.body, plan.query), plan.query, depth)
        kept = {key: one for key, one in body.items() if key not in ("rescore", "min_score")}
        return kept | {"query": query}

    def _with_pipeline(self, body: Body, plan: SearchPlan) -> Body:
        pipeline = inline_pipeline(ServedPlan(model_id=self.model_id, plan=plan), body["query"])
        return body | {"search_pipeline": pipeline}

    def _ask(self, body: Body, queries: Sequence[str]) -> list[Hits]:
        """The cluster is asked each search once."""
        key = json.dumps(body)
        if new := [query for query in dict.fromkeys(queries) if (key, query) not in self._answers]:
            with progress(f"Searching {self.target}", len(new)) as advance:
                for query in new:
                    self._answers[key, query] = self._scores(body, query)
                    advance(1)
        return [self._answers[key, query] for query in queries]

    def _scores(self, body: Body, query: str) -> Hits:
        try:
            return {hit["_id"]: hit["_score"] for hit in self.hits(filled(body, query))}
        except ClusterError as error:
            if error.transient:
                raise
            subject = "The deployed search" if self.model_id else "--current-query"
            raise SearchfitError(f"{subject} fails on '{self.target}' for '{query[:80]}'. {error}") from error

    def _parts(self, system: SearchSystem, query: str, depth: int) -> dict[str, Hits]:
        """A hybrid query gives only the sum, so each retriever is asked alone and fused here."""
        found = {one.name: self.retrieve(system, one, [query], depth)[0] for one in system.retrievers}
        return fuse(system, found, depth).parts()

    def _nearest_passages(self, query: str, ids: list[str]) -> dict[str, int]:
        """The number of each document's best passage. A hybrid query could give it only from version 3.0."""
        near = nearest_passages(
            {"model_id": self.model_id, "k": len(ids), "filter": {"ids": {"values": ids}}}
        )
        near["nested"]["inner_hits"] = {"size": 1, "_source": False}
        body = {"size": len(ids), "_source": False, "query": filled(near, query)}
        return {
            hit["_id"]: passage["_nested"]["offset"]
            for hit in self.hits(body, RAW_SEARCH)
            for passage in hit["inner_hits"][VECTORS]["hits"]["hits"]
        }
