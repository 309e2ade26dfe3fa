"""A restriction outlasts deployments, rollbacks and rebuilds, and a change to one is reported."""

import json
from dataclasses import replace

import pytest

from deploy.cluster.calls import call
from deploy.cluster.records import delete_record
from deploy.export.release import Release
from deploy.index.plan import QueryPlan
from deploy.index.state import look_up
from deploy.query.current import CurrentQuery
from deploy.query.drift import search_faults
from deploy.query.existing import find_existing
from deploy.query.published import record_name
from deploy.query.publishing import after_rollback, publish, published_paths
from deploy.query.template import MARK
from deploy.release.rollback import rollback
from searchfit_core.errors import SearchfitError
from tests.deploy.query import library
from tests.deploy.query.library import TENANT, TENANTS_WORDS, UNSEEN, WORDS, T, by_body, by_template, plan

BODY = {"query": TENANTS_WORDS}


def having(**values):
    return {one["_id"] for one in library.documents() if one.items() >= values.items()}


def faults(site):
    return " ".join(search_faults(site.client, site.name, look_up(site.client, site.name)))


def create(site, **body):
    return site.create_source(library.documents(), mappings=library.MAPPINGS, **body)


def store_pipeline(site, **pipeline):
    call(site.cluster, "PUT", f"/_search/pipeline/{site.name}-own", pipeline)


def test_the_query_outlasts_a_rollback_and_a_rebuild_with_no_folder_or_index_left(site):
    source = create(site)
    first = site.deploy(plan=plan(BODY), index=site.name).index
    assert faults(site) == ""
    rollback(site.client, site.record)
    assert (faults(site), by_template(site, "tent")) == ("", having(tenant="a", title="tent"))
    site.cluster.indices.delete(index=first)
    site.record.unlink()

    second = site.deploy(plan=plan(), index=site.name).index
    assert by_template(site, UNSEEN) == having(tenant="a")
    moves = [
        {"remove": {"index": second, "alias": site.name}},
        {"add": {"index": source, "alias": site.name}},
    ]
    site.cluster.indices.update_aliases(body={"actions": moves})
    assert "which has no vectors" in faults(site)
    site.cluster.indices.delete(index=second)
    site.record.unlink()

    site.deploy(plan=plan(), index=site.name)
    assert (faults(site), by_template(site, UNSEEN)) == ("", having(tenant="a"))
    assert len(published_paths(site.client, site.name)) == 4
    looser = site.deploy(plan=plan({"query": WORDS}), index=site.name, dry_run=True)
    assert any("this one lacks" in change and json.dumps(TENANT) in change for change in looser.changes)


def test_a_rollback_keeps_the_later_query_and_leaves_out_a_model_that_reads_too_much(site, exported_head):
    create(site)
    site.deploy(plan=plan({"query": WORDS}), index=site.name)
    earlier = look_up(site.client, site.name).state
    site.use(exported_head("cls"))
    site.deploy(plan=plan(BODY), index=site.name)
    later = look_up(site.client, site.name).state
    rollback(site.client, site.record)
    assert (faults(site), by_template(site, UNSEEN)) == ("", having(tenant="a"))
    planned = site.deploy(plan=plan(), index=site.name, dry_run=True)
    assert json.dumps(TENANT) in json.dumps(planned.query)

    # Notes with no record and no filters, as the first release wrote them.
    titles = {"_source": False, "query": {"bool": {"must": {"match": {"title": T}}, "filter": TENANT}}}
    refused = {"query": {"query_string": {"query": f"title:({T}) AND tenant:a"}}}
    for body in (titles, refused):
        delete_record(site.client, record_name(site.name))
        assert "has not been checked" in faults(site)
        old = later.model_copy(update={"plan": replace(later.plan, query=QueryPlan(json.dumps(body)))})
        publish(site.client, site.name, after_rollback(old, earlier))
        assert (by_template(site, UNSEEN), by_template(site, "tent")) == (
            set(),
            having(tenant="a", title="tent"),
        )
        assert faults(site) == ""


def test_without_a_record_the_notes_give_the_query_or_the_template_is_left_alone(site):
    create(site)
    index = site.deploy(plan=plan(BODY), index=site.name).index
    rollback(site.client, site.record)
    delete_record(site.client, record_name(site.name))
    assert "tenant" in json.dumps(site.deploy(plan=plan(), index=site.name, dry_run=True).query)
    site.cluster.indices.delete(index=index)
    with pytest.raises(SearchfitError, match=r"may hold filters.*--current-query"):
        site.deploy(plan=plan(), index=site.name)


