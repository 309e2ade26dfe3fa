"""Random queries from the DSL's grammar: each is refused, or shows no document that it hides.

What a query hides is found by running it on the application's own index, with no help from searchfit.
"""

import base64
import json
import os
import random
from collections import Counter

from deploy.query.rehearsal import search_fault
from searchfit_core.errors import SearchfitError
from tests.cluster.site import DEFAULT, weighted
from tests.deploy.query import library
from tests.deploy.query.library import CODE, TENANT, UNSEEN, WORDS, T

SEED = int(os.environ.get("SEARCHFIT_TEST_SEED", "0"))
QUERIES = int(os.environ.get("SEARCHFIT_TEST_QUERIES", "120"))

WORD_CLAUSES = [
    WORDS,
    WORDS,
    {"match": {"title": T}},
    {"match": {"text": {"query": T, "fuzziness": 1}}},
    {"match": {"everything": T}},
    {"match_bool_prefix": {"title.english": T}},
    {"query_string": {"query": f"({T})", "fields": ["title", "text"]}},
    {"query_string": {"query": f"title:({T}) OR text:({T})"}},
    {"simple_query_string": {"query": f"{T}*", "fields": ["t*"], "lenient": True}},
    {"nested": {"path": "offers", "query": {"match": {"offers.state": T}}}},
]
RESTRICTED_WORDS = [
    CODE,
    {"match": {"sku": T}},
    {"prefix": {"path": f"a/{T}"}},
    {"query_string": {"query": f"({T}) AND tenant:a", "fields": ["title", "text"]}},
    {"query_string": {"query": f"({T}) AND NOT wool", "fields": ["title", "text"]}},
    {"simple_query_string": {"query": f"({T}) + leather", "fields": ["everything"]}},
    {"match": {"everything": {"query": f"{T} leather", "operator": "and"}}},
]
CONDITIONS = [
    TENANT,
    TENANT,
    {"terms": {"tenant": ["b"]}},
    {"range": {"level": {"lt": 2}}},
    {"exists": {"field": "text"}},
    {"prefix": {"path": "a/"}},
    {"match": {"title": "tent"}},
    {"query_string": {"query": "level:2"}},
    {"script": {"script": "doc.level.contains(1L)"}},
    {"nested": {"path": "offers", "query": {"term": {"offers.shop": "x"}}}},
    {"has_parent": {"parent_type": "question", "query": {"match_all": {}}}},
    {"bool": {"must_not": {"term": {"tenant": "b"}}}},
]
ZERO_FOR_OTHERS = {"source": "doc.tenant.contains('a') ? _score : 0"}


class Grammar:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice = self.random.choice

    def body(self):
        body = {"query": self.words(self.choice([1, 2, 2, 3]))}
        more = [{"post_filter": self.condition(1)}, {"min_score": 0.001}, {"sort": "level"}]
        return body | self.choice([*more, *[{}] * 7])

    def condition(self, depth):
        if not depth or self.random.random() < 0.7:
            return self.choice(CONDITIONS)
        others = [self.condition(depth - 1), self.choice([CODE, self.condition(depth - 1)])]
        return {"bool": {self.choice(["should", "should", "filter"]): others}}

    def words(self, depth):
        if not depth:
            return self.choice(RESTRICTED_WORDS if self.random.random() < 0.15 else WORD_CLAUSES)
        return self.choice([*[self.all_of] * 4, self.any_of, self.any_of, self.wrapped])(depth - 1)

    def some(self, depth, fewest):
        kinds = (self.words, self.words, self.condition)
        return [self.choice(kinds)(depth) for _ in range(self.random.randint(fewest, 2))]

    def all_of(self, depth):
        options = {self.choice(["must", "must", "filter"]): [self.words(depth)]}
        for key in self.random.sample(
            ["must", "filter", "must_not", "mustNot", "should"], self.choice([1, 2])
        ):
            if key == "should":
                options |= {key: self.some(0, 1), "minimum_should_match": self.choice([0, 1, "50%"])}
            else:
                other = {"match": {"blocked": T}} if "ot" in key else self.words(0)
                options.setdefault(key, []).append(self.choice([other, *[self.condition(depth)] * 4]))
        return {"bool": options}

    def any_of(self, depth):
        clauses = [self.words(depth), *self.some(depth, 1)]
        self.random.shuffle(clauses)
        least = self.choice([None, None, None, 1, 2, "-1", "100%", "67%", "-34%", "1<-1", "2<67%"])
        if least is None and self.random.random() < 0.4:
            return {"dis_max": {"queries": clauses}}
        return {"bool": {"should": clauses} | ({} if least is None else {"minimum_should_match": least})}

    def wrapped(self, depth):
        inner, other = self.words(depth), self.condition(0)
        weights = [{"filter": other, "weight": 1000}]
        encoded = base64.b64encode(json.dumps(other).encode()).decode()
        return self.choice(
            [
                {"constant_score": {"filter": inner}},
                {"boosting": {"positive": inner, "negative": other, "negative_boost": 0.5}},
                {"function_score": {"query": inner, "functions": weights}},
                {"function_score": {"query": inner, "functions": weights, "min_score": 100}},
                {"script_score": {"query": inner, "script": ZERO_FOR_OTHERS}},
                {"script_score": {"query": inner, "script": ZERO_FOR_OTHERS, "min_score": 0.001}},
                {"has_child": {"type": "answer", "query": inner}},
                {"has_parent": {"parent_type": "question", "query": inner}},
                {"bool": {"must": inner, "filter": {"wrapper": {"query": encoded}}}},
            ]
        )


def test_each_query_is_refused_or_shows_no_hidden_document(site):
    source = site.create_source(
        library.documents(), mappings=library.MAPPINGS, settings={"number_of_shards": 2}
    )
    site.deploy(plan=library.plan(system=DEFAULT), index=site.name)
    grammar, seen = Grammar(SEED), Counter()
    for number in range(QUERIES):
        body, system = grammar.body(), grammar.choice([DEFAULT, weighted(0.5), weighted(1)])
        told = f"query {number} of seed {SEED}, with {system.name}: {json.dumps(body)}"
        allowed = library.returnable(site, source, body)
        try:
            candidate = library.Candidate(site, body, system=system)
        except SearchfitError:
            continue
        for text in (UNSEEN, "tent wool", "SK-30"):
            found = candidate.hits(text)
            assert found <= allowed | library.by_body(site, body, text, source), f"'{text}' in {told}"
            seen["the model found"] += text == UNSEEN and bool(found)
        seen.update(deployed=1, hiding=len(allowed) < len(library.documents()))
        if number % 5 == 0:
            assert not search_fault(site.cluster, site.name, candidate.index, candidate.state), told
    print(dict(seen))
    assert min(seen["deployed"], seen["the model found"]) > 0.55 * QUERIES
    assert seen["hiding"] > 0.4 * QUERIES
