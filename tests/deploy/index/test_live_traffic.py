import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from deploy.index.plan import VECTORS
from deploy.index.searching import search_cluster
from deploy.release.deployment import rollback
from deploy.release.status import status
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


class Application:
    """Writes, deletes and searches through the alias without pause, and remembers what it should hold."""

    def __init__(self, site):
        self.site, self.expected, self.body = site, site.sources(), {"query": {"match": {"text": "baking"}}}
        self.counts = Counter()

    def write(self, chance):
        key, cluster = f"k{chance.randrange(25)}", self.site.cluster
        if key in self.expected and chance.random() < 0.3:
            # It is not found if it was made just before the switch and is not carried over yet.
            cluster.delete(index=self.site.name, id=key, ignore=404)
            del self.expected[key]
        else:
            document = {"text": f"comet {chance.random()}"}
            self.counts[cluster.index(index=self.site.name, id=key, body=document)["_index"]] += 1
            self.expected[key] = json.dumps(document)

    def search(self, _chance):
        assert self.site.cluster.search(index=self.site.name, body=self.body)["hits"]["hits"]
        self.counts["searches"] += 1

    @contextmanager
    def running(self):
        done = threading.Event()

        def repeat(action):
            chance = random.Random(0)
            while not done.wait(0.03):
                action(chance)

        with ThreadPoolExecutor() as pool:
            loops = [pool.submit(repeat, action) for action in (self.write, self.search)]
            try:
                yield
            finally:
                done.set()
            for loop in loops:
                loop.result()
        assert self.site.sources() == self.expected


def deploy_process(site):
    return subprocess.Popen([sys.executable, "-c", DEPLOY, site.proxy.url, site.folder, site.name])


def killed_after(site, moment):
    def kill(call):
        site.proxy.forward(call)
        process.kill()

    site.proxy.on(moment, kill)
    process = deploy_process(site)
    assert process.wait() < 0


def test_no_request_fails_and_no_write_is_lost_through_deployments_kills_and_rollbacks(site, exported_head):
    source = site.create_source()
    application = Application(site)
    keyword = application.body
    with application.running():
        killed_after(site, "POST /_aliases")
        first = site.deploy(index=site.name)
        application.body = first.hybrid_query
        site.use(exported_head("cls"))
        killed_after(site, "_deploy")
        killed_after(site, "POST /_aliases")
        second = site.deploy(index=site.name)
    assert (status(site.client, site.record).advice, site.loaded()) == ((), {second.model_id})
    with application.running():
        assert rollback(site.client, site.record).index == first.index
    assert status(site.client, site.record).advice == ()
    application.body = keyword
    with application.running():
        assert rollback(site.client, site.record).index == source
    assert VECTORS not in site.cluster.indices.get_mapping(index=source)[source]["mappings"]["properties"]
    assert set(application.counts) == {source, first.index, second.index, "searches"}
    assert not site.loaded()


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
        process = deploy_process(site)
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
        for key in ("d1", "d1", "d1", "d2", "d2", "d2", "d4"):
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
    assert documents["d4"]["text"] == "before"


@pytest.mark.parametrize(("last", "left"), [("d2", {"d0", "d1"}), ("d1", {"d0", "d2"})])
def test_a_document_that_is_deleted_and_made_again_around_the_switch_is_there_until_deleted(site, last, left):
    site.create_source(corpus(3))
    site.proxy.before("_bulk", lambda: site.cluster.delete(index=site.name, id="d1"))

    def switch(call):
        site.cluster.index(index=site.name, id="d1", body={"text": "made again"})
        reply = site.proxy.forward(call)
        site.cluster.delete(index=site.name, id=last, ignore=404)
        return reply

    site.proxy.on("POST /_aliases", switch)
    site.deploy(index=site.name)
    assert set(site.sources()) == left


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


def test_a_corpus_does_not_replace_an_index_that_took_writes_meanwhile(site):
    first = site.deploy(corpus(3), index=site.name)
    site.proxy.before(
        "_bulk", lambda: site.cluster.index(index=site.name, id="theirs", body={"text": "keel"})
    )
    with pytest.raises(SearchfitError, match="took writes while"):
        site.deploy(corpus(2), index=site.name)
    assert site.served() == first.index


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


def test_a_delete_that_comes_just_before_a_late_copy_is_not_undone(site):
    site.create_source()

    def write_and_then_delete():
        site.cluster.index(index=site.name, id="late", body={"text": "a late comet"})
        site.proxy.on("_bulk", delete_before_the_copy, times=10)

    def delete_before_the_copy(call):
        if b"a late comet" in call.body:
            deleted.append(site.cluster.delete(index=site.name, id="late", ignore=404)["result"])
        return site.proxy.forward(call)

    deleted = []
    site.proxy.before("POST /_aliases", write_and_then_delete)
    site.deploy(index=site.name)
    assert deleted == ["not_found"]
    assert "late" not in site.documents()


def test_a_rollback_carries_a_document_that_the_old_index_remembers_deleting(site):
    source = site.create_source()
    site.cluster.delete(index=source, id="d1")
    site.deploy(index=site.name)
    for key in ("d1", "new"):
        site.cluster.index(index=site.name, id=key, body={"text": "a comet returns"})
    rollback(site.client, site.record)
    assert {"d1", "new"} <= set(site.documents())


def delete_memory(site, index):
    return site.cluster.indices.get_settings(index=index)[index]["settings"]["index"].get("gc_deletes")


@pytest.mark.parametrize("memory", [None, "2h"])
def test_a_delete_from_before_the_deployment_does_not_stop_a_write_at_the_rollback(site, memory):
    source = site.create_source(settings={"gc_deletes": memory})
    site.cluster.delete(index=source, id="d1")
    site.deploy(index=site.name)

    def switch(call):
        site.cluster.index(index=site.name, id="d1", body={"text": "a comet returns"})
        reply = site.proxy.forward(call)
        site.cluster.index(index=site.name, id="other", body={"text": "keel"})
        return reply

    site.proxy.on("POST /_aliases", switch)
    rollback(site.client, site.record)
    assert {"d1", "other"} <= set(site.documents())
    assert delete_memory(site, source) == memory


@pytest.mark.parametrize("another_model", [False, True])
def test_a_delete_stands_though_a_stopped_deployment_is_finished_much_later(
    site, exported_head, another_model
):
    site.create_source(settings={"gc_deletes": "1ms"})
    site.proxy.before(
        "POST /_aliases", lambda: site.cluster.index(index=site.name, id="late", body={"text": "a comet"})
    )
    site.proxy.refuse("GET /_tasks", 500, "lost")
    with pytest.raises(SearchfitError, match="_tasks"):
        site.deploy(index=site.name)
    stopped = site.served()
    site.cluster.delete(index=site.name, id="late", ignore=404)
    time.sleep(0.5)
    if another_model:
        site.use(exported_head("cls"))
    site.deploy(index=site.name)
    assert "late" not in site.documents()
    assert delete_memory(site, stopped) == delete_memory(site, site.served()) == "1ms"


def test_a_user_who_may_not_change_the_old_indexs_settings_rolls_back_with_a_warning(site, caplog):
    source = site.create_source()
    site.deploy(index=site.name)
    site.cluster.index(index=site.name, id="new", body={"text": "keel"})
    site.proxy.refuse(f"PUT /{source}/_settings", 403, "no permissions", times=10)
    assert rollback(site.client, site.record).index == source
    assert "new" in site.documents()
    assert "index.gc_deletes" in caplog.text
