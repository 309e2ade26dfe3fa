"""A copy of a user's index that e9b8165 deployed, with its note in `_meta`, and then began to roll back.

That rollback was stopped just before the alias moved. The zip stands for users' data: never write it again.
"""

import json
import zipfile
from pathlib import Path

import pytest

from deploy.cluster.calls import call
from deploy.release.cleanup import find_leftovers
from deploy.release.record import open_record
from deploy.release.rollback import rollback
from deploy.upload.lifecycle import deploy_model
from deploy.upload.package import open_package, upload


@pytest.fixture
def indexes(site):
    """Put all of that on the cluster, under this cluster's ids. Gives the user's index and the live one."""
    model_id = upload(site.cluster, open_package(site.export, None))
    deploy_model(site.cluster, model_id, 60)
    text = zipfile.Path(Path(__file__).with_name("stopped-rollback.zip"), "cluster.json").read_text()
    ids = {"ALIAS": site.name, "MODEL_ID": model_id, "CLUSTER_UUID": site.cluster.info()["cluster_uuid"]}
    for old, new in ids.items():
        text = text.replace(old, new)
    state = json.loads(text)
    site.record.write_text(json.dumps(state["record"]))
    for path, body in state["stored"].items():
        call(site.cluster, "PUT", path, body)
    source, live = state["indexes"]
    for name, index in state["indexes"].items():
        if name == live:
            index["body"]["mappings"]["_meta"]["searchfit"]["origin"] = site.settings(source)["index.uuid"]
        site.cluster.indices.create(index=name, body=index["body"])
        lines = [line for key, document in index["documents"] for line in ({"index": {"_id": key}}, document)]
        assert not site.cluster.bulk(index=name, body=lines, refresh=True)["errors"]
    assert site.settings(source)["index.gc_deletes"] == "12h"
    return source, live


def tenants(site):
    search = {"id": f"{site.name}-searchfit", "params": {"text": "rudder comet yeast"}}
    return {
        hit["_source"]["tenant"]
        for hit in site.cluster.search_template(index=site.name, body=search)["hits"]["hits"]
    }


def test_its_rollback_is_finished_and_it_is_then_cleaned_up(site, indexes):
    source, live = indexes
    assert "searchfit rollback" in site.status().advice[0]
    site.cluster.delete(index=site.name, id="d1")
    expected = site.sources()
    assert rollback(site.client, None, site.name).index == source
    assert (site.sources(), tenants(site)) == (expected, {"a"})
    assert "index.gc_deletes" not in site.settings(source)
    assert find_leftovers(site.client, [site.name], open_record(site.client, site.record)).indexes == [live]


def test_a_deployment_goes_on_from_it_with_its_query(site, indexes):
    source, live = indexes
    assert site.deploy(index=site.name).index == live
    assert (site.status().ok, tenants(site)) == (True, {"a"})
    assert "index.gc_deletes" not in site.settings(source)
