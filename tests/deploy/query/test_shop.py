"""What a shop's search does well survives a deployment. The model is random, so it could undo a lot."""

from types import SimpleNamespace

import pytest

from deploy.cluster.calls import ClusterError, call
from deploy.cluster.connection import connect
from deploy.cluster.settings import ConnectionSettings
from deploy.index.plan import KEPT, VECTORS
from deploy.index.state import look_up
from deploy.query.body import recommended_search
from deploy.query.fitting import servable
from deploy.query.template import self_contained
from searchfit_core.errors import SearchfitError
from tests.cluster.fixtures import own_name
from tests.cluster.site import Site
from tests.deploy.query import shop
from tests.deploy.query.shop import BOOSTED, FACETS, FOUND, POPULAR, SPONSORED, STOCKED, WORDS, T, ids

PRODUCTS = {one["_id"]: one for one in shop.products()}
BODY = {"query": BOOSTED, "aggs": FACETS, "_source": {"excludes": ["cost"]}}
UNSEEN = "zebra crossing"
TRIPLED = {"function_score": {"functions": [{"filter": SPONSORED, "weight": 3}]}}
BID = "_score * (doc.sponsored.value ? 2.5 : 1)"
PROMOTING = {
    "a function": {"query": BOOSTED},
    "a script": {"query": {"script_score": {"query": FOUND, "script": {"source": BID}}}},
    "an optional clause": {
        "query": {
            "bool": {
                "must": WORDS,
                "filter": STOCKED,
                "should": [
                    {"constant_score": {"filter": SPONSORED, "boost": 6}},
                    {"rank_feature": {"field": "sales"}},
                ],
            }
        }
    },
    "a rescore that adds": {
        "query": FOUND,
        "rescore": {"window_size": 100, "query": {"rescore_query": SPONSORED, "rescore_query_weight": 2}},
    },
    "a rescore that multiplies": {
        "query": FOUND,
        "rescore": {"window_size": 100, "query": {"rescore_query": TRIPLED, "score_mode": "multiply"}},
    },
}


@pytest.fixture(scope="module")
def site(cluster_url, exported_head, tmp_path_factory):
    with connect(ConnectionSettings(url=cluster_url)) as client, own_name(client) as name:
        yield Site(
            SimpleNamespace(client=client), client, name, tmp_path_factory.mktemp("shop"), exported_head()
        )


@pytest.fixture(scope="module")
def live(site):
    site.create_source(shop.products(), mappings=shop.MAPPINGS, settings=shop.SETTINGS)
    cost = site.deploy(plan=shop.plan(BODY), index=site.name).cost
    index = look_up(site.cluster, site.name)

    def before(body, text):
        """On the new index, since the order of tied hits is an index's own."""
        return shop.search(site.cluster, site.name, body | {"_source": {"excludes": [VECTORS]}}, text)

    def after(body, **system):
        """The search that deploying this body would publish."""
        plan = servable(site.cluster, shop.plan(body, **system), site.name, index, index)
        new = self_contained(recommended_search(plan).body, index.state.with_plan(plan))
        return lambda text, **more: shop.search(site.cluster, site.name, new | more, text)

    def page(**params):
        request = {"id": f"{site.name}-searchfit", "params": params}
        return call(site.cluster, "POST", f"/{site.name}/_search/template", request)

    return SimpleNamespace(before=before, after=after, page=page, cost=cost)


def listed(answer, field):
    return [hit["_source"][field] for hit in answer["hits"]["hits"]]


def counts(facet):
    return {bucket["key"]: bucket["doc_count"] for bucket in facet["buckets"]}


@pytest.mark.parametrize("weight", [0.6, 1])
@pytest.mark.parametrize("query", [BOOSTED, FOUND], ids=["with boosts", "without"])
def test_every_synonym_keeps_its_products(live, query, weight):
    after = live.after({"query": query}, weight=weight)
    for word, kind in shop.SYNONYMS.items():
        hits = after(word)
        assert ids(hits) == ids(live.before({"query": query}, word))
        assert [kind in hit["_source"]["name"] for hit in hits] == [True] * 10


