"""A shop whose search has been tuned: synonyms, popularity, sponsored and pinned products, and facets."""

import json
import random
from itertools import product

from deploy.cluster.calls import call
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.query.dsl import SEARCH_TEXT as T
from deploy.query.dsl import filled
from searchfit_core.search.system import TUNED, SearchSystem

SYNONYMS = {"fridge": "refrigerator", "telly": "television", "hoover": "vacuum cleaner", "hi fi": "stereo"}
KINDS = [*SYNONYMS.values(), "dishwasher", "coffee maker", "toaster", "griddle", "dryer", "camera"]
BRANDS = ("Fellwick", "Norrow", "Askel", "Tarn", "Ulmer", "Brisa")
COLOURS = ("black", "white", "steel", "red", "blue", "grey")
RULES = [f"{word}, {kind}" for word, kind in SYNONYMS.items()]
SETTINGS = {
    "number_of_replicas": 0,  # Each copy has its own order for tied hits.
    "analysis": {
        "filter": {"alike": {"type": "synonym_graph", "synonyms": RULES}},
        "analyzer": {"asking": {"tokenizer": "standard", "filter": ["lowercase", "alike"]}},
    },
}
TEXT = {"type": "text", "analyzer": "standard", "search_analyzer": "asking"}
MAPPINGS = {
    "properties": {
        "name": TEXT,
        "about": TEXT,
        **{field: {"type": "keyword"} for field in ("sku", "brand", "colour", "pinned_for")},
        **{field: {"type": "integer"} for field in ("price", "popularity", "cost")},
        "sales": {"type": "rank_feature"},
    }
}
WORDS = {"multi_match": {"query": T, "fields": ["name^3", "about"], "fuzziness": "AUTO"}}
STOCKED, SPONSORED = {"term": {"in_stock": True}}, {"term": {"sponsored": True}}
FOUND = {"bool": {"must": WORDS, "filter": STOCKED}}
POPULAR = {"field_value_factor": {"field": "popularity", "modifier": "log2p"}}
BOOSTED = {"function_score": {"query": FOUND, "functions": [POPULAR, {"filter": SPONSORED, "weight": 2}]}}
FACETS = {"brands": {"terms": {"field": "brand"}}, "colours": {"terms": {"field": "colour"}}}
SEARCHES = [
    *KINDS,
    *SYNONYMS,
    *(f"{word} {kind}" for word, kind in product(("Norrow", "black", "cheap"), KINDS)),
]


def products():
    """360 of them. A tenth are sponsored, and a tenth are out of stock."""
    rng = random.Random(0)
    return [
        {
            "_id": f"p{number}",
            "name": f"{brand} {colour} {kind}",
            "about": f"A {kind} for the home{' and the office' * rng.randrange(3)}",
            "sku": f"{kind[:2].upper()}-{1000 + number}",
            "brand": brand,
            "colour": colour,
            "price": rng.randrange(10, 100) + 100 * (kind == "dishwasher"),
            "cost": 5,
            "popularity": (popularity := int(rng.paretovariate(1) * 10)),
            "sales": popularity,
            "sponsored": rng.random() < 0.1,
            "in_stock": number % 10 != 9,
            "pinned_for": ["toaster", "gift for a cook"] if number == 200 else [],
        }
        for number, (kind, brand, colour) in enumerate(product(KINDS, BRANDS, COLOURS))
    ]


def plan(body, weight=0.6, floor=None):
    system = SearchSystem.with_ngrams(TUNED, weight, floor)
    return SearchPlan(("name", "about"), system=system, query=QueryPlan(json.dumps(body)))


def search(client, index, body, text):
    answer = call(client, "POST", f"/{index}/_search", filled(body, text))
    assert not answer["_shards"]["failed"], answer["_shards"]
    return answer["hits"]["hits"]


def ids(hits):
    return [hit["_id"] for hit in hits]
