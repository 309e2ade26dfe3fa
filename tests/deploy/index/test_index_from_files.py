"""An index that is made from files can be filtered by their other columns."""

import json

import pytest

from deploy.cluster.calls import call
from deploy.index.plan import QueryPlan, SearchPlan
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError

WIDE = {f"wide{number}": "x" for number in range(1000)}
ROWS = [
    {"id": "a", "text": "tent", "version": "2.10", "price": "180.00 EUR", "day": "2024-02-01 10:00:00 +0100"}
    | {
        "Cost per item": [0.0005, 12345678.123456789],
        "internal": True,
        "tags": "camping, rain",
        "seo": {"lang": "en"},
        "_index": "i",
    },
    {
        "id": "b",
        "text": "kettle",
        "version": "2.1",
        "price": "24.50 EUR",
        "day": "2023-12-31",
        "internal": False,
    }
    | {"Cost per item": "N/A", "tags": "x" * 40_000, "seo": {"lang": "de"}, "_index": "j"}
    | WIDE,
]


def deploy(site, rows, body=None):
    corpus = read_corpus(rows)
    plan = SearchPlan(**corpus.layout(CorpusSettings()), query=QueryPlan(body and json.dumps(body)))
    return site.deploy(list(documents(corpus.passages)), plan, index=site.name)


def hits(site, **params):
    body = {"id": f"{site.name}-searchfit", "params": {"text": "tent"} | params}
    found = call(site.cluster, "POST", f"/{site.name}/_search/template", body)["hits"]["hits"]
    return {hit["_id"]: hit["_source"] for hit in found}


def test_columns_filter_by_their_types_and_private_ones_stay_out_of_hits(site, caplog):
    deploy(site, ROWS)
    assert "keeps these fields for filters: version (keyword), price (price), day (date)" in caplog.text
    for clause in [
        {"term": {"version": "2.10"}},
        {"range": {"price": {"gt": 100}}},
        {"range": {"day": {"gte": "2024-01-01"}}},
        {"range": {"Cost per item": {"lt": 1}}},
        {"term": {"tags": "rain"}},
        {"term": {"seo.lang": "en"}},
        {"term": {"source_index": "i"}},
        {"bool": {"must_not": {"term": {"internal": False}}}},
    ]:
        assert list(hits(site, filter=clause)) == ["a"], clause
    shown = hits(site)
    assert (shown["a"]["version"], shown["a"]["price"], shown["a"]["internal"]) == ("2.10", 180, True)
    assert not {"Cost per item", "other_fields"} & {*shown["a"], *shown["b"]}
    for name in ("tenant", "wide999", "other_fields.name"):
        with pytest.raises(SearchfitError, match=name):
            hits(site, filter={"bool": {"must_not": {"term": {name: "x"}}}})

    # The application's query may name a column that the files have only just gained.
    rows = [{"id": key, "text": "tent", "tenant": key, "cost": 1, "margin": 2} for key in "ab"]
    query = {"bool": {"must": {"match": {"text": "%SearchText%"}}, "must_not": {"term": {"tenant": "a"}}}}
    deploy(site, rows, {"query": query, "_source": ["cost", "m*", "text"]})
    assert hits(site) == {"b": {"text": "tent", "cost": 1}}
