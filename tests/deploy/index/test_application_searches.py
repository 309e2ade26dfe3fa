"""The application's own searches give the same hits and scores after a deployment."""

import json

import pytest

from deploy.cluster.calls import call
from deploy.index.plan import VECTOR, VECTORS, QueryPlan, SearchPlan
from deploy.query.dsl import SEARCH_TEXT, filled
from tests.cluster.site import corpus, weighted

CLAUSES = [
    {"match": {field: word}} for field, word in (("text", "baking"), ("title", "comet"), ("text", "mast"))
]
NEURAL = {
    "nested": {
        "path": VECTORS,
        "score_mode": "max",
        "query": {"neural": {VECTOR: {"query_text": "comet", "k": 100}}},
    }
}


def scores(site, query):
    hits = site.cluster.search(index=site.name, body={"query": query, "size": 20})["hits"]["hits"]
    assert hits
    return {hit["_id"]: round(hit["_score"], 4) for hit in hits}


def with_default_pipeline(site, pipeline, documents=None, **body):
    call(site.cluster, "PUT", f"/_search/pipeline/{site.name}-own", pipeline)
    body["settings"] = body.get("settings", {}) | {"search.default_pipeline": f"{site.name}-own"}
    site.create_source(documents, **body)


def test_its_fusion_stays_with_any_number_of_clauses(site):
    combination = {"technique": "arithmetic_mean", "parameters": {"weights": [0.6, 0.3, 0.1]}}
    fusion = {"normalization": {"technique": "min_max"}, "combination": combination}
    with_default_pipeline(site, {"phase_results_processors": [{"normalization-processor": fusion}]})
    query = {"hybrid": {"queries": CLAUSES}}
    before = scores(site, query)
    site.deploy(plan=SearchPlan(("text",), system=weighted(0.7)), index=site.name)
    assert scores(site, query) == before
    assert len(scores(site, NEURAL)) == 12


def test_equal_weights_fuse_any_number_of_clauses(site):
    site.deploy(corpus(), index=site.name)
    for clauses in (CLAUSES[:1], [CLAUSES[0], NEURAL], [*CLAUSES, NEURAL]):
        assert max(scores(site, {"hybrid": {"pagination_depth": 100, "queries": clauses}}).values()) <= 1


def test_our_model_is_named_for_our_field_alone_and_its_default_model_stays(site, exported_head):
    site.use(exported_head("cls"))
    theirs = site.deploy().model_id
    with_default_pipeline(
        site, {"request_processors": [{"neural_query_enricher": {"default_model_id": theirs}}]}
    )
    site.use(exported_head())
    for name, documents, default in ((site.name, None, theirs), (f"{site.name}-new", corpus(2), None)):
        deployment = site.deploy(documents, index=name)
        pipeline = call(site.cluster, "GET", f"/_search/pipeline/{deployment.index}")[deployment.index]
        (enricher,) = (processor["neural_query_enricher"] for processor in pipeline["request_processors"])
        assert enricher["neural_field_default_id"] == {VECTOR: deployment.model_id}
        assert (enricher.get("default_model_id"), enricher.get("ignore_failure", False)) == (
            default,
            not default,
        )


def test_its_semantic_field_and_sparse_queries_keep_their_own_models(site, exported_head):
    if any(row["version"] == "stand-in" for row in call(site.cluster, "GET", "/_cat/plugins?format=json")):
        pytest.skip("The stand-in has no semantic field and no sparse query")
    site.use(exported_head("cls"))
    lucene = {"method": {"name": "hnsw", "engine": "lucene"}}
    fields = {
        "title": {"type": "semantic", "model_id": site.deploy().model_id, "dense_embedding_config": lucene},
        "tokens": {"type": "rank_features"},
    }
    documents = [document | {"tokens": {"comet": n + 1}} for n, document in enumerate(corpus())]
    site.create_source(documents, settings={"index.knn": True}, mappings={"properties": fields})
    queries = [
        {"neural": {"title": {"query_text": "comet", "k": 20}}},
        {"neural_sparse": {"tokens": {"query_text": "comet", "analyzer": "bert-uncased"}}},
    ]
    before = [scores(site, query) for query in queries]
    site.use(exported_head())
    site.deploy(plan=SearchPlan(("text",)), index=site.name)
    assert [scores(site, query) for query in queries] == before

    sparse = {"neural_sparse": {"tokens": {"query_text": SEARCH_TEXT, "analyzer": "bert-uncased"}}}
    theirs = {"query": {"bool": {"should": [sparse, {"match": {"text": SEARCH_TEXT}}]}}}
    for weight in (0.8, 1):
        plan = SearchPlan(("text",), system=weighted(weight), query=QueryPlan(json.dumps(theirs)))
        body = filled(site.deploy(plan=plan, index=site.name).query, "zebra crossing")
        found = site.cluster.search(index=site.name, body=body)["hits"]
        assert len(found["hits"]) == 10
        assert weight == 1 or found["max_score"] == pytest.approx(weight)
