import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from deploy.index.searching import search_cluster
from deploy.release.deployment import rollback
from deploy.upload.package import CHUNK_BYTES
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus

DEPLOY = """
import sys
from pathlib import Path
from opensearchpy import OpenSearch
from deploy.index.plan import SearchPlan
from deploy.release.deployment import release
from deploy.release.settings import DeploySettings

url, folder, name = sys.argv[1:]
files = Path(folder, "export"), Path(folder, "deployment.json")
release(OpenSearch(url), *files, DeploySettings(index=name), SearchPlan(("title", "text")), None, bool)
"""


@contextmanager
def querying(site, body):
    """Search the alias without pause for the length of the block, and fail on an error or an empty answer."""
    done = threading.Event()

    def ask():
        indexes = set()
        for last in iter(done.is_set, None):
            indexes.add(site.cluster.search(index=site.name, body=body)["hits"]["hits"][0]["_index"])
            if last:
                return indexes
            done.wait(0.02)
        return None

    with ThreadPoolExecutor() as pool:
        answers = pool.submit(ask)
        try:
            yield
        finally:
            done.set()
        assert len(answers.result()) > 1


def test_searches_never_fail_through_deployments_and_rollbacks(site, exported_head, monkeypatch):
    monkeypatch.setattr("deploy.release.rollback.DRAIN_SECONDS", 1)
    source = site.create_source()
    with querying(site, {"query": {"match": {"text": "baking"}}}):
        first = site.deploy(index=site.name)
        site.use(exported_head("cls"))
        with querying(site, first.hybrid_query):
            second = site.deploy(index=site.name)
            undone = rollback(site.client, site.record)
        assert (undone.model_id, undone.undeployed, site.served()) == (
            first.model_id,
            second.model_id,
            first.index,
        )
        assert rollback(site.client, site.record).undeployed == first.model_id
    assert site.served() == source
    assert {model["model_state"] for model in site.models().values()} == {"UNDEPLOYED"}
    with pytest.raises(SearchfitError, match="lists no deployment"):
        rollback(site.client, site.record)


def test_a_deployment_killed_after_each_change_is_finished_by_the_next(site, exported_head):
    site.use(exported_head(), CHUNK_BYTES + 1)
    source = site.create_source(corpus(70))
    done = set()

    def kill_after_a_new_change(call):
        reply = site.proxy.forward(call)
        if (change := (call.path, call.body)) not in done:
            done.add(change)
            process.kill()
            process.wait()
            return None
        return reply

    site.proxy.on(CHANGE, kill_after_a_new_change, times=1000)
    for _ in range(20):
        process = subprocess.Popen([sys.executable, "-c", DEPLOY, site.proxy.url, site.folder, site.name])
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
    assert search_cluster(site.client, site.record, "rewritten", k=1)[0].id == "d1"


def test_writes_after_the_switch_win_over_those_just_before_it(site):
    site.create_source()

    def switch(call):
        for key in ("d1", "d1", "d1", "d2"):
            site.cluster.index(index=site.name, id=key, body={"text": "before"})
        site.cluster.delete(index=site.name, id="d3")
        reply = site.proxy.forward(call)
        for key in ("d1", "d3", "added"):
            site.cluster.index(index=site.name, id=key, body={"text": "after"})
        site.cluster.delete(index=site.name, id="d2")
        return reply

    site.proxy.on("POST /_aliases", switch)
    site.deploy(index=site.name)
    documents = site.documents()
    assert [documents[key]["text"] for key in ("d1", "d3", "added")] == ["after"] * 3
    assert "d2" not in documents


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
    assert search_cluster(site.client, site.record, "twice", k=1, index=source)[0].id == "late"
    site.cluster.index(index=first.alias, id="theirs", body={"text": "through the alias"})
    with pytest.raises(SearchfitError, match=f"--index {first.alias}"):
        site.deploy(index=source)


def test_a_rollback_reports_and_keeps_the_writes_that_it_leaves_behind(site):
    source = site.create_source()
    first = site.deploy(index=site.name)
    site.cluster.index(index=site.name, id="theirs", body={"text": "written since"})
    undone = rollback(site.client, site.record)
    assert (undone.index, undone.left_index, undone.writes_left_behind) == (source, first.index, 1)
    assert site.deploy(index=site.name).index != first.index
    assert "theirs" in site.documents(first.index)


def test_a_rollback_keeps_a_model_that_another_alias_needs(site):
    site.deploy(corpus(), index=f"{site.name}-other")
    site.deploy(corpus(), index=site.name)
    assert rollback(site.client, site.record).undeployed is None
    assert not site.cluster.indices.exists(index=site.name)
    assert search_cluster(site.client, site.record, "comet")


def test_a_rollback_without_an_index_restores_the_model(site, exported_head):
    first = site.deploy().model_id
    site.use(exported_head("cls"))
    second = site.deploy().model_id
    assert rollback(site.client, site.record).model_id == first
    states = {key: model["model_state"] for key, model in site.models().items()}
    assert states == {first: "DEPLOYED", second: "UNDEPLOYED"}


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


def test_the_guides_reindex_brings_back_what_a_rollback_left(site):
    source = site.create_source()
    outgoing = site.deploy(index=site.name).index
    for key in ("added", "d1"):
        site.cluster.index(index=site.name, id=key, body={"text": "written since"})
    rollback(site.client, site.record)
    guide = (Path(__file__).parents[3] / "docs/deployment.md").read_text()
    body = guide.split("POST /_reindex")[1].split("```")[0]
    site.cluster.reindex(body=body.replace("OUTGOING", outgoing).replace("PREVIOUS", source))
    assert site.documents() == site.documents(outgoing)
