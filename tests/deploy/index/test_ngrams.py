"""The cluster's n-grams are those of the local search."""

import random

from deploy.index.keywords import ANALYSER, COPIES, FOR_QUERIES, KEYWORDS, keywords_mapping, ngram_analysis
from deploy.index.plan import SearchPlan
from searchfit_core.search.ngrams import MOST_IN_QUERY, ngrams

PIECES = [
    *[
        "ab",
        "ABC",
        "12",
        "7",
        "-",
        "--",
        "/",
        ".",
        "_",
        "'",
        "é",
        "ü",
        "ß",
        "é",
        "Дом",
        "東京",
        "の",
        "한국",
        "नमस्ते",
        "🙂",
        "𐌰",
        "½",
        "$0",
        "\\",
        "<b>",
        "&amp;",
    ],
    " ",
    " ",
    "\n",
]


def test_any_text_is_indexed_and_cut_as_it_is_here(site):
    chance = random.Random(0)
    texts = ["".join(chance.choices(PIECES, k=chance.randint(0, 30))) for _ in range(150)]
    mappings = {"properties": {"text": {"type": "text", "copy_to": COPIES}, COPIES: keywords_mapping()}}
    client, name = site.cluster, site.name
    client.indices.create(
        index=name, body={"settings": ngram_analysis(SearchPlan(("text",))), "mappings": mappings}
    )

    def analysed(analyser, text):
        answer = client.indices.analyze(index=name, body={"analyzer": analyser, "text": text})
        return [one["token"] for one in answer["tokens"]]

    for text in texts:
        assert analysed(ANALYSER, text) == ngrams(text), text
    lines = [line for text in texts for line in ({"index": {}}, {"text": [text, text]})]
    assert not client.bulk(index=name, body=lines, refresh=True)["errors"]
    long = " ".join(f"word{number}" for number in range(2000))
    assert analysed(FOR_QUERIES, long) == ngrams(long)[:MOST_IN_QUERY]
    assert not client.search(index=name, body={"query": {"match": {KEYWORDS: long}}})["_shards"]["failed"]