@pytest.mark.parametrize("body", PROMOTING.values(), ids=PROMOTING)
def test_a_promoted_product_still_leads(live, body):
    after = live.after(body)
    leaders = {text: live.before(body, text)[0]["_id"] for text in shop.SEARCHES}
    led = [text for text, key in leaders.items() if PRODUCTS[key]["sponsored"]]
    still = [text for text in led if after(text)[0]["_id"] == leaders[text]]
    assert len(led) >= 15
    assert len(still) >= 0.9 * len(led), set(led) - set(still)


@pytest.mark.parametrize("body", PROMOTING.values(), ids=PROMOTING)
def test_boosts_act_on_hits_that_only_the_model_finds(live, body):
    def mean_rank(search):
        found = ids(search(UNSEEN, size=100))
        ranks = [rank for rank, key in enumerate(found) if PRODUCTS[key]["sponsored"]]
        return set(found), sum(ranks) / len(ranks)

    (plain, usual), (same, boosted) = (mean_rank(live.after(one)) for one in ({"query": FOUND}, body))
    assert (same, live.before(body, UNSEEN)) == (plain, [])
    assert boosted < usual - 5


@pytest.mark.parametrize(
    ("query", "texts"),
    [
        (
            {"bool": {"should": [FOUND, {"term": {"pinned_for": {"value": T, "boost": 99}}}]}},
            ["gift for a cook"],
        ),
        ({"bool": {"should": [BOOSTED, {"match": {"pinned_for": {"query": T, "boost": 99}}}]}}, ["toaster"]),
        ({"bool": {"should": [FOUND, {"ids": {"values": ["p200"], "boost": 40}}]}}, ["camera", UNSEEN]),
        (
            {"bool": {"must": FOUND, "should": {"ids": {"values": ["p200"], "boost": 500}}}},
            ["a big red camera"],
        ),
    ],
)
def test_a_pinned_product_stays_pinned(live, query, texts):
    after = live.after({"query": query}, weight=1)
    for text in texts:
        assert after(text)[0]["_id"] == live.before({"query": query}, text)[0]["_id"] == "p200"


def test_a_rescore_that_cannot_be_kept_is_refused_by_name(live):
    with pytest.raises(SearchfitError, match="rescore by max"):
        live.after({"query": FOUND, "rescore": {"query": {"rescore_query": SPONSORED, "score_mode": "max"}}})


def test_a_kept_search_is_exactly_as_it_was(live):
    body = {"query": BOOSTED, "size": 100}
    after = live.after(body | {KEPT: ["cheap toaster", UNSEEN]})
    for text in (" Cheap Toaster", UNSEEN):
        assert [(hit["_id"], hit["_score"]) for hit in after(text)] == [
            (hit["_id"], pytest.approx(hit["_score"])) for hit in live.before(body, text)
        ]
    assert len(after("cheap dryer")) > len(live.before(body, "cheap dryer"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("dishwsher", "dishwasher"),
        ("dishw", "dishwasher"),
        ("red cofee maker", "red coffee"),
        ("red cof", "red coffee"),
    ],
)
def test_typing_errors_and_half_typed_words_find_the_product(live, typed, meant):
    hits = live.after({"query": {"match": {"name": T}}})(typed, size=5)
    assert [meant in hit["_source"]["name"] for hit in hits] == [True] * 5


def test_a_sorted_body_has_no_loosely_related_hits(live):
    body = {"query": {"function_score": {"query": FOUND} | POPULAR}, "sort": ["price", "sku"], "size": 100}
    theirs, after = ids(live.before(body, "dishwasher")), live.after(body)
    hits = after("dishwasher")
    assert ids(hits) == theirs == ids(after("dishw"))
    assert ids(after("dishwasher", search_after=hits[4]["sort"])) == theirs[5:]


