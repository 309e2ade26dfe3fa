"""The built bodies and their template on a cluster. The model is random, so only their mechanics show."""

import json
from dataclasses import replace

import pytest

from deploy.cluster.calls import call
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.index.state import look_up
from deploy.query.body import recommended_search
from deploy.query.dsl import SEARCH_TEXT, filled
from deploy.query.parts import IS_IDENTIFIER
from deploy.release.rollback import rollback
from searchfit_core.errors import SearchfitError
from searchfit_core.search.system import is_identifier
from tests import catalogue
from tests.cluster.site import CHANGE, weighted

FIELDS = ("name", "brand", "sku", "description")
AWKWARD = 'tent 5" \\ {{size}} "}},"size":0,"x":{"y\n'


def plan(body=None, weight=0.5, floor=None):
    return SearchPlan(FIELDS, system=weighted(weight, floor), query=QueryPlan(body and json.dumps(body)))


def found(site, body, text):
    hits = call(site.cluster, "POST", f"/{site.name}/_search", filled(body, text))["hits"]["hits"]
    return [hit["_id"] for hit in hits]


def by_template(site, **params):
    body = {"id": f"{site.name}-searchfit", "params": params}
    return [
        hit["_id"]
        for hit in call(site.cluster, "POST", f"/{site.name}/_search/template", body)["hits"]["hits"]
    ]


def test_without_a_current_query_codes_come_first_at_every_weight(site):
    source = site.create_source(catalogue.products(), mappings=catalogue.MAPPINGS)
    for weight in (0, 0.9, 1):
        deployed = site.deploy(plan=plan(weight=weight), index=site.name)
        assert [found(site, deployed.query, code)[0] for code in ("TN-101", "kt-105", "tn 103")] == [
            "p1",
            "p5",
            "p3",
        ]
        assert found(site, deployed.query, "ZZ-999") == []
        assert by_template(site, text=AWKWARD) == found(site, deployed.query, AWKWARD) != []
        assert by_template(site, text="") == []
    assert len(site.search("any FELLWICK", mode="keyword", k=40)) == 10
    for text in ("TN-200", " e1042\n", "ERR_X", "ENOENT", "tent", "USB", "4k", "tent 2", "é12", ""):
        count = site.cluster.count(index=source, body={"query": filled(IS_IDENTIFIER, text)})["count"]
        assert bool(count) == is_identifier(text), text


def test_their_fusion_and_alias_filter_stay_and_the_template_survives_a_rollback(site):
    thirds = {"technique": "arithmetic_mean", "parameters": {"weights": [0.2, 0.3, 0.5]}}
    own = {"phase_results_processors": [{"normalization-processor": {"combination": thirds}}]}
    call(site.cluster, "PUT", f"/_search/pipeline/{site.name}-own", own)
    site.create_source(
        catalogue.products(),
        mappings=catalogue.MAPPINGS,
        settings={"search.default_pipeline": f"{site.name}-own"},
        aliases={site.name: {"filter": {"term": {"category": "camping"}}}},
    )
    with pytest.raises(SearchfitError, match="does not work on"):
        site.deploy(plan=plan({"query": {"mtach": {"name": SEARCH_TEXT}}}), index=site.name)
    assert not site.proxy.seen(CHANGE)
    before = found(site, catalogue.SEARCH, "tent")

    query = site.deploy(plan=plan(catalogue.SEARCH, 0.3, floor=-0.5), index=site.name).query
    assert found(site, {"query": {"hybrid": {"queries": [catalogue.WORDS] * 3}}}, "kettle") == []
    page = found(site, query | {"size": 40}, "tent")
    assert (set(page[:2]), len(page)) == (set(before[:2]), 12)
    assert by_template(site, text="tent", **{"from": 0}) == page[:5]
    assert by_template(site, text="tent", size=3, **{"from": 4}) == page[4:7]
    assert sorted(by_template(site, text="tent", filter={"term": {"brand": "Norrow"}})) == [
        "p1",
        "p25",
        "p37",
        "p9",
    ]

    served = look_up(site.cluster, site.name).state.plan
    for version in ((2, 19), (3, 5)):
        for floor, count in ((-0.5, 12), (0.9999, 3)):
            again = replace(served, system=weighted(0.3, floor), query=replace(served.query, version=version))
            assert len(found(site, recommended_search(again, size=40).body, "tent")) == count

    rollback(site.client, site.record)
    assert by_template(site, text="tent") == before


def test_a_hit_shows_the_passage_that_matched(site):
    thirds = ["flour yeast oven dough ", "mast rudder harbour anchor ", "orbit comet planet E1042"]
    cut = SearchPlan(("text",), passage_tokens=4, passage_overlap=0)
    site.deploy([{"_id": "long", "text": "".join(thirds)}], cut, index=site.name)
    for text, mode, third in (
        (thirds[1], "hybrid", 1),
        ("Rudder", "keyword", 1),
        ("E1042", "recommended", 2),
    ):
        (hit,) = site.search(text, mode=mode)
        assert (hit.passage, hit.text) == (thirds[third], "".join(thirds))
