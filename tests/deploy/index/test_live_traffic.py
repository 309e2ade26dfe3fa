"""Writes that arrive while an alias moves."""

import pytest

from deploy.release.rollback import rollback
from deploy.upload.package import CHUNK_BYTES
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus


def test_a_deployment_killed_after_each_change_is_finished_by_the_next(site, exported_head):
    site.use(exported_head(), CHUNK_BYTES + 1)
    source = site.create_source(corpus(70))
    done = set()

    def kill_after_a_new_change(call):
        reply = site.proxy.forward(call)
        if (change := (call.path, call.body)) not in done and not call.path.endswith("-record"):
            done.add(change)
            process.kill()
            process.wait()
            return None
        return reply

    site.proxy.on(CHANGE, kill_after_a_new_change, times=1000)
    for _ in range(30):
        process = site.process("deploy")
        if process.wait() >= 0:
            break
        assert site.cluster.count(index=site.name)["count"] == 70
    assert process.returncode == 0
    assert len(done) >= 12
    assert [model["model_state"] for model in site.models().values()] == ["DEPLOYED"]
    assert set(site.cluster.indices.get(index=f"{site.name}-*")) == {source, site.served()}
    assert site.documents() == site.documents(source)
    assert (len(site.proxy.seen("upload_chunk")), len(site.proxy.seen("_bulk"))) == (2, 2)
    site.proxy.rules.clear()
    assert rollback(site.client, site.record).index == source


@pytest.mark.parametrize("moment", ["_bulk", "POST /_aliases"])
def test_writes_during_a_deployment_reach_the_new_index(site, moment):
    source = site.create_source(settings={"number_of_shards": 2, "gc_deletes": "0s"})
    site.cluster.index(index=source, id="d3", version=9, version_type="external", body={"text": "ninth"})

    def write():
        site.cluster.index(index=site.name, id="added", body={"text": "a late comet"})
        site.cluster.index(index=site.name, id="d1", body={"text": "rewritten"})
        site.cluster.delete(index=site.name, id="d2")
        site.cluster.delete(index=site.name, id="d3", refresh=True)
        site.cluster.index(index=site.name, id="d3", body={"text": "made again"})

    site.proxy.before(moment, write)
    assert site.deploy(index=site.name).writes_carried == 5
    assert site.served() != source
    assert site.documents() == site.documents(source)
    assert site.search("rewritten", k=1)[0].id == "d1"


def test_the_outgoing_index_embeds_nothing_as_the_alias_moves_and_again_afterwards(site, exported_head):
    site.create_source(corpus(3))
    first = site.deploy(index=site.name)
    site.use(exported_head("cls"))
    seen = []

    def write():
        site.cluster.index(index=site.name, id="late", body={"text": "rudder"})
        seen.append(site.vectors("late"))

    site.proxy.before("POST /_aliases", write)
    site.deploy(index=site.name)
    assert seen == [[]]
    assert site.vectors("late")
    assert rollback(site.client, site.record).index == first.index
    assert site.vectors("late")


@pytest.mark.parametrize("moment", ["_bulk", "POST /_aliases"])
def test_a_corpus_does_not_replace_an_index_that_took_writes_meanwhile(site, moment):
    first = site.deploy(corpus(3), index=site.name)
    site.proxy.before(moment, lambda: site.cluster.index(index=site.name, id="theirs", body={"text": "keel"}))
    with pytest.raises(SearchfitError, match="took writes while"):
        site.deploy(corpus(2), index=site.name)
    assert site.served() == first.index
    assert set(site.sources()) == {"d0", "d1", "d2", "theirs"}


def test_lost_answers_while_going_live_change_nothing(site):
    source = site.create_source()
    for step in (r"PUT /[\w-]+$", "_bulk", "POST /_aliases"):
        site.proxy.lose_answer(step)
    assert site.deploy(index=site.name).index == site.served()
    assert site.documents() == site.documents(source)


def test_emptying_the_old_index_does_not_empty_the_live_one(site):
    source = site.create_source()
    site.deploy(index=site.name)
    site.cluster.delete_by_query(index=source, body={"query": {"match_all": {}}})
    assert site.deploy(index=site.name).documents == 12


def test_a_concrete_index_gets_an_alias_beside_it_that_follows_it_on_each_deploy(site):
    source = site.create_source(aliased=False)
    first = site.deploy(index=source)
    assert first.alias == f"{source}-live"
    for text in ("once", "twice"):
        site.cluster.index(index=source, id="late", body={"text": text})
        assert site.deploy(index=source).index == first.index
        assert site.documents(first.alias) == site.documents(source)
    assert site.search("twice", k=1, index=source)[0].id == "late"
    site.cluster.index(index=first.alias, id="theirs", body={"text": "through the alias"})
    with pytest.raises(SearchfitError, match=f"--index {first.alias}"):
        site.deploy(index=source)


def test_an_alias_that_someone_else_moved_meanwhile_is_left_to_them(site):
    source, other = site.create_source(), f"{site.name}-other"
    site.cluster.indices.create(index=other)
    actions = [
        {"remove": {"index": source, "alias": site.name}},
        {"add": {"index": other, "alias": site.name}},
    ]
    site.proxy.before(
        "POST /_aliases", lambda: site.cluster.indices.update_aliases(body={"actions": actions})
    )
    with pytest.raises(SearchfitError, match="_aliases"):
        site.deploy(index=site.name)
    assert site.served() == other


def test_a_rollback_carries_a_document_that_the_old_index_remembers_deleting(site):
    source = site.create_source()
    site.cluster.delete(index=source, id="d1")
    site.deploy(index=site.name)
    for key in ("d1", "new"):
        site.cluster.index(index=site.name, id=key, body={"text": "a comet returns"})
    rollback(site.client, site.record)
    assert {"d1", "new"} <= set(site.documents())
