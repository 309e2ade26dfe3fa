"""Known shapes of query, on a cluster: the model finds something, and nothing that the query hides."""

import json

import pytest

from deploy.query import filters, parts
from deploy.query.mapping import Fields
from deploy.query.reach import within_reach
from deploy.query.rehearsal import search_fault
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus
from tests.deploy.query import library
from tests.deploy.query.library import (
    CODE,
    KEYWORD,
    TENANT,
    TENANTS_WORDS,
    TEXT,
    UNSEEN,
    WORDS,
    T,
    by_body,
    by_template,
    plan,
)

OFFERED = {"nested": {"path": "offers", "query": {"term": {"offers.shop": "x"}}}}
ENGLISH = {"match": {"title.english": {"query": T, "operator": "and", "fuzziness": 1, "boost": 10}}}
QUERIES = {
    "a code beside the tenant's words": {"bool": {"should": [TENANTS_WORDS, CODE]}},
    "a code by match": {"bool": {"should": [TENANTS_WORDS, {"match": {"sku": T}}]}},
    "the tenant or a code": {"bool": {"must": WORDS, "filter": {"bool": {"should": [TENANT, CODE]}}}},
    "the same, flat": {"bool": {"must": WORDS, "should": [TENANT, CODE], "minimum_should_match": 1}},
    "one field for the tenant alone": {"bool": {"should": [TENANTS_WORDS, {"match": {"title": T}}]}},
    "camel case": {"bool": {"must": WORDS, "mustNot": TENANT}},
    "only parents": {"has_child": {"type": "answer", "query": WORDS, "inner_hits": {}}},
    "only those with offers": {"nested": {"path": "offers", "query": {"match": {"offers.state": T}}}},
    "only those with the field": {"match": {"text": T}},
    "a nested filter alone": {"bool": {"must": WORDS, "filter": OFFERED}},
    "a script": {"bool": {"must": WORDS, "filter": {"script": {"script": "doc.level.value == 1"}}}},
    "Searchkick": {
        "bool": {
            "must": {"bool": {"should": [{"dis_max": {"queries": [ENGLISH, WORDS]}}]}},
            "filter": [TENANT],
        }
    },
    "Shopware": {
        "bool": {
            "filter": [{"bool": {"must": [TENANT, OFFERED]}}],
            "must": {
                "bool": {
                    "should": [
                        {
                            "dis_max": {
                                "queries": [
                                    ENGLISH,
                                    {"prefix": {"title": T}},
                                    {"match_phrase_prefix": {"text": T}},
                                ]
                            }
                        },
                        {"nested": {"path": "offers", "query": {"match": {"offers.state": T}}}},
                        {"wildcard": {"sku": f"*{T}*"}},
                    ]
                }
            },
        }
    },
    "Wagtail": {
        "function_score": {
            "query": {"bool": {"must": {"match": {"everything": T}}, "filter": [{"match": {"tenant": "a"}}]}},
            "field_value_factor": {"field": "level", "missing": 1},
        }
    },
    "Nextcloud": {
        "bool": {
            "must": {
                "bool": {"should": [{"match_phrase_prefix": {"text": T}}, {"wildcard": {"title": f"*{T}*"}}]}
            },
            "filter": [{"bool": {"should": [TENANT, {"term": {"path": "b/tent"}}]}}],
        }
    },
}
BODIES = {name: {"query": query} for name, query in QUERIES.items()} | {
    "Magento": {
        "stored_fields": "_none_",
        "docvalue_fields": ["_id"],
        "sort": [{"_score": {"order": "desc"}}],
        "track_total_hits": True,
        "query": {
            "bool": {
                "must": [{"terms": {"tenant": ["a"]}}],
                "should": [{"match": {"everything": {"query": T, "boost": 2}}}, {"match": {"sku": T}}],
                "minimum_should_match": 1,
            }
        },
    },
    "ElasticPress": {
        "query": {
            "function_score": {
                "query": {
                    "bool": {"should": [{"multi_match": WORDS["multi_match"] | {"type": "phrase"}}, WORDS]}
                },
                "functions": [{"exp": {"level": {"origin": 1, "scale": 2}}}, {"weight": 0.001}],
                "score_mode": "sum",
            }
        },
        "post_filter": {"bool": {"must": [TENANT]}},
    },
    "a code in post_filter": {"query": WORDS, "post_filter": {"bool": {"should": [TENANT, CODE]}}},
    "a threshold on the words": {"query": TENANTS_WORDS, "min_score": 0.01},
}


