"""A search system's retrievers as the clauses of a query, their fusion, and the rule for codes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from deploy.index.fields import TEXT_TYPES, nested_path, searchable_as
from deploy.index.keywords import KEYWORDS
from deploy.index.plan import VECTOR, VECTORS, SearchPlan
from deploy.index.scanning import mapped_fields
from deploy.query.dsl import SEARCH_TEXT, Query, any_of, listed, under, without_inner_hits
from searchfit_core.search.log_sum import KEYWORD_SCALE
from searchfit_core.search.ngrams import CLOSE_BOOST, CLOSE_MISSING_PERCENT, MINIMUM_SHOULD_MATCH
from searchfit_core.search.system import (
    BEHIND,
    DEPTH,
    SHORTEST_CODE,
    SHORTEST_IN_CAPITALS,
    Keywords,
    Model,
    Ngrams,
    Retriever,
    SearchSystem,
    UserQuery,
)

VECTOR_QUERIES = ("neural", "knn")
ROOT_FILTERS_VERSION = (3, 5)
"""From here on, k-NN reads any filter as one on whole documents."""
# `is_identifier`, by character codes because a cluster may forbid regular expressions.
CODE_RULE = (
    "boolean isCode(String t) { boolean code = false, capitals = true; "
    "for (int i = 0; i < t.length(); i++) { int c = t.charAt(i); "
    "if (c < 33 || c > 126) { return false; } "
    "code |= c >= 48 && c <= 57 || c == 95; capitals &= c >= 65 && c <= 90; } "
    f"return code && t.length() >= {SHORTEST_CODE} || capitals && t.length() >= {SHORTEST_IN_CAPITALS}; }} "
)
IS_IDENTIFIER: Query = {
    "script": {
        "script": {
            "source": f"{CODE_RULE}return isCode(params.text.trim());",
            "params": {"text": SEARCH_TEXT},
        }
    }
}
"""Matches every document if the search text looks like an identifier, and otherwise none."""

# Far above any score of that side of the search, and in the ratio of the two sides' usual ranges.
KEYWORD_BOOST, NEURAL_BOOST = 10_000, 100


def default_keywords(plan: SearchPlan) -> Query:
    return json.loads(plan.query.keyword) if plan.query.keyword else match_words(plan.text_fields)


def match_ngrams(**options: str | float) -> Query:
    return {"match": {KEYWORDS: {"query": SEARCH_TEXT} | options}}


def score_ngrams(system: SearchSystem) -> Query:
    if not system.boosts_close_matches:
        return match_ngrams()
    close = match_ngrams(minimum_should_match=f"-{CLOSE_MISSING_PERCENT}%", boost=CLOSE_BOOST)
    return {"bool": {"must": match_ngrams(), "should": close}}


def keyword_scale(plan: SearchPlan) -> float:
    """BM25's score for an ordinary good match. Before version 3.0 it has the factor k1 + 1."""
    return KEYWORD_SCALE * (2.2 if plan.query.version < (3, 0) else 1)


def nearest_passages(options: dict[str, Any]) -> Query:
    """Documents, each scored as its best passage. The search pipeline names the model."""
    passages = {"neural": {VECTOR: {"query_text": SEARCH_TEXT} | options}}
    return {"nested": {"path": VECTORS, "score_mode": "max", "query": passages}}


def model_leads(plan: SearchPlan) -> bool:
    """Whether our clause must come first. The pipeline gives up naming models at a clause that needs none."""
    query = plan.query.body.get("query", {})
    clauses = under(without_fusion(query), "neural", "neural_sparse")
    return any(
        isinstance(one, dict) and "model_id" not in one for clause in clauses for one in clause.values()
    )


def in_order(retrievers: Sequence[Retriever], model_first: bool) -> list[Retriever]:
    """The retrievers in the order of their clauses and weights."""
    return sorted(retrievers, key=lambda one: isinstance(one, Model) != model_first)


def without_fusion(query: Query) -> Query:
    """A hybrid query cannot stand inside another, so its keyword clauses stand for it."""
    if "hybrid" not in query:
        return query
    clauses = listed(query["hybrid"].get("queries"))
    keywords = [clause for clause in clauses if not any(under(clause, *VECTOR_QUERIES))]
    return any_of(keywords or clauses, listed(query["hybrid"].get("filter")))


