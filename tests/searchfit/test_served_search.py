"""What is scored is what is served: the local search, the cluster and the report agree."""

import json
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

import searchfit
from deploy.cluster.calls import call
from deploy.cluster.connection import connect
from deploy.cluster.settings import ConnectionSettings
from deploy.query.dsl import SEARCH_TEXT
from deploy.query.search import ClusterSearch
from searchfit import SearchfitError
from searchfit.evaluation.metrics import per_query
from searchfit.run_folder import RunFolder
from searchfit_core.archive.loading import load_pairs
from searchfit_core.files import content_hash
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import Keywords, Model, SearchSystem, UserQuery
from tests import catalogue
from tests.cluster.fixtures import own_name

PRODUCTS = {
    one["_id"]: {
        "text": f"{one['name']} {one['sku'].replace(' ', '-')}. {one['description']}",
        "sku": one["sku"].replace(" ", "-"),
        "in_stock": one["in_stock"],
    }
    for one in catalogue.products()
}
MAPPINGS = {"properties": {"text": {"type": "text", "analyzer": "english"}, "sku": {"type": "keyword"}}}
WORDS = {"multi_match": {"query": SEARCH_TEXT, "fields": ["text", "sku^3"]}}
CURRENT = {"query": {"bool": {"must": WORDS, "filter": {"term": {"in_stock": True}}}}}
CODES = {"TN-101": "p1", "kt-105": "p5", "PK116": "p16", "ZZ-999": "p0"}
NONSENSE = ["xqzvk wplmtr", "blorfquz"]
QUERIES = [
    "Norrow canoe",
    "steel blade for onions",
    "warm winter jacket",
    "dry tent, boots",
    *CODES,
    *NONSENSE,
]
# The model is random. Among these queries, this cosine keeps some of its hits and drops others.
FLOOR = 0.3
SYSTEMS = {
    "keywords": SearchSystem((Keywords(),)),
    "the user's query": SearchSystem((UserQuery(),)),
    "a model": SearchSystem((Model("tuned"),), codes_first=False),
    "a model, then keywords": SearchSystem.weighted("tuned", 1, FLOOR),
    "a hybrid": SearchSystem.weighted("tuned", 0.7, FLOOR),
    "a hybrid with the user's query": SearchSystem.weighted("tuned", 0.3, FLOOR).with_user_query(True),
    "the default": SearchSystem.with_ngrams("tuned", 0.6, FLOOR),
    "all three": SearchSystem.with_ngrams("tuned", 0.6, FLOOR).with_user_query(True),
}
# Every brand's product of a kind answers it, so the order of their tied keyword scores does not count.
JUDGMENTS = [
    {"query": query, "doc_id": key}
    for kind, *_, paraphrase in catalogue.KINDS
    for query in (kind, paraphrase)
    for key, one in PRODUCTS.items()
    if f" {kind} " in one["text"]
] + [{"query": code, "doc_id": key} for code, key in CODES.items()]


@pytest.fixture(scope="module")
def shop(cluster_url, fast, tmp_path_factory):
    """One shard, and too few passages for them to be encoded in anything but float32."""
    with connect(ConnectionSettings(url=cluster_url)) as client, own_name(client) as name:
        client.indices.create(index=f"{name}-v1", body={"mappings": MAPPINGS, "aliases": {name: {}}})
        lines = [line for key, one in PRODUCTS.items() for line in ({"index": {"_id": key}}, one)]
        client.bulk(index=name, body=lines, refresh=True)
        run, settings = tmp_path_factory.mktemp("shop") / "run", fast["run"] | {"model_name": name}
        searchfit.run(name, run, client=client, fields="text", qrels=JUDGMENTS, **settings)
        deploy = partial(searchfit.deploy, run, client=client, index=name, force=True)
        yield SimpleNamespace(client=client, name=name, run=run, deploy=deploy)


def served_ndcg(shop, template):
    """Through the stored template, as the application searches."""
    qrels, run = {}, {}
    for row in JUDGMENTS:
        qrels.setdefault(row["query"], {})[row["doc_id"]] = 1
    for text in qrels:
        body = {"id": template, "params": {"text": text, "size": 10}}
        hits = call(shop.client, "POST", f"/{shop.name}/_search/template", body)["hits"]["hits"]
        run[text] = {hit["_id"]: hit["_score"] for hit in hits}
    return per_query(run, qrels).mean()


@pytest.mark.parametrize(
    ("system", "query"), [("tuned+ngrams@0.6", None), ("tuned+current@0.6", CURRENT), ("tuned", CURRENT)]
)
def test_the_reports_score_is_that_of_the_served_search(shop, system, query):
    if query:
        searchfit.evaluate(shop.run, client=shop.client, index=shop.name, current_query=query)
    reported = RunFolder(shop.run).report().systems[system]["ndcg@10"]
    template = shop.deploy(system=system, current_query=query).template
    assert served_ndcg(shop, template) == pytest.approx(reported, abs=0.005)


@pytest.fixture(scope="module")
def backends(shop):
    """The cluster, a local search of every document, and one of those that the application's filter shows."""
    searchfit.evaluate(shop.run, client=shop.client, index=shop.name, current_query=CURRENT)
    shop.deploy(system=SYSTEMS["all three"].name, current_query=CURRENT)
    cluster, folder = ClusterSearch.deployed(shop.client, shop.name), RunFolder(shop.run)
    whole, load = Collection(load_pairs(shop.run).passages, "en"), partial(folder.encoder, device="cpu")
    shown = whole.passages_of(whole.marks(key for key, one in PRODUCTS.items() if one["in_stock"]))
    filtered = whole.part(shown)
    return cluster, LocalSearch(whole, load), LocalSearch(filtered, load, replace(cluster))


@pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)
def test_the_local_search_and_the_cluster_give_the_same_top_ten(backends, system):
    cluster, whole, filtered = backends
    local = (filtered if system.has_user_query else whole).search(system, QUERIES)
    for query, ours, theirs in zip(QUERIES, local, cluster.search(system, QUERIES, 10), strict=True):
        up_to_ties = [ours.scores.get(key) for key in theirs.scores]
        # Lucene rounds the length of a field with many terms, as one of n-grams has.
        assert up_to_ties == pytest.approx(
            list(ours.scores.values())[:10], rel=1e-3, abs=0.01 * system.has_ngrams
        ), query
        for found in (ours, theirs):
            parts = found.parts().values()
            sums = {key: sum(part.get(key, 0) for part in parts) for key in found.scores}
            assert sums == pytest.approx(found.scores, rel=1e-3), query


def test_the_floor_of_those_systems_drops_some_hits_and_keeps_others(backends):
    rankings = backends[1].search(SYSTEMS["a model"], QUERIES[:4])
    kept = [sum(score >= FLOOR for score in ranking.scores.values()) for ranking in rankings]
    assert any(0 < count < 10 for count in kept), kept


def test_the_users_query_is_never_answered_locally(backends):
    with pytest.raises(SearchfitError, match="Only a cluster"):
        backends[1].search(SYSTEMS["all three"], QUERIES)


def test_a_dry_run_that_must_evaluate_and_export_leaves_the_run_folder_as_it_was(shop):
    other, before = {"query": {"match": {"text": SEARCH_TEXT}}}, content_hash(shop.run)
    planned = shop.deploy(current_query=other, system="base", dry_run=True)
    assert "_register_meta" in json.dumps([request.path for request in planned.requests])
    assert content_hash(shop.run) == before
