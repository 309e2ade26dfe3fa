"""Running a search system on a cluster."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from deploy.cluster.calls import ClusterError
from deploy.cluster.connection import Client
from deploy.index.fields import document_passages, document_text
from deploy.index.plan import VECTOR, VECTORS, Rules, SearchPlan, ServedPlan
from deploy.index.scanning import RAW_SEARCH, search_hits
from deploy.index.state import look_up
from deploy.query.body import (
    FACETED_DEPTH,
    Body,
    named_model,
    parts_of,
    ranking_body,
    recommended_search,
    with_rerank_text,
)
from deploy.query.dsl import Query, any_of, filled
from deploy.query.log_sum import LogSum, similarity
from deploy.query.parts import nearest_passages, score_ngrams
from deploy.query.publishing import served_state
from deploy.query.search_pipeline import inline_pipeline
from searchfit_core.corpus.documents import most_alike
from searchfit_core.errors import SearchfitError
from searchfit_core.progress import progress
from searchfit_core.search.log_sum import Signal, Signals, add_up
from searchfit_core.search.system import (
    BM25,
    CURRENT,
    DEFAULT_SYSTEM,
    DEPTH,
    NGRAMS,
    Hits,
    Keywords,
    Model,
    Ranking,
    Retriever,
    SearchSystem,
    fuse,
)

MAX_HITS = 10_000
ROUNDING = 1e-5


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
    _signals: dict[tuple[str, int], dict[str, Signal]] = field(default_factory=dict, init=False, repr=False)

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
        served = ServedPlan(model_id=self.model_id, plan=plan)
        body = ranking_body(named_model(recommended_search(plan, size=depth).body, served), plan.query, depth)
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

    def signals(self, queries: Sequence[str], wanted: Sequence[Iterable[str]], depth: int) -> list[Signals]:
        """What the application's query says of its own best hits, and of these documents."""
        query, found = self.plan.query, []
        search = LogSum(parts_of(self._plan_for(DEFAULT_SYSTEM.with_user_query(wanted=True))))
        nearest = FACETED_DEPTH if query.rules.faceted else None
        with ExitStack() as stack:
            advance = None
            for text, ids in zip(queries, wanted, strict=True):
                first = (text, depth) not in self._signals
                known = self._signals.get((text, depth), {})
                if (missing := [key for key in islice(ids, nearest) if key not in known]) or first:
                    advance = advance or stack.enter_context(
                        progress(f"Searching {self.target}", len(queries))
                    )
                    known |= self._ask_signals(search, text, missing, depth if first else 0)
                self._signals[text, depth] = known
                found.append(Signals(known, search.unit, nearest, query.keeps(text)))
                if advance:
                    advance(1)
        return found

    def rescored(self, queries: Sequence[str], rankings: Sequence[Ranking]) -> list[Ranking]:
        """The rankings after the application's rescorers and its pipeline's response processors."""
        query = self.plan.query
        if not (query.body.get("rescore") or query.processors("response")):
            return list(rankings)

        def again(text: str, ranking: Ranking) -> Ranking:
            if not (hits := ranking.scores):
                return ranking
            given = [
                {"constant_score": {"filter": {"ids": {"values": [key]}}, "boost": score}}
                for key, score in hits.items()
            ]
            body = ranking_body(with_rerank_text(query.body, query), query, max(DEPTH, len(hits)))
            body.pop("min_score", None)
            scores = self._scores(body | {"query": {"dis_max": {"queries": given}}}, text)
            return Ranking(scores, partial(_with_remainder, ranking.parts, scores))

        return list(map(again, queries, rankings))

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
            query = replace(
                query, current=None, adapted=None, root_filter=False, identifier_fields=(), rules=Rules()
            )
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

    def _ask_signals(self, search: LogSum, text: str, ids: list[str], depth: int) -> dict[str, Signal]:
        """No response processor runs, since it could drop or rename what the hits say."""
        query = self.plan.query
        processors = [{kind: one} for kind, one in query.processors("request") if kind != "oversample"]
        body = {key: one for key, one in query.body.items() if key in ("post_filter", "derived")} | {
            "query": search.signal_query(ids, with_hits=bool(depth)),
            "size": min(len(ids) + depth, MAX_HITS),
            "_source": False,
            "search_pipeline": {"request_processors": processors},
        }
        return dict.fromkeys(ids, Signal()) | {
            hit["_id"]: search.signal(hit.get("matched_queries") or {}, kept=query.keeps(text))
            for hit in self._answer(body, text, "_search?include_named_queries_score=true")
        }

    def _scores(self, body: Body, query: str) -> Hits:
        return {hit["_id"]: hit["_score"] for hit in self._answer(body, query)}

    def _answer(self, body: Body, query: str, route: str = "_search") -> list[dict[str, Any]]:
        try:
            return self.hits(filled(body, query), route)
        except ClusterError as error:
            if error.transient:
                raise
            subject = "The deployed search" if self.model_id else "--current-query"
            raise SearchfitError(f"{subject} fails on '{self.target}' for '{query[:80]}'. {error}") from error

    def _parts(self, system: SearchSystem, query: str, depth: int) -> dict[str, Hits]:
        """A query gives only the sum, so each retriever is asked alone and they are fused here."""
        if system.adds_up:
            return self._added_parts(system, query, depth)
        found = {one.name: self.retrieve(system, one, [query], depth)[0] for one in system.retrievers}
        return fuse(system, found, depth).parts()

    def _added_parts(self, system: SearchSystem, query: str, depth: int) -> dict[str, Hits]:
        plain, found = replace(system, codes_first=False).with_floors({}), {}
        for one in system.retrievers:
            if isinstance(one, Model):
                hits = self.retrieve(plain, one, [query], depth)[0]
                found[one.name] = {
                    key: similarity(score, self.plan.query.space) for key, score in hits.items()
                }
            elif isinstance(one, Keywords):
                found[one.name] = self.retrieve(plain, one, [query], depth)[0]
        wanted = [key for model in system.models for key in found[model.name]]
        signals = self.signals([query], [wanted], depth)[0] if system.has_user_query else None
        scores = self.search(system, [query], depth)[0].scores
        if system.has_ngrams:
            ngrams = any_of([score_ngrams(system)], [{"ids": {"values": list(scores)}}])
            body = {"size": len(scores), "_source": False, "query": filled(ngrams, query)}
            found[NGRAMS] = {hit["_id"]: hit["_score"] for hit in self.hits(body, RAW_SEARCH)}
        words = CURRENT if signals else BM25
        return _with_remainder(add_up(system, query, found, signals, depth).parts, scores, words)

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


def _with_remainder(
    parts: Callable[[], dict[str, Hits]], scores: Hits, name: str = CURRENT
) -> dict[str, Hits]:
    """The parts, with all of each score that the others do not explain put down to the retriever `name`."""
    others = {other: hits for other, hits in parts().items() if other != name}
    rest = {key: score - sum(hits.get(key, 0) for hits in others.values()) for key, score in scores.items()}
    return others | {name: {key: one for key, one in rest.items() if abs(one) > ROUNDING * scores[key]}}