def test_known_shapes_and_ordinary_applications_deploy_safely(site, monkeypatch):
    source = site.create_source(library.documents(), mappings=library.MAPPINGS)
    site.deploy(plan=plan(), index=site.name)
    for name, body in BODIES.items():
        candidate, allowed = library.Candidate(site, body), library.returnable(site, source, body)
        assert len(allowed) < 48, name
        assert set() < candidate.hits(UNSEEN) <= allowed, name
        assert candidate.hits("SK-40") <= allowed | by_body(site, body, "SK-40", source), name
        assert candidate.hits("tent leather") >= by_body(site, body, "tent leather", source), name
        assert not search_fault(site.cluster, site.name, candidate.index, candidate.state), name
    coded = library.Candidate(site, BODIES["a code beside the tenant's words"])
    assert coded.hits("SK-40") - coded.hits(UNSEEN) == {"d40"}

    site.proxy.calls.clear()
    for query, words in (
        ({"bool": {"must": [WORDS, CODE]}}, "more of these clauses.*sku.*should"),
        (CODE, "in no text field.*--neural-weight 0"),
        ({"bool": {"must": WORDS, "filter": {"term": {"tenant": "c"}}}}, "No document.*passes the filters"),
    ):
        with pytest.raises(SearchfitError, match=words):
            site.deploy(plan=plan({"query": query}), index=site.name)
    assert not site.proxy.seen(CHANGE)

    # The rehearsal catches what a fault in the analysis or in the server would let through.
    body = {"query": TENANTS_WORDS}
    with monkeypatch.context() as patch:
        patch.setattr(filters._Reading, "allowed", lambda *_, **__: [])
        leaky = library.Candidate(site, body)
    assert "which your query hides" in search_fault(site.cluster, site.name, leaky.index, leaky.state)
    sound = library.Candidate(site, body)
    monkeypatch.setattr(parts.Parts, "filters_while_searching", [{"match_none": {}}])
    assert "model finds nothing" in search_fault(site.cluster, site.name, sound.index, sound.state)


def test_the_filter_of_their_own_neural_query_holds(site):
    deployed = site.deploy()
    size = json.loads((site.export / "ml-commons_model_config.json").read_text())["model_config"][
        "embedding_dimension"
    ]
    vector = {"type": "knn_vector", "dimension": size, "method": {"name": "hnsw", "engine": "lucene"}}
    documents = [one | {"own": [1.0 + at] * size} for at, one in enumerate(library.documents())]
    mappings = {"properties": library.MAPPINGS["properties"] | {"own": vector}}
    site.create_source(documents, mappings=mappings, settings={"index.knn": True})
    neural = {"neural": {"own": {"query_text": T, "model_id": deployed.model_id, "k": 5, "filter": TENANT}}}
    tenants = {one["_id"] for one in documents if one["tenant"] == "a"}
    site.deploy(plan=plan({"query": neural}), index=site.name)
    assert by_template(site, UNSEEN) == tenants
    for query in ({"bool": {"should": [neural, CODE]}}, {"bool": {"must": [neural, WORDS]}}):
        assert set() < library.Candidate(site, {"query": query}).hits(UNSEEN) <= tenants


def test_only_fields_that_are_searched_or_returned_are_embedded_or_matched_as_codes(site):
    fields = {"summary": TEXT, "notes": TEXT, "title": TEXT, "badge": KEYWORD, "sku": KEYWORD}
    documents = [
        {"_id": f"d{n}", "title": "tent", "notes": f"secret {n}", "badge": f"B-{n}", "sku": f"SK-{n}"}
        | {"summary": "dry" if n < 4 else ""}
        for n in range(8)
    ]
    site.create_source(documents, mappings={"properties": fields})
    for_staff = {"bool": {"must": {"term": {"badge": T}}, "filter": {"ids": {"values": ["d0"]}}}}
    query = {"bool": {"should": [{"match": {"summary": T}}, {"term": {"sku": T}}, for_staff]}}
    body = {"query": query, "_source": {"includes": ["t*", "no*"], "excludes": "notes"}}
    with pytest.raises(
        SearchfitError, match=r"neither searches nor returns notes.*--index-fields: summary, title"
    ):
        site.deploy(plan=plan(body, fields=("notes",)), index=site.name, dry_run=True)

    deployed = site.deploy(plan=plan(body, fields=("title", "summary", "notes", "badge")), index=site.name)
    assert any("Not embedded" in change and "notes, badge" in change for change in deployed.changes)
    assert site.vectors("d1") == site.vectors("d2")
    assert by_template(site, UNSEEN) == {"d0", "d1", "d2", "d3"}, "an empty summary hides a document"
    assert [by_template(site, text, related=False) for text in ("B-1", "sk-1")] == [set(), {"d1"}]


