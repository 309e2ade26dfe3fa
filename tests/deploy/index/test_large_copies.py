"""What a copy of millions of documents relies on, with pages made small."""

import json
import random
import threading
import time

import pytest

from deploy.cluster.calls import ATTEMPTS, BUSY_ATTEMPTS, ClusterError, retried
from deploy.index.bulk import THREADS, request_pool
from deploy.index.ledger import Ledger
from deploy.index.paging import PAGE_BYTES, corpus_pages, written
from deploy.index.plan import VECTORS, SearchPlan
from deploy.index.state import checkpoint
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus, weighted
from tests.cluster.web import Reply

REJECTED = {"type": "rejected_execution_exception", "reason": "the queue is full"}


def numbered(count):
    return [{"_id": str(n), "title": "", "text": f"comet {n}"} for n in range(count)]


def sent_ids(calls):
    return [json.loads(line)["index"]["_id"] for call in calls for line in call.body.splitlines()[::2]]


@pytest.mark.parametrize("shards", [0, THREADS + 1], ids=["corpus", "index"])
def test_a_stopped_copy_goes_on_from_where_it_was(site, monkeypatch, shards):
    monkeypatch.setattr("deploy.index.paging.PAGE", 10 if shards else 40)
    monkeypatch.setattr("deploy.index.reindex.SAVE_SECONDS", 0)
    documents = numbered(150)
    if shards:
        site.create_source(documents, settings={"number_of_shards": shards})
    site.proxy.on("_bulk", site.proxy.forward, times=2)
    site.proxy.on("_bulk", lambda call: site.proxy.forward(call) and Reply.error(500, "stopped"))
    with pytest.raises(SearchfitError, match="stopped"):
        site.deploy(None if shards else documents, index=site.name)
    done = sent_ids(site.proxy.seen("_bulk"))
    site.proxy.calls.clear()
    looked = []
    site.proxy.on("_mget._source=false", lambda call: looked.append(call) or site.proxy.forward(call), 99)
    assert site.deploy(None if shards else documents, index=site.name).documents == 150
    assert sorted(done + sent_ids(site.proxy.seen("_bulk"))) == sorted(it["_id"] for it in documents)
    read_again = {it["_id"] for call in looked for it in call.json()["docs"]}
    assert read_again.intersection(done) == set(done[80:])


def test_slices_are_sent_side_by_side_and_a_busy_cluster_is_waited_for(site):
    source = site.create_source(numbered(300))
    together = threading.Barrier(THREADS, timeout=60)

    def reject_all_but_one(call):
        first = b"".join(call.body.splitlines(keepends=True)[:2])
        answer = site.proxy.forward(type(call)(call.method, call.target, first)).json()
        rest = [{"index": {"_id": key, "status": 429, "error": REJECTED}} for key in sent_ids([call])[1:]]
        return Reply.of({"items": answer["items"] + rest})

    def reject_a_get(call):
        return Reply.of({"docs": [it | {"error": REJECTED} for it in call.json()["docs"]]})

    def reject_a_shard(_call):
        shards = {"total": 1, "successful": 0, "failures": [{"reason": REJECTED}]}
        return Reply.of({"timed_out": False, "_shards": shards})

    site.proxy.refuse("_bulk", 429, "too many requests", ATTEMPTS)
    site.proxy.on("_bulk", reject_all_but_one, ATTEMPTS)
    site.proxy.on("_bulk", site.proxy.forward)
    site.proxy.before("_bulk", together.wait, THREADS)
    site.proxy.on("_mget", reject_a_get, 2 * ATTEMPTS)
    site.proxy.on("preference=_shards", reject_a_shard, ATTEMPTS)
    site.deploy(index=site.name)
    assert not together.broken
    assert not any(rule.times for rule in site.proxy.rules)
    assert site.documents() == site.documents(source)


def test_a_cluster_that_stays_busy_is_given_up_on(site):
    site.proxy.refuse("_bulk", 429, "the disk is full", 1000)
    with pytest.raises(SearchfitError, match="the disk is full"):
        site.deploy(corpus(2), index=site.name)
    assert len(site.proxy.seen("_bulk")) == BUSY_ATTEMPTS


