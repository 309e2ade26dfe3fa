"""The keyword part and the neural part of the recommended search."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from deploy.index.plan import DEPTH, VECTOR, VECTORS, SearchPlan
from deploy.query.clauses import all_of, any_of, listed, under
from deploy.query.filters import filters_of
from deploy.query.identifiers import IS_IDENTIFIER, KEYWORD_BOOST, NEURAL_BOOST, exact_match
from deploy.query.keywords import match_words
from deploy.query.text import SEARCH_TEXT, Query

VECTOR_QUERIES = ("neural", "knn")
BEHIND = 1e-6
"""Takes any keyword score below any k-NN score."""


def default_keywords(plan: SearchPlan) -> Query:
    return json.loads(plan.query.keyword) if plan.query.keyword else match_words(plan.text_fields)


def nearest_passages(options: dict[str, Any]) -> Query:
    """Documents, each scored as its best passage. The search pipeline names the model."""
    passages = {"neural": {VECTOR: {"query_text": SEARCH_TEXT} | options}}
    return {"nested": {"path": VECTORS, "score_mode": "max", "query": passages}}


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

    @property
    def filters(self) -> list[Query]:
        own = deepcopy(filters_of(self.words))
        for clause in under(own, "nested", "has_child", "has_parent"):
            clause.pop("inner_hits", None)  # Their names may stand only once in a search.
        return [*own, *self.added]

    @property
    def filters_while_searching(self) -> bool:
        """Before 3.0, k-NN applies a filter to the passages unless it plainly names a field of the parent."""
        plain = any(kind in one for one in self.filters for kind in ("term", "terms", "range"))
        return self.plan.query.version >= (3, 0) or plain or not self.filters

    def keyword(self) -> Query:
        exact = exact_match(self.plan.query.identifier_fields, KEYWORD_BOOST)
        return any_of([self.words, *exact], self.filters if exact else self.added)

    def neural(self) -> Query:
        near = {"bool": {"must": self._neighbours(), "must_not": IS_IDENTIFIER}}
        return any_of([near, *exact_match(self.plan.query.identifier_fields, NEURAL_BOOST)], self.filters)

    def fused(self) -> Query:
        """The order is that of the pipeline's weights."""
        return {"hybrid": {"pagination_depth": self.depth, "queries": [self.keyword(), self.neural()]}}

    def model_alone(self) -> Query:
        """Keyword hits follow the model's, so they show where it has none, as for an identifier."""
        behind = {"bool": {"must": self.keyword(), "boost": BEHIND}}
        return {"dis_max": {"queries": [behind, self.neural()]}}

    def either(self) -> Query:
        """The hits of `fused` with no fusion, which a search that is sorted by a field does not need."""
        return any_of([self.keyword(), self.neural()])

    def _neighbours(self) -> Query:
        plan = self.plan.query
        filters = self.filters if self.filters_while_searching else []
        # An alias applies its own filter only after the nearest have been chosen.
        filters += [json.loads(plan.alias_filter)] if plan.alias_filter else []
        options = {"filter": all_of(filters)} if filters else {}
        nearest = nearest_passages({"k": self.depth} | options)
        if plan.floor is None:
            return nearest
        least = {"min_score": round((1 + plan.floor) / 2, 6)}
        if plan.version < (3, 0):  # The pipeline cannot yet name a model inside function_score.
            return nearest_passages(least | options)
        return {"function_score": {"query": nearest} | least}
