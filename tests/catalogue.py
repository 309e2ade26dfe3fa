"""An invented shop: its products, their mapping, its search, and model-labelled queries."""

from itertools import product

from deploy.query.dsl import SEARCH_TEXT

# Name, code, category, description, and what a customer might type who knows none of those words.
KINDS = [
    ("tent", "TN", "camping", "Sleeps two and stays dry in heavy rain.", "waterproof overnight shelter"),
    ("kettle", "KT", "kitchen", "Boils a litre of water in four minutes.", "something for making hot tea"),
    ("head lamp", "LM", "camping", "Lights the path for nine hours on one charge.", "wearable flashlight"),
    ("boots", "BT", "clothing", "Leather uppers and a firm sole for rocky trails.", "hiking footwear"),
    ("parka", "PK", "clothing", "A hooded down coat that keeps out the frost.", "warm winter jacket"),
    ("frying pan", "FP", "kitchen", "Cast iron that sears steak evenly.", "nonstick cooking skillet"),
    ("rucksack", "RS", "camping", "Carries forty litres on padded shoulder straps.", "travel backpack"),
    ("knife", "KN", "kitchen", "A sharp steel blade that dices onions.", "vegetable cutting tool"),
    ("gloves", "GL", "clothing", "Knitted wool that covers every finger.", "mittens for cold hands"),
    ("canoe", "CN", "camping", "A light hull to paddle across lakes.", "small river boat"),
]
BRANDS = ("Fellwick", "Norrow", "Askel", "Tarn & Co")
MAPPINGS = {
    "properties": {
        "name": {"type": "text", "analyzer": "english"},
        "description": {"type": "text", "analyzer": "english"},
        **{field: {"type": "keyword"} for field in ("sku", "brand", "category")},
        "price": {"type": "integer"},
        "in_stock": {"type": "boolean"},
    }
}
WORDS = {"multi_match": {"query": SEARCH_TEXT, "fields": ["name^3", "description"]}}
SEARCH = {
    "size": 5,
    "_source": ["name", "price", "brand", "in_stock"],
    "query": {
        "bool": {
            "should": [WORDS, {"term": {"sku": {"value": SEARCH_TEXT, "boost": 10}}}],
            "minimum_should_match": 1,
            "filter": {"term": {"in_stock": True}},
        }
    },
    "aggs": {"brands": {"terms": {"field": "brand"}}},
    "highlight": {"fields": {"name": {}}},
}


def products():
    """Each kind from each brand. Askel's are out of stock, and Tarn's codes have a space in them."""
    return [
        {
            "_id": f"p{number}",
            "name": f"{brand} {kind}",
            "sku": f"{code}{' ' if brand == BRANDS[3] else '-'}{100 + number}",
            "brand": brand,
            "category": category,
            "description": description,
            "price": 10 + number * 7 % 41,
            "in_stock": brand != "Askel",
        }
        for number, ((kind, code, category, description, _), brand) in enumerate(product(KINDS, BRANDS))
    ]


def judgments():
    """Each kind by its name and by other words, answered by its products that are in stock."""
    return [
        {"query": query, "doc_id": one["_id"], "grade": 1}
        for kind, *_, paraphrase in KINDS
        for query in (kind, paraphrase)
        for one in products()
        if one["name"].endswith(kind) and one["in_stock"]
    ]
