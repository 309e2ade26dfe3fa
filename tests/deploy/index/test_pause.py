"""The pause of writes around a switch, and the lease that keeps other commands out."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from deploy.cluster import lease as leases
from deploy.cluster.calls import ClusterError, call, call_once, send, wait_for
from deploy.cluster.lease import PREFIX, lease
from deploy.cluster.records import delete_record, read_records, record_request
from deploy.index.pausing import drain_writes
from searchfit_core.errors import SearchfitError
from tests.cluster.site import corpus
from tests.cluster.web import Reply

PAUSE_SETTINGS = ("number_of_replicas", "auto_expand_replicas", "write.wait_for", "routing.", "blocks.")


def pause_settings(site, index):
    return {
        key: it
        for key, it in site.settings(index).items()
        if key.removeprefix("index.").startswith(PAUSE_SETTINGS)
    }


@pytest.fixture
def waiting(site):
    """Sends bulk actions to the alias, and gives a future of their statuses once they wait."""

    def statuses(lines):
        items = site.cluster.bulk(index=site.name, body=lines)["items"]
        return [result["status"] for item in items for result in item.values()]

    def start(*lines):
        future = pool.submit(statuses, list(lines))
        tasks = "/_tasks?detailed=true&actions=indices:data/write/bulk*"
        wait_for(
            lambda: "waiting_for_retry" in json.dumps(call(site.cluster, "GET", tasks)), 30, "No write waits."
        )
        return future

    with ThreadPoolExecutor() as pool:
        yield start


def around_the_move(site, before, after):
    def move(call):
        before()
        reply = site.proxy.forward(call)
        after()
        return reply

    site.proxy.on("POST /_aliases", move)


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("deploy", {"number_of_replicas": 0}),
        ("deploy", {"auto_expand_replicas": "0-all"}),
        ("rollback", {"number_of_replicas": 2}),
    ],
)
def test_a_write_just_after_the_move_waits_and_starts_from_the_one_just_before(
    site, waiting, command, settings
):
    source = site.create_source(corpus(4), settings=settings)
    usual, futures = pause_settings(site, source), []
    if command == "rollback":
        site.deploy(index=site.name)
    external = {"index": site.name, "version_type": "external"}

    def before():
        site.cluster.update(index=site.name, id="d0", body={"doc": {"access": "admins"}})
        site.cluster.index(index=site.name, id="new", body={"text": "keel"})
        site.cluster.delete(index=site.name, id="d1")
        site.cluster.index(id="d2", body={"text": "mast"}, version=2000, **external)
        site.cluster.delete(id="d3", version=50, **external)

    def after():
        lines = [
            line for key in ("d0", "new", "d1") for line in ({"update": {"_id": key}}, {"doc": {"seen": 1}})
        ]
        for key, version in (("d2", 1999), ("d3", 49)):
            lines += [
                {"index": {"_id": key, "version": version, "version_type": "external"}},
                {"text": "old"},
            ]
        futures.append(waiting(*lines))
        assert site.cluster.count(index=site.name)["count"]

    around_the_move(site, before, after)
    site.rollback() if command == "rollback" else site.deploy(index=site.name)
    assert futures[0].result() == [200, 200, 404, 409, 409]
    documents = site.documents()
    assert (documents["d0"]["access"], documents["d0"]["seen"]) == ("admins", 1)
    assert (documents["new"], documents["d2"]["text"]) == ({"_id": "new", "text": "keel", "seen": 1}, "mast")
    assert set(documents) == {"d0", "d2", "new"}
    assert pause_settings(site, site.served()) == pause_settings(site, source) == usual


def test_if_the_last_writes_cannot_be_carried_the_alias_goes_back_and_no_waiting_write_is_acknowledged(
    site, waiting, caplog
):
    source, futures = site.create_source(corpus(2)), []

    def after():
        futures.append(waiting({"index": {"_id": "waited"}}, {"text": "keel"}))
        site.cluster.index(index=site.name, id="d1", body={"text": "boom"}, wait_for_active_shards=1)
        site.proxy.refuse("_bulk", 500, "broken", times=2)

    around_the_move(site, lambda: site.cluster.index(index=source, id="last", body={"text": "mast"}), after)
    with pytest.raises(SearchfitError, match="broken"):
        site.deploy(index=site.name)
    assert (site.served(), futures[0].result()) == (source, [429])
    assert "acknowledged write: d1." in caplog.text
    site.cluster.index(index=site.name, id="d1", body={"text": "boom"})
    live = site.deploy(index=site.name).index
    assert (set(site.sources()), pause_settings(site, live)) == (
        {"d0", "d1", "last"},
        pause_settings(site, source),
    )
    assert len(site.cluster.indices.get(index=f"{site.name}-*")) == 2


@pytest.mark.parametrize("moment", ["before the move", "after the move", "while lifting"])
def test_ctrl_c_lifts_the_pause_and_loses_nothing(site, moment):
    source = site.create_source(corpus(2))

    def interrupt(call=None):
        process.send_signal(signal.SIGINT)
        time.sleep(0.3)

    def before():
        site.cluster.delete(index=source, id="d0")
        if moment == "before the move":
            interrupt()

    def after():
        if moment == "after the move":
            interrupt()
        elif moment == "while lifting":
            site.proxy.on("PUT .*/_settings", interrupt)

    around_the_move(site, before, after)
    process = site.process("deploy")
    assert "KeyboardInterrupt" in process.communicate()[1]
    assert pause_settings(site, site.served()) == pause_settings(site, source)
    assert set(site.sources()) == {"d1"}


def test_after_a_kill_status_names_the_pause_and_the_same_command_lifts_it(site, waiting):
    site.create_source(corpus(2))
    site.killed_after("deploy", "POST /_aliases")
    future = waiting({"delete": {"_id": "d0"}})
    found = site.status()
    assert (found.ok, f"writes to {site.served()} paused" in found.advice[0]) == (False, True)
    site.deploy(index=site.name)
    assert (future.result(), set(site.sources()), site.status().ok) == ([200], {"d1"}, True)


def test_a_deployment_after_a_killed_rollback_gives_the_old_index_its_settings_back(site):
    source = site.create_source(corpus(2), settings={"number_of_replicas": 0})
    usual, live = site.settings(source), site.deploy(index=site.name).index
    site.cluster.index(index=site.name, id="added", body={"text": "keel"})
    site.killed_after("rollback", f"PUT /{source}/_settings", skipping=2)
    assert site.settings(source) != usual
    assert site.deploy(index=site.name).index == live
    assert (site.settings(source), site.status().ok) == (usual, True)
    site.cluster.delete(index=site.name, id="added")
    site.rollback()
    assert set(site.sources()) == {"d0", "d1"}


def test_where_writes_cannot_wait_none_is_refused_without_a_yes(site):
    source, statuses = site.create_source(corpus(2)), []
    usual = site.settings(source)

    def no_hold(call):
        return (
            Reply.error(400, "not allowed") if b"wait_for_active" in call.body else site.proxy.forward(call)
        )

    def write():
        statuses.append(site.cluster.index(index=site.name, id="late", body={}, ignore=403).get("status"))

    site.proxy.on("PUT .*/_settings", no_hold, times=100)
    with pytest.raises(SearchfitError, match="no write was refused"):
        site.deploy(index=site.name, confirm=lambda _: False)
    assert not site.proxy.seen("_bulk|PUT /.*-v1/")
    site.proxy.before("POST /_aliases", write)
    site.deploy(index=site.name, confirm=lambda question: "403" in question)
    assert (statuses, site.settings(source), set(site.sources())) == ([403], usual, {"d0", "d1"})


def test_a_write_at_the_same_version_is_not_undone_when_vectors_are_mended(site):
    site.create_source(corpus(1))
    site.deploy(index=site.name)
    site.cluster.bulk(index=site.name, body=[{"update": {"_id": "d0"}}, {"doc": {"text": "stale"}}])
    same = {"index": site.name, "id": "d0", "version": 2, "version_type": "external_gte"}
    site.proxy.before("PUT .*/_settings", lambda: site.cluster.index(body={"text": "newer"}, **same))
    assert site.deploy(index=site.name).embedded_again == 0
    assert site.documents()["d0"]["text"] == "newer"


def test_a_second_run_cannot_create_the_same_alias_meanwhile(site):
    faults = []

    def second():
        with pytest.raises(SearchfitError, match=r"`searchfit deploy` on .* is at work") as caught:
            site.deploy(corpus(3, seed=1), index=site.name)
        faults.append(caught.value)

    site.proxy.before("POST /_aliases", second)
    live = site.deploy(corpus(2), index=site.name)
    assert (len(faults), site.served()) == (1, live.index)


def test_the_lease_of_a_dead_machine_is_taken_over_and_its_command_can_change_nothing_more(site, monkeypatch):
    monkeypatch.setattr(leases, "DEAD_AFTER_SECONDS", 0.5)
    dead = record_request(
        PREFIX + site.name, {"names": [site.name], "command": "deploy", "host": "far", "count": 9}
    )
    send(site.cluster, dead)
    with lease(site.client, [site.name], "deploy"):
        ((own, _),) = (
            (key, it)
            for key, it in read_records(site.cluster, f"{PREFIX}*").items()
            if site.name in it["names"]
        )
        assert own != PREFIX + site.name
        delete_record(site.cluster, own)
        time.sleep(0.3)
        with pytest.raises(SearchfitError, match="another took over"):
            call_once(site.client, "PUT", f"/{site.name}")
    with pytest.raises(ClusterError, match="404"):
        call(site.cluster, "GET", f"/{site.name}")


def test_a_write_that_waits_on_another_node_is_not_waited_for(site, monkeypatch):
    monkeypatch.setattr("deploy.index.pausing.LONGEST_DRAIN_SECONDS", 0)
    shard = {"action": "indices:data/write/bulk[s]", "description": "requests[1], index[new][0]"}
    tasks = [
        {"node": "a", "id": 1, "description": "requests[1], indices[shop]"},
        {"node": "a", "id": 2, "parent_task_id": "a:1", "status": {"phase": "rerouted"}} | shard,
        {"node": "b", "id": 1, "parent_task_id": "a:2", "status": {"phase": "waiting_for_retry"}} | shard,
    ]
    site.proxy.on("GET /_tasks", lambda _: Reply.of({"tasks": tasks}), times=100)
    drain_writes(site.client, ["shop", "old"], held_on="new")
    tasks.append({"node": "a", "id": 3, "description": "index {[shop][7], source[{}]}"})
    with pytest.raises(SearchfitError, match="under way"):
        drain_writes(site.client, ["shop", "old"], held_on="new")