@pytest.mark.parametrize(
    ("rest", "query", "kept"),
    [
        ({}, {"match": {"title": T}}, ("title", "text", "offers.state")),
        ({"_source": False}, {"match": {"title.english": T}}, ("title",)),
        ({"_source": False}, {"match": {"everything": T}}, ("title", "text")),
        ({"_source": "sku", "fields": ["te*"]}, {"match": {"title": T}}, ("title", "text")),
        ({"_source": ["offers"]}, {"match": {"title": T}}, ("title", "offers.state")),
        ({"stored_fields": ["text"]}, {"query_string": {"query": f"title:({T})"}}, ("title",)),
        ({"script_fields": {"a": {"script": "1"}}}, {"multi_match": {"query": T}}, ("title", "text")),
        (
            {"_source": False},
            {
                "bool": {
                    "should": [
                        WORDS,
                        {
                            "nested": {
                                "path": "offers",
                                "query": {
                                    "bool": {
                                        "must": {"match": {"offers.state": T}},
                                        "filter": {"term": {"offers.shop": "x"}},
                                    }
                                },
                            }
                        },
                    ]
                }
            },
            ("title", "text"),
        ),
    ],
)
def test_which_fields_a_body_searches_or_returns(rest, query, kept):
    wanted = plan(rest | {"query": query}, fields=("title", "text", "offers.state"))
    assert within_reach(wanted, Fields(library.MAPPINGS))[0].text_fields == kept


def test_the_template_takes_a_blank_text_a_list_of_filters_and_the_users_own(site):
    site.create_source(library.documents(), mappings=library.MAPPINGS)
    all_if_blank = {"match": {"everything": {"query": T, "zero_terms_query": "all"}}}
    body = {"query": {"bool": {"must": all_if_blank, "filter": TENANT}}}
    deployed = site.deploy(plan=plan(body), index=site.name)
    (fixed,) = (change for change in deployed.changes if "fixed in the template" in change)
    assert json.dumps(TENANT) in fixed
    assert "`filter`" in fixed
    for blank in ("", " ", "\t\n"):
        assert by_template(site, blank) == by_body(site, body, blank) != set()
    both = [{"term": {"level": 1}}, OFFERED]
    for text in ("", UNSEEN):
        assert by_template(site, text, filter=both) == {"d0", "d8"}
        assert by_template(site, text, filter=OFFERED) == {"d0", "d8", "d16"}
        assert by_template(site, text, filter=[]) == by_template(site, text)
    with pytest.raises(SearchfitError, match="400"):
        by_template(site, UNSEEN, filter={})
    assert len(by_template(site, UNSEEN, depth=3)) == 3


def test_a_filter_on_a_field_that_a_file_had_fails(site):
    site.deploy(corpus(), index=site.name)
    assert len(by_template(site, UNSEEN, filter={"bool": {"must_not": {"ids": {"values": ["d0"]}}}})) == 11
    assert len(by_template(site, UNSEEN, filter=[{"exists": {"field": "title"}}])) == 12
    for clause in (TENANT, {"exists": {"field": "tenant"}}, {"query_string": {"query": "tenant:a"}}):
        with pytest.raises(SearchfitError, match="tenant"):
            by_template(site, UNSEEN, filter={"bool": {"must_not": clause}})
        with pytest.raises(SearchfitError, match="tenant"):
            body = {"query": {"bool": {"must": WORDS, "must_not": clause}}}
            site.deploy(corpus(), plan(body), index=site.name, dry_run=True)


def test_a_condition_on_the_index_name_holds_on_the_copy_or_is_refused(site):
    source = site.create_source(library.documents(), aliased=False, mappings=library.MAPPINGS)
    here = {"bool": {"must": [{"term": {"_index": source}}, TENANT]}}
    either = {"bool": {"should": [{"term": {"_index": f"{site.name}-open"}}, here]}}
    body = {"query": {"bool": {"must": WORDS, "filter": either}}}
    allowed, alias = library.returnable(site, source, body), f"{site.name}-live"
    assert any(
        "_index" in change for change in site.deploy(plan=plan(body), index=source, alias=alias).changes
    )
    assert by_template(site, UNSEEN, alias) == allowed
    site.deploy(plan=plan(body, 1), index=alias)
    assert by_template(site, UNSEEN, alias) == allowed

    site.cluster.indices.create(
        index=f"{site.name}-v2", body={"mappings": library.MAPPINGS, "aliases": {site.name: {}}}
    )
    lookup = {"terms": {"tenant": {"index": f"{site.name}-v2", "id": "d0", "path": "tenant"}}}
    for clause, words in (
        ({"prefix": {"_index": f"{site.name}-v"}}, "_index.*Name the alias"),
        (lookup, "lookup"),
    ):
        with pytest.raises(SearchfitError, match=words):
            site.deploy(plan=plan({"query": {"bool": {"must": WORDS, "must_not": clause}}}), index=site.name)


def test_a_query_that_some_shards_rule_out_works_on_many_shards(site):
    documents = [one | {"day": f"2020-01-{at + 1:02}"} for at, one in enumerate(corpus())]
    site.create_source(documents, settings={"number_of_shards": 12, "number_of_replicas": 0})
    body = {
        "query": {"bool": {"must": WORDS, "filter": {"range": {"day": {"gte": "2020-01-12"}}}}},
    }
    site.deploy(plan=plan(body), index=site.name)
    assert by_body(site, body, documents[-1]["title"]) == by_template(site, UNSEEN) == {"d11"}
    hits = site.search(UNSEEN, "hybrid")
    assert hits and all(0 < hit.score <= 1 for hit in hits)
