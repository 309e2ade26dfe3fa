"""Generated queries in an index: what they find, where they never show, and which writes keep them."""

import json
from dataclasses import replace

import pytest

from deploy.index.keywords import KEYWORDS
from deploy.index.plan import QueryPlan
from deploy.query.dsl import SEARCH_TEXT, filled
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.errors import SearchfitError
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from tests import catalogue
from tests.cluster.site import EXPORT, corpus, weighted
from tests.cluster.web import Reply
from tests.deploy.index.expanded import PLAN, asked, expander_for, with_queries

TEXT = {"type": "text"}
MAPPINGS = {"properties": {"title": TEXT, "text": TEXT, "tenant": {"type": "keyword"}}}


@pytest.fixture
def model(site, exported_head):
    """Like every model with a head, it gives vectors of unit length."""
    site.use(exported := exported_head("mean-normalized"))
    return exported


@pytest.fixture
def deploy(site, model):
    def deploy(known, documents=None, plan=PLAN, **settings):
        expander = expander_for(site, model, known, plan)
        return site.deploy(documents, plan, expander=expander, index=site.name, **settings)

    return deploy


def by_keywords(site, text):
    site.cluster.indices.refresh(index=site.name)
    words = [{"match": {KEYWORDS: {"query": word, "operator": "and"}}} for word in text.split()]
    hits = site.cluster.search(index=site.name, body={"query": {"bool": {"should": words}}})["hits"]["hits"]
    return {hit["_id"] for hit in hits}


@pytest.mark.parametrize("embed_on", ["client", "cluster"])
def test_the_cluster_gives_the_scores_of_the_local_search(site, model, embed_on):
    rows = [
        {"_id": it["_id"], "text": f"{it['name']}. {it['description']}"} for it in catalogue.products()[:24]
    ]
    passages = read_corpus(rows).passages
    loaded = list(documents(passages))
    expander = expander_for(site, model, loaded[:20])
    deployed = site.deploy(loaded, PLAN, [EXPORT], expander=expander, index=site.name, embed_on=embed_on)
    assert deployed.without_queries == 4
    local = LocalSearch(
        Collection(passages, "en"), lambda _: expander.encoder(), expansion=expander.expansion
    )
    queries = ["striped canoe", f"steel {asked('p3')} blade", "warm winter jacket"]
    for system in (PLAN.system, PLAN.system.in_mode("neural")):
        served = site.backend().search(system, queries, 10)
        for query, ours, theirs in zip(queries, local.search(system, queries), served, strict=True):
            up_to_ties = [ours.scores[key] for key in theirs.scores]
            assert up_to_ties == pytest.approx(list(ours.scores.values())[:10], abs=0.01), query
    ours, theirs = (one.search(PLAN.system, queries, 10) for one in (local, site.backend()))
    plain = local.search(replace(PLAN.system, expanded=False), queries, 10)
    for one, other, without in zip(ours, theirs, plain, strict=True):
        assert list(other.scores.values()) == pytest.approx(list(one.scores.values()), abs=0.01)
        assert list(other.scores.values()) != pytest.approx(list(without.scores.values()), abs=0.01)


def test_generated_text_finds_only_shown_documents_and_never_shows(site, deploy):
    stored = [one | {"tenant": "ab"[n % 2], "notes": "confidential"} for n, one in enumerate(corpus(6))]
    source = site.create_source(stored, mappings=MAPPINGS)
    words = {"multi_match": {"query": SEARCH_TEXT, "fields": ["*"]}}
    current = {
        "query": {"bool": {"must": words, "filter": {"term": {"tenant": "a"}}}},
        "fields": ["*"],
        "highlight": {"require_field_match": False, "no_match_size": 500, "fields": {"*": {}}},
        "aggs": {"tenants": {"terms": {"field": "tenant"}}, "top": {"top_hits": {}}},
    }
    deployed = deploy(stored, plan=replace(PLAN, query=QueryPlan(json.dumps(current))))
    assert [one.kind for one in site.backend().plan.system.retrievers] == ["model", "user_query", "ngrams"]
    for text in (asked("d2"), asked("d1"), "striped oven"):
        body = {"id": deployed.template, "params": {"text": text}}
        answer = site.cluster.search_template(index=site.name, body=body)
        assert {hit["_id"] for hit in answer["hits"]["hits"]} == {"d0", "d2", "d4"}
        assert not any(word in json.dumps(answer) for word in ("zebra", "striped"))
        old = filled(current, text) | {"_source": False, "fields": ["t*"], "aggs": {}}
        before, after = (
            site.cluster.search(index=it, body=old)["hits"]["hits"] for it in (source, site.name)
        )
        for hit in (*before, *after):
            hit.pop("_index")
        assert before == after
    assert by_keywords(site, asked("d2")) == {"d2"}
    assert not by_keywords(site, "confidential")
    backend = site.backend()
    by_ngrams = backend.search(backend.plan.system, [asked("d2")])[0].parts()["ngrams"]
    assert max(by_ngrams, key=by_ngrams.get) == "d2"


