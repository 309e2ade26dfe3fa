import pytest
from opensearchpy import Connection, OpenSearch

from deploy.cluster.doctor import examine
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE


def blocked(checkup):
    return {finding.name: finding for finding in checkup.findings if finding.status == "blocked"}


@pytest.fixture
def closed_gates(ml_settings, proxy):
    """Only the upload gate is really closed: closing the other unloads every model on the cluster."""
    ml_settings({"allow_registering_model_via_local_file": False, "only_run_on_ml_node": False})

    def pose(layers):
        if not proxy.seen("PUT /_cluster/settings"):
            layers["persistent"]["plugins.ml_commons.only_run_on_ml_node"] = "true"
        return layers

    proxy.rewrite("GET /_cluster/settings", pose)


def test_a_ready_cluster_passes_every_check(cluster):
    checkup = examine(cluster)
    assert checkup.ok
    names = {finding.name for finding in checkup.findings}
    assert names == {"version", "plugins", "permissions", "upload", "ml nodes", "memory", "disk"}


def test_settings_change_only_with_the_flag(closed_gates, site):
    assert "allow_registering_model_via_local_file" in blocked(examine(site.client))["upload"].remedy
    with pytest.raises(SearchfitError, match="--fix-settings"):
        site.deploy()
    planned = site.deploy(fix_settings=True, dry_run=True)
    assert [request.path for request in planned.requests[:2]] == ["/_cluster/settings"] * 2
    assert not site.proxy.seen(CHANGE)
    assert site.deploy(fix_settings=True).model_id in site.models()


def test_settings_stay_when_something_else_blocks(closed_gates, proxy):
    proxy.pose_as("2.11.1")
    assert "version" in blocked(examine(proxy.client, fix_settings=True))
    assert not proxy.seen(CHANGE)


def test_a_missing_plugin_is_named(proxy):
    proxy.rewrite("_cat/plugins", lambda rows: [row for row in rows if row["component"] != "opensearch-knn"])
    assert "opensearch-knn" in blocked(examine(proxy.client))["plugins"].detail


def test_a_missing_permission_names_the_role(proxy):
    proxy.refuse("models/_search", 403, "no permissions for [cluster:admin/opensearch/ml/models/search]")
    assert "ml_full_access" in blocked(examine(proxy.client))["permissions"].remedy


def test_a_full_disk_blocks_and_a_full_heap_warns(proxy):
    def fill(stats):
        for node in stats["nodes"].values():
            node["fs"]["total"]["available_in_bytes"] = 1000
            node["jvm"]["mem"]["heap_used_percent"] = 99
        return stats

    proxy.rewrite("_nodes/stats", fill)
    statuses = {finding.name: finding.status for finding in examine(proxy.client).findings}
    assert (statuses["disk"], statuses["memory"]) == ("blocked", "warning")


def test_a_full_node_that_runs_no_model_does_not_block(proxy):
    manager = {"roles": ["cluster_manager"], "fs": {"total": {"available_in_bytes": 1}}}
    proxy.rewrite("_nodes/stats", lambda stats: {"nodes": stats["nodes"] | {"manager": manager}})
    assert examine(proxy.client).ok


def test_a_prefixed_model_is_refused_before_upload_where_prefixes_are_not_sent(site):
    site.proxy.pose_as("3.4.0")
    assert examine(site.client).ok
    site.use(site.export.rename(site.folder / "plain"), query_prefix="query: ")
    with pytest.raises(SearchfitError, match=r"prefixes.*3\.5"):
        site.deploy()
    assert not site.proxy.seen(CHANGE)


class Unplugged(Connection):
    """Has an address and no way to reach it."""

    def perform_request(self, *_, **__):
        pytest.fail("A request was made")


@pytest.mark.parametrize(
    ("host", "sagemaker", "words"),
    [
        ("search-shop-abc.eu-west-1.es.amazonaws.com", False, "takes no uploaded model.*--sagemaker"),
        ("search-shop-abc.aos.eu-west-1.on.aws", False, "takes no uploaded model.*--sagemaker"),
        ("abc.eu-west-1.aoss.amazonaws.com", True, "Serverless.*managed domain"),
    ],
)
def test_amazons_service_is_known_by_its_address_with_no_request(host, sagemaker, words):
    with pytest.raises(SearchfitError, match=words):
        examine(OpenSearch([host], connection_class=Unplugged), sagemaker=sagemaker).raise_if_blocked()


def test_amazons_service_is_known_behind_another_address(site):
    site.proxy.rewrite("^GET /$", lambda about: about | {"cluster_name": "123456789012:shop"})
    with pytest.raises(SearchfitError, match="--sagemaker"):
        site.deploy()
    assert not site.proxy.seen(CHANGE)
    assert examine(site.client, sagemaker=True).ok


@pytest.mark.parametrize(
    ("number", "names"),
    [
        ("2.19.1", {"filters", "k-NN"}),
        ("3.0.0", {"filters"}),
        ("3.3.2", {"filters", "hybrid"}),
        ("3.6.0", set()),
    ],
)
def test_the_faults_that_no_query_avoids_on_a_version_are_warnings(proxy, number, names):
    proxy.pose_as(number)
    checkup = examine(proxy.client)
    assert checkup.ok
    assert {finding.name for finding in checkup.findings if finding.status == "warning"} - {"memory"} == names
