import json

import pytest

from deploy.cluster.calls import ML, call
from deploy.index.plan import SearchPlan
from deploy.release.cleanup import find_leftovers, remove_leftovers
from deploy.release.record import open_record
from deploy.release.rollback import rollback
from deploy.release.status import KnownIds, status
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus


def clean(site, **options):
    history = open_record(site.client, site.record)
    found = find_leftovers(site.client, history.aliases, history, **options)
    remove_leftovers(site.client, history, found)
    return found


def names(site, path):
    return set(call(site.cluster, "GET", path.format(f"{site.name}-*"))) - {
        f"{site.name}-searchfit",
        f"{site.name}-searchfit-query",
    }


def test_status_finds_new_documents_bad_vectors_and_an_unloaded_model_and_deploy_mends_them(site):
    site.create_source(corpus(5))
    deployment = site.deploy(index=site.name)
    known = KnownIds(document["_id"] for document in corpus(5))
    fresh = status(site.client, site.record, None, known)
    assert (fresh.index, fresh.model_loaded, fresh.documents, fresh.advice) == (deployment.index, True, 5, ())

    site.cluster.index(index=site.name, id="blank", body={"text": "?!"})
    site.cluster.index(index=site.name, id="filled", body={})
    changes = {"filled": {}, "d0": {}, "d1": {"doc_as_upsert": True}}
    lines = [[{"update": {"_id": key}}, {"doc": {"title": "keel"}} | more] for key, more in changes.items()]
    site.cluster.bulk(index=site.name, body=[json.dumps(line) for pair in lines for line in pair])
    version = site.cluster.get(index=site.name, id="d0")["_version"]
    call(site.cluster, "POST", f"{ML}/models/{deployment.model_id}/_undeploy")
    site.proxy.calls.clear()
    stale = status(site.client, site.record, None, known)
    assert (stale.new_documents, stale.missing_vectors, stale.stale_vectors) == (2, 1, 2)
    assert (stale.model_loaded, stale.run_again, len(stale.advice)) == (False, True, 3)
    assert (stale.ok, f"searchfit deploy {site.folder} --url {site.proxy.url}" in stale.advice[0]) == (
        False,
        True,
    )
    assert not site.proxy.seen(CHANGE)

    before = site.sources()
    again = site.deploy(index=site.name)
    assert (again.index, again.embedded_again) == (deployment.index, 3)
    assert status(site.client, site.record).advice == ()
    assert (site.sources(), site.cluster.get(index=site.name, id="d0")["_version"]) == (before, version)


def test_status_tells_of_writes_that_the_alias_has_missed(site):
    source = site.create_source(corpus(3), aliased=False)
    assert "Nothing" in status(site.client, site.record).advice[0]
    site.deploy(index=source)
    site.cluster.delete(index=source, id="d0")
    found = status(site.client, None, source)
    (advice,) = found.advice
    assert (found.ok, f"1 writes to {source} have not reached" in advice) == (False, True)
    assert f"--index {source} --alias {source}-live`" in advice
    alias = site.deploy(index=source).alias
    assert site.status().ok
    site.deploy(index=alias, plan=SearchPlan(("text",)))
    site.cluster.index(index=source, id="late", body={"text": "keel"})
    assert not site.status().ok


def test_cleanup_keeps_what_is_live_what_a_rollback_needs_and_what_is_the_users(site, exported_head):
    source, deployments = site.create_source(corpus(2)), []
    for head in ("mean", "cls", "mean-dense"):
        site.use(exported_head(head))
        deployments.append(site.deploy(index=site.name))
        site.cluster.index(index=site.name, id=head, body={"text": "keel"})
    first, second, third = deployments
    found = clean(site)
    assert (found.indexes, found.models, list(found.kept)) == (
        [first.index],
        [first.model_id],
        [second.index],
    )
    assert rollback(site.client, site.record).index == second.index
    assert (clean(site).indexes, clean(site).listing()) == ([third.index], [])
    assert names(site, "/{}") == {source, second.index}
    assert names(site, "/_ingest/pipeline/{}") == {second.index, f"{second.index}-record"}
    assert names(site, "/_search/pipeline/{}") == {second.index, f"{site.name}-searchfit-passages"}
    assert (set(site.models()), len(site.sources())) == ({second.model_id}, 5)