def test_one_refusal_holds_every_thread_back_and_the_end_of_the_job_frees_them(monkeypatch):
    monkeypatch.setattr("deploy.cluster.calls.FIRST_PAUSE_SECONDS", 1000)
    monkeypatch.setattr("deploy.cluster.calls.LONGEST_PAUSE_SECONDS", 1000)
    sent = []

    def refused():
        raise ClusterError("busy", 429)

    with request_pool() as threads:
        threads.start(retried, refused)
        # A request may slip through until the pause has begun.
        while not sent or sent[-1].done():
            sent.append(threads.start(retried, time.time))
            time.sleep(0.2)
    assert sent[-1].cancelled() or sent[-1].exception()


def test_pages_keep_to_the_window_and_cross_gaps(site, monkeypatch):
    monkeypatch.setattr("deploy.index.paging.LEAST_SPAN", 3)
    source = site.create_source(numbered(120), settings={"max_result_window": 7})
    site.cluster.bulk(index=source, body=[{"delete": {"_id": str(n)}} for n in range(20, 100)])
    pages = list(written(site.cluster, source, None, checkpoint(site.cluster, source), whole=False))
    assert [int(hit["_id"]) for page in pages for hit in page] == [*range(20), *range(100, 120)]
    assert max(map(len, pages)) == 7


def test_pages_of_large_documents_are_short(site, monkeypatch):
    large = [{"_id": str(n), "text": "x" * (PAGE_BYTES // 3)} for n in range(5)]
    assert [len(page) for page in corpus_pages(lambda: large)] == [2, 2, 1]
    monkeypatch.setattr("deploy.index.paging.PAGE_BYTES", 10_000)
    source = site.create_source([{"_id": str(n), "text": "x" * 3000} for n in range(70)])
    pages = written(site.cluster, source, None, checkpoint(site.cluster, source), whole=True)
    assert [len(page) for page in pages] == [64, 3, 3]


def test_quantising_builds_another_index_that_stays_so_until_told_otherwise(site):
    def encoder():
        (index,) = site.cluster.indices.get_mapping(index=site.name).values()
        method = index["mappings"]["properties"][VECTORS]["properties"]["knn"]["method"]
        return method.get("parameters", {}).get("encoder")

    with pytest.raises(SearchfitError, match="--quantise needs --index"):
        site.deploy(quantise=True)
    assert not site.proxy.seen(CHANGE)
    site.create_source()
    site.deploy(index=site.name)
    assert encoder() is None
    quantised = site.deploy(index=site.name, quantise=True)
    assert encoder() == {"name": "sq", "parameters": {"bits": 7}}
    assert site.search(corpus()[3]["text"], k=1)[0].id == "d3"
    assert site.deploy(index=site.name).index == quantised.index
    site.deploy(plan=SearchPlan(("text",), system=weighted(1.0, floor=0.5)), index=site.name)
    assert encoder()
    assert site.search(corpus()[3]["text"], mode="recommended")[0].id == "d3"
    site.deploy(plan=SearchPlan(("text",)), index=site.name, quantise=False)
    assert encoder() is None


def test_the_ledger_finds_exactly_the_deletes_without_reading_any_id(site, monkeypatch):
    monkeypatch.setattr("deploy.index.ledger.PARTS", 4)
    monkeypatch.setattr("deploy.index.ledger.RANGES_AT_ONCE", 3)
    source, chance = site.create_source(numbered(600), settings={"number_of_shards": 2}), random.Random(0)
    ledger, left, seen = Ledger(site.client, source), set(map(str, range(600))), None
    for deletes in (0, 1, 40, 300):
        gone = set(chance.sample(sorted(left), deletes))
        left -= gone
        lines = [{"delete": {"_id": key}} for key in gone]
        lines += [line for key in chance.sample(sorted(left), 30) for line in ({"index": {"_id": key}}, {})]
        site.cluster.bulk(index=source, body=lines)
        now = checkpoint(site.cluster, source)
        for hits in written(site.cluster, source, seen, now, whole=False):
            ledger.add(hits)
        site.proxy.calls.clear()
        found, seen = ledger.gone(now), now
        assert {hit["_id"] for hit in found} == gone
        assert {call.json()["size"] for call in site.proxy.calls} == {0}
        ledger.remove(found)