def test_a_plain_template_of_the_first_release_is_replaced(site):
    create(site)
    name = site.deploy(plan=plan(), index=site.name).template
    words = look_up(site.client, site.name).state.plan.query.keyword.replace(T, "{{text}}")
    callers = '{{#filter}}{{#toJson}}filter{{/toJson}}{{/filter}}{{^filter}} {"match_all": {} } {{/filter}}'
    query = '{"bool": {"must": ' + words + ', "filter": [' + callers + "]}}"
    source = MARK + '{"query": ' + query + ', "_source": {"excludes": ["searchfit_vectors"]}}'
    site.cluster.put_script(id=name, body={"script": {"lang": "mustache", "source": source}})
    delete_record(site.client, record_name(site.name))
    site.deploy(plan=plan(), index=site.name)
    assert (faults(site), by_template(site, UNSEEN)) == ("", having())


def test_their_pipeline_stays_the_default_and_status_reports_what_has_drifted(site):
    store_pipeline(site, request_processors=[{"filter_query": {"query": TENANT}}])
    create(site, settings={"search.default_pipeline": f"{site.name}-own"})
    body = {"query": WORDS}
    deployed = site.deploy(plan=plan(body, 0.8), index=site.name)
    assert by_template(site, UNSEEN) == by_body(site, deployed.query, UNSEEN) == having(tenant="a")
    assert {hit.id for hit in site.search(UNSEEN, k=100)} == having(tenant="a")

    tighter = {"bool": {"filter": [TENANT, {"term": {"level": 1}}]}}
    alias = {"index": deployed.index, "alias": site.name, "filter": {"term": {"path": "a/tent"}}}
    store_pipeline(site, request_processors=[{"filter_query": {"query": tighter}}])
    assert by_body(site, body, "tent") == having(tenant="a", level=1, title="tent")
    site.cluster.indices.update_aliases(body={"actions": [{"add": alias}]})
    site.cluster.delete_script(id=deployed.template)
    assert all(
        words in faults(site) for words in (f"'{site.name}-own' is not as", "filter of the alias", "is gone")
    )
    assert site.deploy(plan=plan(weight=0.8), index=site.name).index == deployed.index
    assert (faults(site), by_template(site, UNSEEN)) == ("", having(level=1, path="a/tent"))

    store_pipeline(site, request_processors=[{"script": {"source": "ctx._source['size'] = 1"}}])
    with pytest.raises(SearchfitError, match="processor 'script'"):
        site.deploy(plan=plan(), index=site.name)
    call(site.cluster, "DELETE", f"/_search/pipeline/{site.name}-own")
    assert "is gone" in faults(site)
    with pytest.raises(SearchfitError, match="is gone"):
        site.deploy(plan=plan(), index=site.name)


def test_a_filter_added_to_a_copied_pipeline_and_an_upgrade_are_reported_and_mended(site):
    store_pipeline(site, description="nothing yet")
    create(site, settings={"search.default_pipeline": f"{site.name}-own"})
    site.proxy.pose_as("3.0.0")
    site.deploy(plan=plan({"query": WORDS}), index=site.name)
    assert faults(site) == ""
    site.proxy.rules.clear()
    store_pipeline(site, request_processors=[{"filter_query": {"query": TENANT}}])
    assert all(words in faults(site) for words in ("is not as it was", "built for OpenSearch 3.0"))
    site.deploy(plan=plan(), index=site.name)
    assert (faults(site), by_template(site, UNSEEN)) == ("", having(tenant="a"))
    assert by_body(site, {"query": WORDS}, "tent") == having(tenant="a", title="tent")


def test_a_pipeline_that_reads_the_hits_can_be_compared_and_searched(site):
    store_pipeline(site, response_processors=[{"rename_field": {"field": "sku", "target_field": "code"}}])
    create(site, settings={"search.default_pipeline": f"{site.name}-own"})
    site.deploy(plan=plan(BODY), index=site.name)
    existing = find_existing(site.client, site.name, None, None, Release(), ())
    live, current = existing.rankings(["tent"])
    assert set(current) == having(tenant="a", title="tent")
    assert set(live) == existing.visible(sorted(having())) == having(tenant="a")
    assert site.search(UNSEEN, "hybrid", k=5)


def test_a_request_to_a_filtered_alias_is_not_deployed_to_another(site):
    narrow = f"{site.name}-tenant"
    create(site, aliases={site.name: {}, narrow: {"filter": TENANT}})
    with pytest.raises(SearchfitError, match=f"--index {narrow}"):
        find_existing(site.client, site.name, None, CurrentQuery({"query": WORDS}, narrow), Release(), ())
