"""Every kind of write, through deployments, rollbacks, races and kills, against a model of the index."""

import json
import random
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from deploy.cluster.calls import ClusterError, call_once
from deploy.index.plan import VECTORS
from tests.cluster.site import DEFAULT

WRITERS, KEYS = 4, 6
COUNTING = {"source": "ctx._source.count = (ctx._source.count ?: 0) + 1"}


class Writer:
    """Writes its own few documents and one that all share, and keeps what was acknowledged."""

    def __init__(self, site, number):
        self.site, self.number, self.chance = site, number, random.Random(number)
        self.documents, self.versions, self.shared, self.clock = {}, {}, 0, 1000
        self.answers = Counter()

    def step(self):
        self.clock += self.chance.randrange(1, 5)
        kinds = (self.index, self.delete, self.update, self.update, self.update, self.external, self.share)
        self.chance.choice(kinds)(f"w{self.number}-{self.chance.randrange(KEYS)}")

    def index(self, key):
        document = {"text": f"comet {self.clock}"}
        assert self.send("index", key, document) in (200, 201)
        self.documents[key] = document

    def delete(self, key):
        assert self.send("delete", key) == (200 if self.documents.pop(key, None) else 404)

    def update(self, key):
        old, part = self.documents.get(key), {f"part{self.chance.randrange(3)}": self.clock}
        counted = old and old | {"count": old.get("count", 0) + 1}
        body, new = self.chance.choice(
            [
                ({"doc": part}, old and old | part),
                ({"doc": part, "doc_as_upsert": True}, (old or {}) | part),
                ({"script": COUNTING}, counted),
                ({"script": COUNTING, "upsert": part}, counted or part),
            ]
        )
        bulk = self.chance.random() < 0.5
        status = self.send("update", key, body, bulk=bulk)
        if status in (200, 201):
            assert new
            self.documents[key] = new
        else:  # A single `_update` reads its document before it waits, so it can find that it has changed.
            assert (status == 404 and not new) or (status in (404, 409) and not bulk)

    def external(self, key):
        """Now and then an old version arrives late, and must be refused."""
        key, version = f"{key}-versioned", self.clock
        if key in self.documents and self.chance.random() < 0.3:
            assert self.send("index", key, {"text": "late"}, version=self.versions[key] - 1) == 409
        elif self.chance.random() < 0.3:
            assert self.send("delete", key, version=version) == (
                200 if self.documents.pop(key, None) else 404
            )
        else:
            assert self.send("index", key, {"text": f"mast {version}"}, version=version) in (200, 201)
            self.documents[key], self.versions[key] = {"text": f"mast {version}"}, version

    def share(self, _key):
        status = self.send("update", "shared", {"script": COUNTING})
        assert status in (200, 409)
        self.shared += status == 200

    def send(self, operation, key, body=None, *, version=None, bulk=None):
        options = {"version": version, "version_type": "external"} if version else {}
        if self.chance.random() < 0.5 if bulk is None else bulk:
            lines = [{operation: {"_id": key} | options}, *([body] if body else [])]
            data = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
            (item,) = call_once(self.site.cluster, "POST", f"/{self.site.name}/_bulk", data)["items"]
            index, status = item[operation]["_index"], item[operation]["status"]
        else:
            method, route = {
                "index": ("PUT", "_doc"),
                "delete": ("DELETE", "_doc"),
                "update": ("POST", "_update"),
            }[operation]
            query = "&".join(f"{name}={value}" for name, value in options.items())
            try:
                answer = call_once(
                    self.site.cluster, method, f"/{self.site.name}/{route}/{key}?{query}", body
                )
                index, status = answer["_index"], 200
            except ClusterError as error:
                index, status = None, error.status
        self.answers[index] += 1
        return status


class Application:
    def __init__(self, site):
        self.site, self.initial = site, site.sources()
        self.writers = [Writer(site, number) for number in range(WRITERS)]

    def search(self):
        assert self.site.cluster.search(index=self.site.name, body={"query": {"match": {"text": "baking"}}})[
            "hits"
        ]["hits"]

    @contextmanager
    def running(self):
        done = threading.Event()

        def repeat(action):
            while not done.wait(0.05):
                action()

        with ThreadPoolExecutor(WRITERS + 1) as pool:
            loops = [
                pool.submit(repeat, action) for action in (self.search, *(it.step for it in self.writers))
            ]
            try:
                yield
            finally:
                done.set()
            for loop in loops:
                loop.result()
        self.check()

    def check(self):
        model = {"shared": {"count": sum(writer.shared for writer in self.writers)}}
        for writer in self.writers:
            model |= writer.documents
            for key in writer.versions.keys() & writer.documents.keys():
                assert self.site.cluster.get(index=self.site.name, id=key)["_version"] == writer.versions[key]
        expected = {key: json.dumps(document, sort_keys=True) for key, document in model.items()}
        assert self.site.sources() == self.initial | expected


def race(site, command, folders):
    """Exactly one of two commands that start together does the work."""
    processes = [site.process(command, folder) for folder in folders]
    errors = [process.communicate()[1] for process in processes]
    assert sorted(process.returncode for process in processes) == [0, 1], errors
    assert "is at work on this alias" in "".join(errors)


def test_the_index_equals_the_acknowledged_writes(site, exported_head, tmp_path_factory):
    site.plan = replace(site.plan, system=DEFAULT)
    source = site.create_source(settings={"number_of_shards": 2})
    site.cluster.index(index=source, id="shared", body={"count": 0})
    usual, application = site.settings(source), Application(site)
    with application.running():
        site.killed_after("deploy", "POST /_aliases")
        first = site.deploy(index=site.name)
    site.use(exported_head("cls"))
    with application.running():
        site.killed_after("deploy", "PUT .*/_settings", skipping=3)
        copy = shutil.copytree(site.folder, tmp_path_factory.mktemp("copy") / "run")
        race(site, "deploy", [site.folder, copy])
    second = site.served()
    with application.running():
        site.killed_after("rollback", "POST /_aliases")
        site.killed_after("rollback", "PUT .*/_settings")
        assert site.process("rollback").wait() == 0
    assert site.served() == first.index
    with application.running():
        site.killed_after("rollback", "_bulk")
        race(site, "rollback", [None, None])
    assert (site.served(), site.settings(source), site.loaded()) == (source, usual, set())
    assert VECTORS not in site.cluster.indices.get_mapping(index=source)[source]["mappings"]["properties"]
    answers = sum((writer.answers for writer in application.writers), Counter())
    assert min(answers[index] for index in (source, first.index, second)) > 0