def test_cleanup_drops_the_rollback_when_told_but_never_the_only_copy_of_a_write(site, exported_head):
    first = site.deploy(corpus(2), index=site.name)
    site.use(exported_head("cls"))
    second = site.deploy(corpus(2), index=site.name)
    assert clean(site, keep_rollback=False).models == [first.model_id]
    site.cluster.index(index=site.name, id="theirs", body={"text": "keel"})
    site.cluster.indices.delete_alias(index=second.index, name=site.name)
    found = clean(site, keep_rollback=False)
    assert (found.listing(), list(found.kept)) == ([], [second.index])
    assert f"PUT /{second.index}/_alias/{site.name}" in site.status().advice[0]
    site.cluster.indices.put_alias(index=second.index, name=site.name)
    site.deploy(index=site.name, plan=SearchPlan(("text",), 9))
    site.cluster.index(index=second.index, id="stray", body={"text": "keel"})
    assert "the live index lacks" in clean(site, keep_rollback=False).kept[second.index]


@pytest.mark.parametrize("loss", ["emptied", "thinned", "replaced"])
def test_cleanup_keeps_the_last_full_copy_after_a_rollback(site, loss):
    source = site.create_source(corpus(4), aliased=False)
    live = site.deploy(index=source)
    if loss == "thinned":
        site.cluster.delete(index=source, id="d0")
    site.rollback()
    if loss == "emptied":
        site.cluster.delete_by_query(index=source, body={"query": {"match_all": {}}}, refresh=True)
    if loss == "replaced":
        site.cluster.indices.delete(index=source)
        site.cluster.index(index=source, id="stray", body={"text": "keel"})
    assert list(clean(site).kept) == [live.index]
    assert len(site.sources(live.index)) == 4


def test_a_clone_is_not_ours_and_keeps_what_it_uses(site):
    source = site.create_source(corpus(2))
    live = site.deploy(index=site.name)
    site.rollback()
    site.cluster.indices.put_settings(index=live.index, body={"index.blocks.write": True})
    site.cluster.indices.clone(index=live.index, target=f"{live.index}-backup")
    found = clean(site)
    assert (found.indexes, found.pipelines, found.models) == ([live.index], [], [])
    assert names(site, "/{}") == {source, f"{live.index}-backup"}
    site.cluster.indices.delete(index=f"{live.index}-backup")
    found = clean(site)
    assert (found.pipelines, found.models) == ([live.index], [live.model_id])


def rebuild(site, body, *, swap=True):
    """As an application does that loads a new index and gives it the alias."""
    old, new = site.served(), f"{site.name}-v2"
    site.cluster.indices.create(index=new, body=body)
    site.cluster.reindex(
        body={"source": {"index": old, "_source": ["title", "text"]}, "dest": {"index": new}}, refresh=True
    )
    actions = [{"add": {"index": new, "alias": site.name}}]
    if swap:
        actions.append({"remove": {"index": old, "alias": site.name}})
    site.cluster.indices.update_aliases(body={"actions": actions})
    return new


@pytest.mark.parametrize("with_our_settings", [False, True])
def test_after_a_rebuild_status_fails_cleanup_breaks_nothing_and_deploy_mends(
    site, exported_head, with_our_settings
):
    site.create_source(corpus(3))
    live = site.deploy(index=site.name)
    found = site.cluster.indices.get(index=live.index)[live.index]
    settings = {key: found["settings"]["index"][key] for key in ("knn", "final_pipeline", "search")}
    rebuilt = rebuild(
        site, {"settings": settings, "mappings": found["mappings"]} if with_our_settings else {}
    )
    broken = site.status()
    assert (broken.ok, f"--index {site.name}`" in broken.advice[0]) == (False, True)
    assert clean(site).indexes == [live.index]
    site.cluster.index(index=site.name, id="later", body={"text": "rudder"}, refresh=True)
    assert site.cluster.count(index=site.name)["count"] == 4
    site.use(exported_head("cls"))
    site.deploy(index=site.name)
    assert site.status().ok
    assert site.search("rudder", k=1)[0].id == "later"
    assert site.rollback().index == rebuilt
    site.cluster.index(index=site.name, id="last", body={"text": "keel"})


def test_an_alias_that_the_application_also_gave_to_its_own_index_is_explained(site):
    site.create_source(corpus(2))
    live = site.deploy(index=site.name)
    rebuilt = rebuild(site, {}, swap=False)
    (advice,) = site.status().advice
    assert f"{rebuilt}. {live.index} is searchfit's" in advice
    assert f"DELETE /{live.index}/_alias/{site.name}" in advice
    with pytest.raises(SearchfitError, match=f"{live.index} is searchfit's"):
        site.rollback(dry_run=True)


def test_a_model_that_was_deployed_alone_outlasts_a_rollback_and_a_cleanup_with_no_folder(site):
    model_id = site.deploy().model_id
    site.create_source(corpus(2))
    live = site.deploy(index=site.name)
    assert rollback(site.client, None, site.name).undeployed is None
    found = find_leftovers(site.client, [site.name], open_record(site.client, None))
    assert (found.indexes, found.models, site.loaded()) == ([live.index], [], {model_id})
