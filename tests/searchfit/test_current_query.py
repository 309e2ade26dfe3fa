"""A shop goes from its own keyword search to hybrid search, with the default base model."""

import json
import shutil
from dataclasses import asdict, dataclass
from itertools import permutations

import pytest

import searchfit
from deploy.cluster.calls import call
from deploy.cluster.connection import connect
from deploy.cluster.settings import ConnectionSettings
from deploy.query.dsl import SEARCH_TEXT, filled
from searchfit import SearchfitError
from tests import catalogue
from tests.cluster.fixtures import own_name

PRODUCTS = {one["_id"]: one for one in catalogue.products()}
TENTS = {"p0", "p1", "p3"}


@dataclass
class Shop:
    client: object
    alias: str
    run: object
    report: object = None
    deployed: object = None
    before: str = None

    def search(self, text, body=None, **more):
        body = filled((body or self.deployed.query) | more, text)
        return call(self.client, "POST", f"/{self.alias}/_search", body)

    def ids(self, text, body=None, **more):
        return [hit["_id"] for hit in self.search(text, body, **more)["hits"]["hits"]]

    def planned(self, run=None, **settings):
        return searchfit.deploy(
            run or self.run, client=self.client, index=self.alias, dry_run=True, **settings
        )


@pytest.fixture(scope="module")
def shop(cluster_url, tmp_path_factory):
    with connect(ConnectionSettings(url=cluster_url)) as client, own_name(client) as name:
        shop = Shop(client, name, tmp_path_factory.mktemp("shop") / "run")
        client.indices.create(
            index=f"{name}-v1", body={"mappings": catalogue.MAPPINGS, "aliases": {name: {}}}
        )
        lines = [
            line
            for key, one in PRODUCTS.items()
            for line in ({"index": {"_id": key}}, {field: one[field] for field in one if field != "_id"})
        ]
        client.bulk(index=name, body=lines, refresh=True)
        quick = {"generator": "text", "toxicity_filter": False, "head_steps": 5, "model_name": name}
        searchfit.run(name, shop.run, client=client, qrels=catalogue.judgments(), **quick)
        file = shop.run.with_name("search.json")
        file.write_text(json.dumps(catalogue.SEARCH))
        shop.report = searchfit.evaluate(shop.run, client=client, index=name, current_query=file)
        (shop.before,) = client.indices.get_alias(name=name)
        shop.deployed = searchfit.deploy(
            shop.run, client=client, index=name, current_query=file, neural_weight=0.7
        )
        yield shop


def test_the_report_scores_their_query_before_the_alias_moves(shop):
    report = shop.report
    assert (shop.before, report.baseline, report.judged_by) == (f"{shop.alias}-v1", "current", "real")
    assert report.comparison["base"] == report.systems["current"]["ndcg@10"] == 0.5
    assert report.comparison["change"]["low"] > 0
    assert report.identifiers["count"] >= 30
    assert report.identifiers["first"][report.recommended] == 1
    page = (shop.run / "report.html").read_text()
    assert all(words in page for words in ("your current query", "Similarity floor", "identifiers"))
    written = json.loads((shop.run / "workbench" / "judgments.json").read_text())["judgmentRatings"]
    assert {one["query"]: {it["docId"] for it in one["ratings"]} for one in written}["tent"] == TENTS


def test_other_words_now_find_the_product_within_the_filter(shop):
    assert '"neural"' in json.dumps(asdict(shop.deployed)["query"])
    assert shop.ids("travel backpack", catalogue.SEARCH) == []
    assert set(shop.ids("travel backpack")[:3]) == {"p24", "p25", "p27"}
    hits = shop.search("Askel tent", size=40)["hits"]["hits"]
    assert all(
        hit["_source"]["in_stock"] and set(hit["_source"]) == set(catalogue.SEARCH["_source"]) for hit in hits
    )
    assert "<em>tent</em>" in hits[0]["highlight"]["name"][0]


def test_facets_count_the_hits_and_pages_follow_each_other(shop):
    text = "tent, canoe and a travel backpack"
    every = shop.ids(text, size=40)
    facets = {one["key"]: one["doc_count"] for one in shop.search(text)["aggregations"]["brands"]["buckets"]}
    brands = [PRODUCTS[key]["brand"] for key in every]
    assert facets == {brand: brands.count(brand) for brand in brands}
    assert len(every) > len(shop.ids(text, catalogue.SEARCH, size=40))
    assert shop.ids(text) + shop.ids(text, **{"from": 5}) == every[:10]


