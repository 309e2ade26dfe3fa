import pytest

from deploy.cluster.calls import call
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus
from tests.cluster.web import Reply

TEXT = {"title": {"type": "text"}, "text": {"type": "text"}}


def new_index(site, documents=None):
    requests = site.deploy(documents, index=site.name, dry_run=True).requests
    return next(request.body for request in requests if "settings" in (request.body or ()))


def pose_with(site, settings=None, fields=None):
    """The source seems to have what this cluster could not create."""

    def change(found):
        for index in found.values():
            index["settings"] |= settings or {}
            index["mappings"]["properties"] |= fields or {}
        return found

    site.proxy.rewrite(rf"GET /{site.name}\?", change)


@pytest.mark.parametrize(
    "settings",
    [
        {"index.sort.field": "rank"},
        {"index.derived_source.enabled": True},
        {"index.replication.type": "SEGMENT"},
        {"index.mapping.total_fields.limit": 3, "index.mapping.nested_fields.limit": 0},
        {"index.hidden": True, "index.mapping.depth.limit": 1, "index.mapping.nested_objects.limit": 0},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_an_index_with_unusual_settings_goes_live(site, settings):
    fields = {name: field | {"store": True} for name, field in TEXT.items()} | {"rank": {"type": "long"}}
    source = site.create_source(corpus(3), settings=settings, mappings={"properties": fields})
    site.deploy(index=site.name)
    assert site.sources() == site.sources(source)


def test_settings_that_vectors_rule_out_are_dropped_where_they_do(site):
    site.create_source(
        corpus(1), settings={"index.sort.field": "rank"}, mappings={"properties": {"rank": {"type": "long"}}}
    )
    pose_with(site, {"index.codec": "zstd", "index.codec.compression_level": "3"})
    assert "index.sort.field" in new_index(site)["settings"]
    site.proxy.pose_as("3.1.0")
    settings = new_index(site)["settings"]
    assert settings["index.codec"] == "best_compression"
    assert not {"index.sort.field", "index.codec.compression_level"} & set(settings)


def test_the_applications_own_vectors_are_not_rounded(site):
    site.create_source(corpus(1), mappings={"properties": {"theirs": {"type": "knn_vector", "dimension": 2}}})
    assert new_index(site)["settings"]["index.knn.derived_source.enabled"] is False


@pytest.mark.parametrize(
    ("settings", "field", "words"),
    [
        ({"index.append_only.enabled": "true"}, {"type": "text"}, "append-only.*Reindex"),
        (
            {},
            {"type": "knn_vector", "dimension": 2, "method": {"engine": "nmslib"}},
            "nmslib.*faiss or lucene",
        ),
        ({}, {"type": "text", "analyzer": "gone"}, "would refuse the new index.*gone"),
    ],
)
def test_an_index_that_cannot_be_rebuilt_is_refused_with_the_remedy(site, settings, field, words):
    site.create_source(corpus(1))
    pose_with(site, settings, {"odd": field})
    for dry_run in (True, False):
        with pytest.raises(SearchfitError, match=words):
            site.deploy(index=site.name, dry_run=dry_run)
    assert not site.proxy.seen(CHANGE)


@pytest.mark.parametrize("kind", ["_index_template", "_template"])
def test_a_template_that_would_add_aliases_is_refused_and_the_remedy_works(site, kind):
    site.create_source(corpus(1))
    aliases = {"aliases": {f"{site.name}-all": {}}}
    body = {"index_patterns": [f"{site.name}*"]} | (aliases if kind == "_template" else {"template": aliases})
    call(site.cluster, "PUT", f"/{kind}/{site.name}", body)
    with pytest.raises(SearchfitError, match=f"aliases {site.name}-all") as caught:
        site.deploy(index=site.name, dry_run=True)
    path, _, remedy = str(caught.value).partition("PUT ")[2].partition(" ")
    call(site.cluster, "PUT", path, remedy.encode())
    site.deploy(index=site.name)
    assert not site.cluster.indices.exists_alias(name=f"{site.name}-all")
    for template in (path, f"/{kind}/{site.name}"):
        call(site.cluster, "DELETE", template)


def test_an_index_from_a_corpus_has_a_copy_for_each_zone(site):
    zones = {"balance": "true", "attributes": ["zone"], "force.zone.values": ["a", "b", "c"]}
    layer = {f"cluster.routing.allocation.awareness.{key}": value for key, value in zones.items()}
    site.proxy.rewrite("GET /_cluster/settings", lambda layers: layers | {"transient": layer})
    assert new_index(site, corpus(1))["settings"]["index.auto_expand_replicas"] == "0-2"


@pytest.fixture
def secured(site):
    site.create_source(corpus(1))
    site.proxy.on("_security/authinfo", lambda _: Reply.of({"user_name": "deployer"}), times=100)


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("profile", "Profiling is not supported when DLS is activated"),
        ("doc", "Update is not supported when FLS or DLS or Fieldmasking is activated"),
    ],
)
def test_a_user_who_sees_only_part_of_the_source_is_refused(site, secured, key, words):
    def restricted(sent):
        return Reply.error(500, words) if key in sent.json() else site.proxy.forward(sent)

    site.proxy.on("-v1/_(search|update)", restricted, times=100)
    with pytest.raises(SearchfitError, match="sees only some"):
        site.deploy(index=site.name, dry_run=True)


def test_with_security_the_model_is_shared_and_the_applications_permission_is_named(site, secured, caplog):
    control = {"plugins.ml_commons.model_access_control_enabled": "true"}
    assert "access_mode" not in site.deploy(index=site.name, dry_run=True).requests[0].body
    site.proxy.rewrite("GET /_cluster/settings", lambda layers: layers | {"transient": control})
    assert site.deploy(index=site.name, dry_run=True).requests[0].body["access_mode"] == "public"
    assert "cluster:admin/opensearch/ml/predict" in caplog.text
    assert site.deploy(index=site.name).documents == 1
