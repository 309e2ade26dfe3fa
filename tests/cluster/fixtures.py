"""A pytest plugin: the cluster that tests run against."""

import os
import uuid
from contextlib import contextmanager
from functools import cache

import pytest

URL_VARIABLE = "SEARCHFIT_TEST_URL"


@pytest.fixture(scope="session")
def cluster_url():
    """The cluster in SEARCHFIT_TEST_URL, or one started for this session."""
    if url := os.environ.get(URL_VARIABLE):
        yield url
        return
    from tests.cluster.assembly import Unavailable, assemble
    from tests.cluster.node import running_cluster

    try:
        parts = assemble()
    except Unavailable as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"No test cluster ({error}). Start compose.yaml and set {URL_VARIABLE}.")
    with running_cluster(parts) as url:
        yield url


@pytest.fixture
def cluster(cluster_url):
    """A client of that cluster."""
    from deploy.cluster.connection import connect
    from deploy.cluster.settings import ConnectionSettings

    with connect(ConnectionSettings(url=cluster_url)) as client:
        yield client


@contextmanager
def own_name(cluster):
    """A name that is new to the cluster. Indexes, pipelines and models that start with it are removed."""
    name = f"test-{uuid.uuid4().hex[:10]}"
    yield name
    cluster.indices.delete(index=f"{name}*")
    send = cluster.transport.perform_request
    for kind in ("_ingest", "_search"):
        send("DELETE", f"/{kind}/pipeline/{name}*", params={"ignore": 404})
    for alias in (name, f"{name}-live"):
        for script in (f"{alias}-searchfit", f"{alias}-searchfit-passages"):
            send("DELETE", f"/_scripts/{script}", params={"ignore": 404})
    query = {"query": {"prefix": {"name.keyword": name}}, "_source": ["name"], "size": 100}
    for hit in send("POST", "/_plugins/_ml/models/_search", body=query)["hits"]["hits"]:
        send("POST", f"/_plugins/_ml/models/{hit['_id']}/_undeploy")
        send("DELETE", f"/_plugins/_ml/models/{hit['_id']}", params={"ignore": 400})


@pytest.fixture
def unique_name(cluster):
    with own_name(cluster) as name:
        yield name


@pytest.fixture
def ml_settings(cluster):
    """A function that changes settings of ml-commons until the test ends."""
    before = cluster.cluster.get_settings(flat_settings=True)["persistent"]
    changed = set()

    def change(settings):
        assert not settings.get("only_run_on_ml_node"), "a real node would unload every test's models"
        named = {f"plugins.ml_commons.{name}": value for name, value in settings.items()}
        changed.update(named)
        cluster.cluster.put_settings(body={"persistent": named})

    yield change
    if changed:
        cluster.cluster.put_settings(body={"persistent": {key: before.get(key) for key in changed}})


@pytest.fixture
def proxy(cluster_url, monkeypatch):
    """A FaultProxy before the cluster, with `.url` and a `.client`. Retries do not pause."""
    from deploy.cluster.connection import connect
    from deploy.cluster.settings import ConnectionSettings
    from tests.cluster.proxy import FaultProxy
    from tests.cluster.web import serving

    monkeypatch.setattr("deploy.cluster.calls.FIRST_PAUSE_SECONDS", 0)
    proxy = FaultProxy(cluster_url)
    with serving(proxy) as proxy.url, connect(ConnectionSettings(url=proxy.url)) as proxy.client:
        yield proxy


@pytest.fixture(scope="session")
def exported_head(tmp_path_factory):
    """A function that gives the export folder of a tiny model; its source is `model` beside it."""
    from deploy.export.exporter import export_model
    from deploy.export.settings import ExportSettings
    from tests.runtimes import models

    @cache
    def exported(head="mean", format="torchscript", prefixed=False):
        home = tmp_path_factory.mktemp("exported")
        options = {"prompts": {"query": "query: ", "document": "passage: "}} if prefixed else None
        models.save(home / "model", "bert", head, model_options=options)
        export_model(str(home / "model"), home / "export", ExportSettings(format=format))
        return home / "export"

    return exported


@pytest.fixture
def site(proxy, cluster, unique_name, exported_head, tmp_path):
    """A run folder, a name and a proxy with which to deploy."""
    from tests.cluster.site import Site

    return Site(proxy, cluster, unique_name, tmp_path, exported_head())
