import json

from deploy.cluster.calls import ML, call
from deploy.release.cleanup import find_leftovers, remove_leftovers
from deploy.release.record import open_record
from deploy.release.rollback import rollback
from deploy.release.status import KnownIds, status
from tests.cluster.site import CHANGE, corpus


def clean(site, **options):
    history = open_record(site.client, site.record)
    found = find_leftovers(site.client, history, **options)
    remove_leftovers(site.client, history, found)
    return found


def names(site, path):
    return set(call(site.cluster, "GET", path.format(f"{site.name}-*"))) - {f"{site.name}-searchfit"}


def test_status_finds_new_documents_bad_vectors_and_an_unloaded_model_and_deploy_mends_them(site):
    site.create_source(corpus(5))
    deployment = site.deploy(index=site.name)
    known = KnownIds(document["_id"] for document in corpus(5))
    fresh = status(site.client, site.record, known)
    assert (fresh.index, fresh.model_loaded, fresh.documents, fresh.advice) == (deployment.index, True, 5, ())

    site.cluster.index(index=site.name, id="blank", body={"text": "?!"})
    site.cluster.index(index=site.name, id="filled", body={})
    changes = {"filled": {}, "d0": {}, "d1": {"doc_as_upsert": True}}
    lines = [[{"update": {"_id": key}}, {"doc": {"title": "keel"}} | more] for key, more in changes.items()]
    site.cluster.bulk(index=site.name, body=[json.dumps(line) for pair in lines for line in pair])
    version = site.cluster.get(index=site.name, id="d0")["_version"]
    call(site.cluster, "POST", f"{ML}/models/{deployment.model_id}/_undeploy")
    site.proxy.calls.clear()
    worn = status(site.client, site.record, known)
    assert (worn.new_documents, worn.missing_vectors, worn.stale_vectors) == (2, 1, 2)
    assert (worn.model_loaded, worn.run_again, len(worn.advice)) == (False, True, 3)
    assert not site.proxy.seen(CHANGE)

    before = site.sources()
    again = site.deploy(index=site.name)
    assert (again.index, again.embedded_again) == (deployment.index, 3)
    assert status(site.client, site.record).advice == ()
    assert (site.sources(), site.cluster.get(index=site.name, id="d0")["_version"]) == (before, version)


def test_status_tells_of_writes_that_the_alias_has_missed(site):
    source = site.create_source(corpus(2), aliased=False)
    assert "Nothing" in status(site.client, site.record).advice[0]
    site.deploy(index=source)
    site.cluster.delete(index=source, id="d0")
    (advice,) = status(site.client, site.record).advice
    assert f"1 writes to {source} have not reached" in advice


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
    assert names(site, "/_ingest/pipeline/{}") == names(site, "/_search/pipeline/{}") == {second.index}
    assert (set(site.models()), len(site.sources())) == ({second.model_id}, 5)


def test_cleanup_drops_the_rollback_when_told_but_never_the_only_copy_of_a_write(site, exported_head):
    first = site.deploy(corpus(2), index=site.name)
    site.use(exported_head("cls"))
    second = site.deploy(corpus(2), index=site.name)
    assert clean(site, keep_rollback=False).models == [first.model_id]
    site.cluster.index(index=site.name, id="theirs", body={"text": "keel"})
    site.cluster.indices.delete_alias(index=second.index, name=site.name)
    found = clean(site, keep_rollback=False)
    assert found.listing() == [f"stored search /_scripts/{site.name}-searchfit"]
    assert found.kept == {second.index: "it holds writes that no other index has"}
