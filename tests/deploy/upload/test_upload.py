import pytest
from opensearchpy import OpenSearch

from deploy.cluster.calls import ATTEMPTS, ML, call
from deploy.upload.package import CHUNK_BYTES
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE
from tests.cluster.web import Call, Reply

THREE_CHUNKS = 2 * CHUNK_BYTES + 1


def chunks_sent(site):
    return [int(request.path.rpartition("/")[2]) for request in site.proxy.seen("upload_chunk")]


@pytest.mark.parametrize(
    ("size", "chunks"),
    [(CHUNK_BYTES - 1, 1), (CHUNK_BYTES, 1), (CHUNK_BYTES + 1, 2), (10 * CHUNK_BYTES + 1, 11)],
)
def test_a_zip_of_any_size_arrives_whole_and_in_order(site, exported_head, size, chunks):
    site.use(exported_head(), size)
    assert site.deploy().min_cosine >= 0.9999
    assert chunks_sent(site) == list(range(chunks))


def test_a_zip_changed_after_export_is_refused_before_any_request(site):
    with (site.export / "model.zip").open("ab") as file:
        file.write(b"x")
    with pytest.raises(SearchfitError, match="changed after it was exported"):
        site.deploy()
    assert not site.proxy.calls


def test_a_missing_export_is_named(site):
    (site.export / "probes.json").unlink()
    with pytest.raises(SearchfitError, match="not a whole export"):
        site.deploy()


@pytest.mark.parametrize("fault", ["busy", "lose_request", "lose_answer"])
def test_one_fault_at_every_step_leaves_one_model_and_the_last_chunk_stored_once(site, exported_head, fault):
    site.use(exported_head(), THREE_CHUNKS)
    site.client = OpenSearch(site.proxy.url, max_retries=3)  # A user's own client retries blindly.
    for step in ("_register_meta", "upload_chunk/1", "upload_chunk/2", "_deploy", "/tasks/", "_predict"):
        if fault == "busy":
            site.proxy.refuse(step, 429, "too many requests")
        else:
            getattr(site.proxy, fault)(step)
    model_id = site.deploy().model_id
    assert list(site.models()) == [model_id]
    assert chunks_sent(site) == ([0, 1, 1, 2] if fault == "lose_answer" else [0, 1, 1, 2, 2])


@pytest.mark.parametrize(("status", "tries"), [(429, ATTEMPTS), (500, 1)])
def test_a_failed_upload_resumes_without_resending(site, exported_head, status, tries):
    site.use(exported_head(), THREE_CHUNKS)
    site.proxy.refuse("upload_chunk/1", status, "the server's words", times=tries)
    with pytest.raises(SearchfitError, match="the server's words"):
        site.deploy()
    assert chunks_sent(site) == [0] + [1] * tries
    site.proxy.calls.clear()
    assert [site.deploy().model_id] == list(site.models())
    assert chunks_sent(site) == [1, 2]


def test_a_task_that_never_ends_is_named(site):
    site.proxy.rewrite("/tasks/", lambda task: task | {"state": "RUNNING"})
    with pytest.raises(SearchfitError, match="--deploy-timeout") as caught:
        site.deploy(deploy_timeout=0.2)
    assert site.proxy.seen("/tasks/")[0].path in str(caught.value)


def test_a_partial_deployment_is_an_error_with_the_nodes_reason(site):
    partial = {"state": "COMPLETED_WITH_ERROR", "error": '{"node-2": "Disk Circuit Breaker is open"}'}
    site.proxy.on("/tasks/", lambda _: Reply.of(partial))
    with pytest.raises(SearchfitError, match=r"node-2.*Disk Circuit Breaker"):
        site.deploy()
    assert not site.record.exists()


def test_a_chunk_damaged_on_the_way_fails_with_the_servers_reason(site):
    site.proxy.on(
        "upload_chunk", lambda sent: site.proxy.forward(Call(sent.method, sent.target, sent.body[1:]))
    )
    with pytest.raises(SearchfitError, match="model content changed"):
        site.deploy()


@pytest.mark.parametrize("grouped", [False, True])
def test_the_same_zip_is_reused_and_a_new_one_is_a_new_version(site, exported_head, grouped):
    settings = {}
    if grouped:
        group = call(site.cluster, "POST", f"{ML}/model_groups/_register", {"name": f"{site.name}-group"})
        settings["model_group_id"] = group["model_group_id"]
    first = site.deploy(**settings).model_id
    site.proxy.calls.clear()
    assert site.deploy(**settings).model_id == first
    assert not site.proxy.seen(CHANGE)
    site.use(exported_head("cls"))
    second = site.deploy(**settings).model_id
    assert {key: model["model_version"] for key, model in site.models().items()} == {first: "1", second: "2"}
    groups = {call(site.cluster, "GET", f"{ML}/models/{key}")["model_group_id"] for key in (first, second)}
    assert len(groups) == 1
    assert set(settings.values()) <= groups


def test_opensearch_py_ml_uploads_our_files_unchanged(site):
    from deploy.upload.lifecycle import verify
    from deploy.upload.package import open_package

    ml_commons = pytest.importorskip("opensearch_py_ml.ml_commons")
    files = (str(site.export / name) for name in ("model.zip", "ml-commons_model_config.json"))
    model_id = ml_commons.MLCommonClient(site.cluster).register_model(*files)
    assert verify(site.cluster, model_id, open_package(site.export)) >= 0.9999