@dataclass(frozen=True)
class Parts:
    plan: SearchPlan
    words: Query
    """The application's query, or else the default one."""
    added: Sequence[Query] = ()
    """Filters that `words` does not have."""
    depth: int = DEPTH
    related: Sequence[Query] = ()
    """Filters on the model's hits alone."""

    @property
    def own_filters(self) -> list[Query]:
        """Those of the application's query. Until they are worked out, the model only reorders its hits."""
        query = self.plan.query
        if not query.current:
            return []
        return list(
            map(without_inner_hits, [self.words] if query.filters is None else json.loads(query.filters))
        )

    @property
    def filters(self) -> list[Query]:
        return [*self.own_filters, *self.added]

    @property
    def later_filters(self) -> list[Query]:
        """What the server applies by itself, but only after the nearest documents have been chosen."""
        body = self.plan.query.body
        faceted = "aggs" in body or "aggregations" in body
        return self.plan.query.alias_filters + ([] if faceted else listed(body.get("post_filter")))

    @property
    def all_filters(self) -> list[Query]:
        """All that the model's hits must pass: the filters of the query, of its pipeline and of the alias."""
        return self.filters + self.later_filters

    @property
    def filters_while_searching(self) -> list[Query]:
        """Those that go inside the k-NN search. An old version would apply the others to the passages."""
        query, every = self.plan.query, self.all_filters
        if query.version >= ROOT_FILTERS_VERSION:
            return every
        readable = [one for one in every if query.version >= (3, 0) or not any(under(one, "nested"))]
        return readable if query.root_filter else []

    def clause(self, retriever: Retriever) -> Query:
        """The query that finds one retriever's hits."""
        match retriever:
            case Ngrams():
                return any_of([match_ngrams(minimum_should_match=MINIMUM_SHOULD_MATCH)], self.filters)
            case Keywords() | UserQuery():
                exact = (any_of([one], self.own_filters) for one in self._exact(KEYWORD_BOOST))
                return any_of([self.words, *exact], self.added)
            case Model():
                near = any_of([self.nearest()], self.related)
                if self.plan.system.codes_first:
                    near = {"bool": {"must": near, "must_not": IS_IDENTIFIER}}
                return any_of([near, *self._exact(NEURAL_BOOST)], self.filters)

    def fused(self) -> Query:
        return {"hybrid": {"pagination_depth": self.depth, "queries": list(map(self.clause, self._ordered))}}

    def fallback(self) -> Query:
        """Later retrievers' hits follow the first's, so they show where it has none, as for an identifier."""
        queries = []
        for retriever in self._ordered:
            clause, place = self.clause(retriever), self.plan.system.retrievers.index(retriever)
            queries.append({"bool": {"must": clause, "boost": BEHIND**place}} if place else clause)
        return {"dis_max": {"queries": queries}}

    @property
    def _ordered(self) -> list[Retriever]:
        return in_order(self.plan.system.retrievers, model_leads(self.plan))

    def _exact(self, boost: int) -> list[Query]:
        return exact_match(self.plan.query.identifier_fields, boost) if self.plan.system.codes_first else []

    def nearest(self) -> Query:
        """The k-NN search alone."""
        plan = self.plan.query
        # k-NN takes a `nested` filter for one on the passages, unless it stands in a bool's `must`.
        inside = self.filters_while_searching
        options = {"filter": {"bool": {"must": inside}}} if inside else {}
        nearest = nearest_passages({"k": self.depth} | options)
        floor = next((model.floor for model in self.plan.system.models), None)
        if floor is None:
            return nearest
        by_product = 1 + floor if floor >= 0 else 1 / (1 - floor)
        least = {"min_score": round(by_product if plan.space == "innerproduct" else (1 + floor) / 2, 6)}
        # The pipeline cannot yet name a model inside function_score.
        if plan.version < (3, 0):
            return nearest_passages(least | options)
        return {"function_score": {"query": nearest} | least}


def exact_match(fields: Sequence[str], boost: float) -> list[Query]:
    """A clause, if there are fields for one, that lifts the documents whose code is the whole text."""
    terms = [{"term": {field: {"value": SEARCH_TEXT, "case_insensitive": True}}} for field in fields]
    return [{"constant_score": {"filter": any_of(terms), "boost": boost}}] if terms else []


def match_words(fields: Sequence[str]) -> Query:
    if len(fields) == 1:
        return {"match": {fields[0]: {"query": SEARCH_TEXT}}}
    options = {"query": SEARCH_TEXT, "fields": list(fields), "type": "cross_fields", "lenient": True}
    return {"multi_match": options}


def keyword_query(mappings: dict[str, Any], names: Sequence[str]) -> Query:
    """Words go to text fields and sub-fields, and into nested objects. Others can match only the whole."""
    fields = dict(mapped_fields(mappings))
    by_path, whole = defaultdict(list), []
    for name in names:
        field = fields.get(name, {"type": "text"})
        if found := searchable_as(name, field, TEXT_TYPES):
            by_path[nested_path(fields, name)].append(found)
        elif field.get("type") not in (None, "nested") and field.get("index", True):
            whole.append({"match": {name: {"query": SEARCH_TEXT, "lenient": True}}})
    queries = [
        {"nested": {"path": path, "score_mode": "max", "query": match_words(found)}}
        if path
        else match_words(found)
        for path, found in by_path.items()
    ]
    return any_of(queries + whole or [{"match_none": {}}])