def test_sorting_and_collapsing_work_when_added_and_when_given(shop):
    text, cheapest, brands = (
        "tent canoe",
        {"sort": [{"price": "asc"}], "size": 40},
        {"collapse": {"field": "brand"}},
    )
    by_price = sorted(shop.ids(text, size=40), key=lambda key: PRODUCTS[key]["price"])
    given = shop.planned(current_query=catalogue.SEARCH | cheapest, force=True).query
    assert shop.ids(text, **cheapest) == by_price
    assert {*shop.ids(text, given)} >= TENTS
    prices = [PRODUCTS[key]["price"] for key in shop.ids(text, given)]
    assert prices == sorted(prices)
    assert sorted(PRODUCTS[key]["brand"] for key in shop.ids(text, **brands)) == [
        "Fellwick",
        "Norrow",
        "Tarn & Co",
    ]


def test_every_code_finds_its_product_first_unless_that_is_filtered_out(shop):
    for key, one in PRODUCTS.items():
        found = shop.ids(one["sku"])
        assert found[0] == key if one["in_stock"] else key not in found


def test_nonsense_finds_next_to_nothing_and_odd_text_stays_text(shop):
    nonsense = ["xqzvk wplmtr", "asdfghjkl", "qwrtzp", "zzkjh vbnmq", "blorfquz", "x7q9zk"]
    assert sum(len(shop.ids(text)) for text in nonsense) <= len(nonsense)
    text = 'tent "}}],"size":0,"x":[{{"\\'
    stored = {"id": shop.deployed.template, "params": {"text": text}}
    hits = call(shop.client, "POST", f"/{shop.alias}/_search/template", stored)["hits"]["hits"]
    assert [hit["_id"] for hit in hits] == shop.ids(text)
    assert shop.ids(text)[0] in TENTS <= set(shop.ids(text, size=10))


def test_a_worse_search_is_refused_though_nobody_evaluated_it(shop, tmp_path):
    """The judgments favour the one word that keywords know, and the model goes by all the others."""
    run = shutil.copytree(shop.run, tmp_path / "run")
    by_name = {"query": {"multi_match": {"query": SEARCH_TEXT, "fields": ["name", "sku"]}}}
    judged = [
        {"query": f"{other} or {other}, not a {kind}", "doc_id": key}
        for (kind, *_), (*_, other) in permutations(catalogue.KINDS[::2], 2)
        for key, one in PRODUCTS.items()
        if one["name"].endswith(kind)
    ]
    searchfit.evaluate(run, qrels=judged)
    with pytest.raises(SearchfitError, match=r"worse.*your current query.*--force"):
        shop.planned(run, current_query=by_name, neural_weight=1)
    assert "current" not in json.loads((run / "report.json").read_text())["systems"]
    assert shop.planned(run, current_query=by_name, neural_weight=0).query["query"] == by_name["query"]
    copy = shutil.copytree(shop.run / "export", tmp_path / "copy")
    with pytest.raises(SearchfitError, match="Nothing shows"):
        shop.planned(copy, current_query=by_name)


def test_a_later_deployment_keeps_their_query(shop):
    assert shop.planned(neural_weight=0.7).query == shop.deployed.query


def test_a_frequent_search_that_gets_worse_is_refused_though_the_mean_is_up(shop, tmp_path):
    """Keywords answer it by its one word that they know, which is right, and the model by all the others."""
    run, ruined = shutil.copytree(shop.run, tmp_path / "run"), "boil water for hot tea, not boots"
    by_name = {"query": {"match": {"name": SEARCH_TEXT}}}
    judged = catalogue.judgments()
    judged += [{"query": ruined, "doc_id": f"p{number}", "grade": 1} for number in range(12, 16)]
    log = [{"query": text, "count": 2 + (text == ruined)} for text in {one["query"] for one in judged}]
    # The index from before the deployment has no live model, which would bar the base for being worse.
    given = {"client": shop.client, "index": shop.before, "current_query": by_name}

    report = searchfit.evaluate(run, queries=log, qrels=judged, **given)
    assert report.existing["current"]["comparisons"]["base"][0]["change"]["mean"] > 0.1
    assert ruined in [one["query"] for one in report.frequent]
    assert "Frequent searches that change most" in (run / "report.html").read_text()
    with pytest.raises(SearchfitError, match=f"{ruined}.*most frequent.*--keep-queries"):
        searchfit.deploy(run, **given, system="base", dry_run=True)

    kept = searchfit.deploy(run, **given, system="base", dry_run=True, keep_queries=[ruined.upper()]).query
    assert shop.ids(ruined, kept) == shop.ids(ruined, by_name)
    ours, theirs = (shop.search("tent", body)["hits"]["max_score"] for body in (kept, by_name))
    assert ours != pytest.approx(theirs)