def test_a_whole_results_page_through_the_template_alone(live):
    page, theirs = live.page, live.before(BODY | {"size": 100}, "dishwasher")
    first = page(text="dishwasher")
    assert ids(first["hits"]["hits"]) == ids(theirs[:10])
    assert not first["hits"]["hits"][0].keys() & {"matched_queries"}
    assert not first["hits"]["hits"][0]["_source"].keys() & {"cost", VECTORS}
    assert len(theirs) <= sum(counts(first["aggregations"]["brands"]).values()) <= len(theirs) + 20

    # Each facet counts under the other's choice, and not under its own.
    chosen = {"brands": {"term": {"brand": "Norrow"}}, "colours": {"terms": {"colour": ["red", "blue"]}}}
    facets = {
        name: {"filter": chosen[other], "aggs": {name: FACETS[name]}}
        for name, other in (("brands", "colours"), ("colours", "brands"))
    }
    narrowed = page(text="dishwasher", post_filter=list(chosen.values()), aggs=facets, sort={"price": "asc"})
    assert sorted(listed(narrowed, "name")) == ["Norrow blue dishwasher", "Norrow red dishwasher"]
    brands, colours = (counts(narrowed["aggregations"][name][name]) for name in facets)
    assert (len(brands), len(colours), brands["Norrow"], colours["red"]) == (6, 6, 2, 1)

    for sort in ("price", ["price"], [{"price": {"order": "asc"}}, "_score"]):
        cheapest = page(text="dishwasher", sort=sort, size=100)
        assert listed(cheapest, "price") == sorted(hit["_source"]["price"] for hit in theirs)
    for sort in ([], "_score", [{"_score": "desc"}]):
        assert page(text="dishwasher", sort=sort)["hits"]["total"] == first["hits"]["total"]
    assert listed(page(text=UNSEEN, sort="price"), "price") == []
    assert len(listed(page(text=UNSEEN, sort="price", related=True), "price")) == 10
    assert page(text="dishwasher", related=False)["hits"]["total"]["value"] == len(theirs)

    every = page(text="home", size=400)["hits"]["hits"]
    assert len(every) == 324
    assert ids(page(text="home", **{"from": 290})["hits"]["hits"]) == ids(every[290:300])
    ordered = page(text="home", sort=["price", "sku"], size=400)["hits"]["hits"]
    onward = page(text="home", sort=["price", "sku"], search_after=ordered[289]["sort"])
    assert ids(onward["hits"]["hits"]) == ids(ordered[290:300])
    for text in ("home", "dishwasher", UNSEEN, ""):
        assert page(text=text, **{"from": 900})["hits"]["hits"] == []

    for text in ("", "  "):
        assert page(text=text, sort="price", aggs=facets)["hits"]["total"]["value"] == 0
    for fields, keys in ((["name", "price", "cost"], {"name", "price"}), ("name", {"name"})):
        assert page(text="toaster", _source=fields)["hits"]["hits"][0]["_source"].keys() == keys
    for unknown in ({"order": "price"}, {"_source": False}, {"related": "no"}):
        with pytest.raises(ClusterError, match=next(iter(unknown))):
            page(text="toaster", **unknown)
    with pytest.raises(ClusterError, match="No mapping found"):
        page(text="toaster", sort='price", "min_score": "0')


def test_the_cost_of_the_new_search_is_measured(live, site):
    cost, mapping = live.cost, look_up(site.cluster, site.name).mappings["properties"][VECTORS]
    assert cost.vectors == len(PRODUCTS)
    assert (
        1 < cost.memory_bytes / (cost.vectors * (4 * mapping["properties"]["knn"]["dimension"] + 128)) < 1.2
    )
    assert cost.disk_bytes > cost.old_disk_bytes > 0
    assert 0 < cost.old.median <= cost.old.p95
    assert f"{cost.new.p95:.0f} ms" in str(cost)


def test_nonsense_finds_nothing_above_the_floor(live, site):
    site.deploy(plan=shop.plan(BODY, floor=0.9999), index=site.name)
    for params in ({}, {"from": 290}, {"sort": "price"}):
        answer = live.page(text='xqzvk "}} {{wplmtr\\', **params)
        assert (answer["hits"]["hits"], counts(answer["aggregations"]["brands"])) == ([], {})
    assert len(live.page(text="dishwasher")["hits"]["hits"]) == 10
    site.deploy(plan=shop.plan(BODY), index=site.name)
