"""What the deployment tests do over and over."""

import json
import shutil
import subprocess
import sys
import zipfile
from functools import partial

from pydantic import TypeAdapter

from deploy.cluster.calls import ML, call
from deploy.index.embedding import run_export
from deploy.index.plan import VECTORS, SearchPlan
from deploy.index.reindex import contents
from deploy.index.scanning import RAW_SEARCH, read_index
from deploy.query.search import ClusterSearch
from deploy.release.deployment import release
from deploy.release.record import open_record
from deploy.release.rollback import rollback
from deploy.release.settings import DeploySettings
from deploy.release.status import status
from deploy.upload.lifecycle import is_loaded
from searchfit.stages.searching import top_hits
from searchfit_core.files import read_json, sha256, write_json
from searchfit_core.search.system import TUNED, SearchSystem
from tests import tiny

PLAN = SearchPlan(("title", "text"))
DEFAULT = SearchSystem.with_ngrams(TUNED, 0.6, floor=-0.5)
"""As a run recommends it, with a floor that a tiny model clears."""
EXPORT = partial(run_export, device="cpu")
# Everything but the POSTs that only read, and the lease, which a command gives back.
CHANGE = (
    r"^(PUT|DELETE|POST)(?! /_ingest/pipeline/searchfit-lease-)"
    r"(?!.*/_(search(\?|$|/scroll)|count|mget|refresh|predict|update/[-0-9a-f]{36}|index_template/_simulate))"
)
RECORDS = ("-record", "-searchfit-query")
COMMAND = """
import json
import signal
import sys
from pathlib import Path
from opensearchpy import OpenSearch
from pydantic import TypeAdapter
from deploy.index.plan import SearchPlan
from deploy.release.deployment import release
from deploy.release.following import Files
from deploy.release.rollback import rollback
from deploy.release.settings import DeploySettings
from deploy.release.update import Sources, update

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with Ctrl-C ignored.
command, url, folder, name, plan = sys.argv[1:]
if command == "rollback":
    rollback(OpenSearch(url), None, name)
elif command == "update":
    files = Files(lambda: json.loads(Path(folder, "corpus.json").read_text()))
    update(OpenSearch(url), name, lambda _: Sources(None), lambda _: files, lambda _: False)
else:
    files = Path(folder, "export"), Path(folder, "deployment.json")
    plan = TypeAdapter(SearchPlan).validate_json(plan)
    release(OpenSearch(url), *files, DeploySettings(index=name), plan, None, bool)
"""


def weighted(weight, floor=None):
    return SearchSystem.weighted(TUNED, weight, floor)


def corpus(count=12, seed=0):
    return [
        {"_id": doc["id"], "title": doc["title"], "text": f"{doc['title']} {doc['text']}"}
        for doc in tiny.documents(count, seed)
    ]


class Site:
    """The product talks through `proxy`; a test looks at the cluster through `cluster`."""

    def __init__(self, proxy, cluster, name, folder, source):
        self.proxy, self.cluster, self.name, self.folder = proxy, cluster, name, folder
        self.client, self.plan = proxy.client, PLAN
        self.record = folder / "deployment.json"
        self.export = folder / "export"
        self.use(source)

    def use(self, source, size=None, **model_config):
        """Make `source` the export to deploy, under this test's name, its zip padded to `size` bytes."""
        shutil.copytree(source, self.export, dirs_exist_ok=True)
        path = self.export / "model.zip"
        if size:
            entry_overhead = 30 + 46 + 2 * len("padding")
            padding = bytes(size - path.stat().st_size - entry_overhead)
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr("padding", padding)
            assert path.stat().st_size == size
        config = read_json(self.export / "ml-commons_model_config.json")
        config |= {"name": self.name, "model_content_hash_value": sha256(path)}
        config["model_config"] |= model_config
        write_json(self.export / "ml-commons_model_config.json", config)

    def deploy(
        self, documents=None, plan=None, loaders=(EXPORT,), confirm=lambda _: True, expander=None, **settings
    ):
        source = documents and (lambda: documents)
        settings = DeploySettings(**settings)
        files = self.export, self.record
        return release(
            self.client, *files, settings, plan or self.plan, source, confirm, None, loaders, expander
        )

    def rollback(self, **options):
        return rollback(self.client, self.record, **options)

    def status(self):
        return status(self.client, self.record)

    def backend(self, index=None):
        return ClusterSearch.deployed(self.client, open_record(self.client, self.record).alias_for(index))

    def search(self, text, mode="neural", k=10, index=None):
        backend = self.backend(index)
        return top_hits(backend, backend.plan.system.in_mode(mode), text, k)

    def process(self, command, folder=None):
        """Start `deploy`, `rollback` with no folder, or `update` to corpus.json, as a process."""
        arguments = [
            command,
            self.proxy.url,
            folder or self.folder,
            self.name,
            TypeAdapter(SearchPlan).dump_json(self.plan),
        ]
        return subprocess.Popen(
            [sys.executable, "-c", COMMAND, *arguments], stderr=subprocess.PIPE, text=True
        )

    def killed_after(self, command, moment, skipping=0):
        """Run a command, and kill it when the cluster has answered a request."""

        def kill(call):
            self.proxy.forward(call)
            process.kill()

        self.proxy.on(moment, self.proxy.forward, skipping)
        self.proxy.on(moment, kill)
        process = self.process(command)
        errors = process.communicate()[1]
        assert process.returncode < 0, errors

    def settings(self, index):
        return self.cluster.indices.get_settings(index=index, flat_settings=True)[index]["settings"]

    def create_source(self, documents=None, aliased=True, **body):
        """An index of the user's, behind the alias `name` if `aliased`. Returns its name."""
        index = f"{self.name}-v1"
        self.cluster.indices.create(
            index=index, body=({"aliases": {self.name: {}}} if aliased else {}) | body
        )
        lines = []
        for document in documents or corpus():
            action = {key: document[key] for key in ("_id", "routing") if key in document}
            lines += [{"index": action}, {k: v for k, v in document.items() if k not in action}]
        answer = self.cluster.bulk(index=index, body=[json.dumps(line) for line in lines], refresh=True)
        assert not answer["errors"], [item for item in answer["items"] if "error" in item["index"]]
        return index

    def changed_paths(self):
        """Of the requests that changed the cluster, less searchfit's own records."""
        return [call.path for call in self.proxy.seen(CHANGE) if not call.path.endswith(RECORDS)]

    def documents(self, index=None):
        return {document["_id"]: document for document in read_index(self.cluster, index or self.name)}

    def sources(self, index=None):
        """Each document as it is stored, less our field, with no filtering by the server."""
        self.cluster.indices.refresh(index=index or self.name)
        hits = call(self.cluster, "POST", f"/{index or self.name}/{RAW_SEARCH}", {"size": 10_000})["hits"][
            "hits"
        ]
        return {hit["_id"]: json.dumps(contents(hit), sort_keys=True) for hit in hits}

    def vectors(self, key):
        return [it["knn"] for it in self.cluster.get(index=self.name, id=key)["_source"].get(VECTORS, [])]

    def loaded(self):
        return {key for key in self.models() if is_loaded(self.cluster, key)}

    def served(self, alias=None):
        (index,) = self.cluster.indices.get_alias(name=alias or self.name)
        return index

    def models(self):
        body = {"query": {"term": {"name.keyword": self.name}}, "_source": ["model_state", "model_version"]}
        hits = call(self.cluster, "POST", f"{ML}/models/_search", body)["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}
