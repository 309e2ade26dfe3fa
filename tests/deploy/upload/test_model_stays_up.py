import pytest

from deploy.cluster.calls import BREAKER_OPEN, ML, call
from deploy.upload.lifecycle import is_loaded
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus
from tests.cluster.web import Reply


def test_a_task_that_the_memory_breaker_failed_is_tried_again(site, ml_settings):
    def open_once(call):
        first = len(site.proxy.seen("_deploy")) == 1
        ml_settings({"jvm_heap_memory_threshold": 0 if first else None})
        return site.proxy.forward(call)

    site.proxy.on("_deploy", open_once, times=2)
    assert {site.deploy().model_id} == site.loaded()
    assert len(site.proxy.seen("_deploy")) > 1


def test_a_breaker_that_only_a_garbage_collection_closes_is_brought_to_one(site, monkeypatch):
    monkeypatch.setattr("deploy.cluster.calls.BREAKER_ATTEMPTS", 3)
    reads = []

    def open_until_collected(call):
        reads.append(len(site.proxy.seen("_cluster/settings")))
        return site.proxy.forward(call) if reads[-1] - reads[0] >= 8 else Reply.error(429, BREAKER_OPEN)

    site.proxy.on("_predict", open_until_collected, times=3)
    assert {site.deploy().model_id} == site.loaded()
    assert len(reads) == 3


def test_a_heap_that_is_full_of_garbage_is_waited_for(site, monkeypatch):
    monkeypatch.setattr("deploy.cluster.calls.BREAKER_PAUSE_SECONDS", 0)
    site.proxy.refuse("_cat/plugins", 429, "[parent] Data too large, data for [<http_request>]", times=20)
    assert {site.deploy().model_id} == site.loaded()


def test_a_task_that_is_already_running_is_waited_for(site):
    model_id = site.deploy().model_id
    loading = {"nodes": {"a": {"models": {model_id: {"model_state": "DEPLOYING"}}}}}
    site.proxy.calls.clear()
    site.proxy.on("profile", lambda _: Reply.of(loading), times=4)
    site.deploy()
    assert not site.proxy.seen(CHANGE)


def test_a_task_that_another_got_ahead_of_is_no_failure(site):
    site.proxy.on("_deploy", lambda sent: [site.proxy.forward(sent) for _ in range(2)][1])
    assert {site.deploy().model_id} == site.loaded()


def test_the_stored_state_is_not_trusted(site):
    model_id = site.deploy().model_id
    call(site.cluster, "POST", f"{ML}/models/{model_id}/_undeploy")
    site.proxy.rewrite(f"GET {ML}/models/{model_id}", lambda model: model | {"model_state": "DEPLOYED"})
    assert not is_loaded(site.client, model_id)
    assert site.deploy().min_cosine > 0.999


def test_a_second_model_is_refused_where_it_would_stop_the_first(site, exported_head):
    def fill(stats):
        for node in stats["nodes"].values():
            memory = node["jvm"]["mem"]
            memory["pools"]["old"]["last_gc_stats"] = {
                "used_in_bytes": memory["heap_max_in_bytes"] * 85 // 100
            }
        return stats

    site.deploy()
    site.proxy.rewrite("_nodes/stats", fill)
    site.deploy()
    site.use(exported_head("cls"))
    with pytest.raises(SearchfitError, match="more heap"):
        site.deploy(dry_run=True)


def test_the_old_model_stays_loaded_while_a_pipeline_of_the_users_names_it(site, exported_head):
    first = site.deploy(corpus(3), index=site.name).model_id
    theirs = {"processors": [{"text_embedding": {"model_id": first, "field_map": {"a": "b"}}}]}
    site.cluster.ingest.put_pipeline(id=f"{site.name}-theirs", body=theirs)
    site.use(exported_head("cls"))
    second = site.deploy(corpus(3), index=site.name).model_id
    assert site.loaded() == {first, second}