@pytest.mark.parametrize("version", ["2.19.0", None])
def test_which_writes_keep_the_queries(site, deploy, version):
    if version:
        site.proxy.pose_as(version)
    stored = corpus(8)
    site.create_source(stored, mappings=MAPPINGS)
    deploy(stored)
    before, client, name = with_queries(site), site.cluster, site.name
    assert len(before) == 8
    client.update(index=name, id="d0", body={"doc": {"price": 1}})
    client.update(index=name, id="d1", body={"doc": {"text": "changed alone"}})
    client.index(index=name, id="d2", body={"text": stored[2]["text"], "price": 1})
    client.index(index=name, id="d3", body=client.get(index=name, id="d3")["_source"] | {"text": "rewritten"})
    lines = [{"update": {"_id": "d4"}}, {"doc": {"price": 1}}]
    lines += [
        {"index": {"_id": "d5"}},
        {"text": stored[5]["text"]},
        {"index": {"_id": "d6"}},
        {"text": "other"},
    ]
    lines += [{"index": {}}, {"text": "brand new"}, {"update": {"_id": "d7"}}, {"doc": {"text": "redacted"}}]
    assert not client.bulk(index=name, body=lines)["errors"]

    after = with_queries(site)
    assert set(after) == {"d0", "d4", "d7", *(() if version else ("d2", "d5"))}
    for key, (own,) in after.items():
        assert own["knn"] == pytest.approx(before[key][0]["knn"], abs=1e-6)
    assert by_keywords(site, "striped") == set(after)
    assert len(by_keywords(site, "changed rewritten other brand redacted")) == 5
    assert "d7" not in by_keywords(site, stored[7]["title"])
    assert "notes on" not in json.dumps(client.get(index=name, id="d7")["_source"] | {"title": ""})
    found = site.status()
    assert (found.missing_vectors, found.stale_vectors, found.without_queries) == (0, 1, 9 - len(after))
    assert "searchfit update" in found.advice[0]
    assert deploy(stored).embedded_again == 1
    assert "d7" not in with_queries(site)


def test_a_write_needs_no_stored_document_and_markup_is_no_keyword(site, deploy):
    stored = [{"_id": "a", "routing": "x", "text": "<strong class='hidden'>Bakers' ovens</strong>"}]
    site.create_source(stored, mappings=MAPPINGS | {"_routing": {"required": True}})
    deploy(stored, plan=replace(PLAN, markup_fields=("text",)))
    site.cluster.index(index=site.name, id="b", routing="y", body={"text": "<p>oven</p>"})
    assert by_keywords(site, "oven ovens") == {"a", "b"}
    assert by_keywords(site, asked("a")) == {"a"}
    assert not by_keywords(site, "strong hidden p")
    assert site.status().ok


def test_later_deployments_and_rollbacks_leave_the_users_index_as_it_was(site, deploy):
    stored = corpus(4)
    mappings = {"properties": {"title": TEXT, "all": TEXT, "text": TEXT | {"copy_to": ["all"]}}}
    source = site.create_source(stored[:3], mappings=mappings)
    late = {"text": stored[3]["text"]}
    site.proxy.before("POST /_aliases", lambda: site.cluster.index(index=source, id="d3", body=late))
    first = deploy(stored).index
    assert len(with_queries(site)) == 4
    assert deploy(stored).index == first
    assert deploy(stored[:1]).index != first
    assert set(with_queries(site)) == {"d0"}

    site.cluster.indices.put_mapping(index=site.name, body=mappings)
    assert "lost searchfit's copy_to" in site.status().advice[0]
    site.deploy(plan=replace(PLAN, system=weighted(0.5)), index=site.name)
    assert not with_queries(site)
    assert "_searchfit" not in json.dumps(site.cluster.indices.get_mapping(index=site.name))
    site.cluster.update(index=site.name, id="d1", body={"doc": {"title": "new"}})
    site.rollback()
    site.rollback()
    assert site.served() == first
    assert len(with_queries(site)) == 4
    assert site.status().ok
    site.rollback()
    assert site.cluster.indices.get_mapping(index=source)[source]["mappings"] == mappings
    assert site.cluster.get(index=source, id="d1")["_source"] == {"title": "new", "text": stored[1]["text"]}


def test_an_expanded_system_is_not_served_without_its_queries(site):
    with pytest.raises(SearchfitError, match="Deploy the run folder"):
        site.deploy(corpus(2), PLAN, index=site.name)
    assert not site.changed_paths()


def test_a_pattern_that_would_search_the_generated_queries_is_refused(site, deploy):
    site.create_source(corpus(2), mappings=MAPPINGS)
    current = {"query": {"multi_match": {"query": SEARCH_TEXT, "fields": ["text", "*.*^2"], "lenient": True}}}
    with pytest.raises(SearchfitError, match="Narrow that pattern"):
        deploy(corpus(2), plan=replace(PLAN, query=QueryPlan(json.dumps(current))))


def test_a_role_that_hides_the_text_must_hide_what_is_made_from_it(site, deploy):
    site.create_source(corpus(2), mappings=MAPPINGS)
    rule = {}
    site.proxy.on("_security/authinfo", lambda _: Reply.of({}), times=100)
    site.proxy.on(
        "_security/api/roles", lambda _: Reply.of({"guest": {"index_permissions": [rule]}}), times=100
    )
    for limits in (
        {"fls": ["~te*"]},
        {"masked_fields": ["text::SHA-512"]},
        {"fls": ["!/t.xt/", "~searchfit_*"]},
    ):
        rule = {"index_patterns": ["test-*"]} | limits
        with pytest.raises(SearchfitError, match="'guest' hides or masks text"):
            deploy([], dry_run=True)
    for limits in (
        {"fls": ["~text", "~searchfit_*", "~_searchfit*"]},
        {"fls": ["title"]},
        {"fls": ["~tenant"]},
        {"fls": ["~text"], "index_patterns": ["other"]},
    ):
        rule = {"index_patterns": ["test-*"]} | limits
        assert deploy([], dry_run=True).requests
