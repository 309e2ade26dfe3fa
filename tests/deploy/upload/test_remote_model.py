import json
from http.server import BaseHTTPRequestHandler

import pytest
from sentence_transformers import SentenceTransformer

from deploy.aws.endpoint import Endpoint
from deploy.cluster.calls import ML
from deploy.cluster.connection import connect
from deploy.cluster.security import KEY_VARIABLES
from deploy.cluster.settings import ConnectionSettings
from deploy.upload import remote
from deploy.upload.lifecycle import deploy_model, embed
from deploy.upload.package import open_package
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus
from tests.cluster.web import Reply, serving
from tests.tiny_generators import serving as serving_with

ROLE = "arn:aws:iam::123456789012:role/invoke"
LOOPBACK = r"^http://127\.0\.0\.1:.*$"


@pytest.fixture
def invoked():
    """The texts that the endpoint was sent."""
    return []


@pytest.fixture
def paid_for(exported_head, ml_settings, monkeypatch, invoked):
    """Puts a server on loopback in SageMaker's place, and lists the endpoints that were brought up."""
    model, paid = SentenceTransformer(str(exported_head().parent / "model"), device="cpu"), []
    ml_settings({"connector.private_ip_enabled": True, "trusted_connector_endpoints_regex": [LOOPBACK]})

    def invoke(request):
        invoked.extend(request.json())
        return Reply.of(model.encode(request.json()).tolist())

    with serving(invoke) as url:
        endpoint = Endpoint("tuned", "eu-west-1", f"{url}/endpoints/tuned/invocations")

        def ensure(_export, _settings, _confirm, before_paying):
            before_paying(endpoint)
            paid.append(endpoint)
            return endpoint

        monkeypatch.setattr("deploy.release.models.ensure_endpoint", ensure)
        monkeypatch.setattr("deploy.release.models.planned_endpoint", lambda *_: endpoint)
        yield paid


@pytest.fixture
def keys(monkeypatch):
    for name, variable in KEY_VARIABLES.items():
        monkeypatch.setenv(variable, f"made-up-{name}")


def test_a_sagemaker_endpoint_gets_one_connector_and_one_model(site, paid_for, keys):
    planned = site.deploy(corpus(), index=site.name, sagemaker=True, dry_run=True)
    assert "made-up" not in json.dumps([request.body for request in planned.requests])
    site.proxy.lose_answer("connectors/_create")
    site.proxy.lose_answer("models/_register")
    for _ in range(2):
        deployment = site.deploy(corpus(), index=site.name, sagemaker=True)
    assert site.search(corpus()[3]["text"], k=1)[0].id == "d3"
    assert len(site.proxy.seen("connectors/_create")) == 1
    assert list(site.models()) == [deployment.model_id]
    assert not site.proxy.seen("upload_chunk")


def test_the_endpoint_embeds_later_writes_and_none_of_the_copy(site, paid_for, keys, invoked):
    site.create_source()
    assert site.deploy(index=site.name, sagemaker=True).without_text == 0
    site.cluster.index(index=site.name, id="later", body={"text": "a later write"})
    assert "a later write" in invoked
    assert not {document["text"] for document in corpus()}.intersection(invoked)


def test_nothing_is_paid_for_if_the_connector_is_refused(site, paid_for, keys):
    site.proxy.refuse("connectors/_create", 403, "not authorized to perform iam:PassRole")
    with pytest.raises(SearchfitError, match="PassRole"):
        site.deploy(sagemaker=True)
    assert not paid_for


def test_a_role_serves_only_on_amazons_service(site, paid_for):
    with pytest.raises(SearchfitError, match="SEARCHFIT_CONNECTOR_ACCESS_KEY"):
        site.deploy(sagemaker=True, connector_role=ROLE, dry_run=True)
    site.proxy.rewrite("^GET /$", lambda about: about | {"cluster_name": "123456789012:shop"})
    planned = site.deploy(sagemaker=True, connector_role=ROLE, dry_run=True)
    assert planned.requests[0].body["credential"] == {"roleArn": ROLE}
    assert not site.proxy.seen(CHANGE)


def test_a_host_that_the_cluster_does_not_trust_is_named_with_the_setting(site, paid_for, keys):
    site.proxy.refuse(
        "connectors/_create", 400, "Connector URL is not matching the trusted connector endpoint"
    )
    with pytest.raises(SearchfitError, match=r"may not call 127.*trusted_connector_endpoints_regex"):
        site.deploy(sagemaker=True)
    assert not paid_for


def test_a_connector_with_other_contents_gets_another_name(monkeypatch):
    def name():
        return remote.connector_request("https://host/path", "eu-west-1", {"roleArn": ROLE}).body["name"]

    before = name()
    monkeypatch.setattr(remote, "PASSAGES_AT_ONCE", 8)
    assert name() != before


def test_a_remote_model_answers_where_2_19_has_local_models_off():
    def cluster(request):
        if request.path != f"{ML}/models/remote/_predict":
            return Reply.error(500, "Local Model is currently disabled. To enable it, update the setting")
        outputs = [{"data": [len(text)]} for text in request.json()["parameters"]["input"]]
        return Reply.of({"inference_results": [{"output": outputs}]})

    with serving(cluster) as url, connect(ConnectionSettings(url=url)) as client:
        assert embed(client, "remote", ["a", "bcd"]).tolist() == [[1], [3]]


def test_the_real_connector_splits_long_documents_retries_a_throttle_and_sends_any_text(site, ml_settings):
    if any(plugin["version"] == "stand-in" for plugin in site.cluster.cat.plugins(format="json")):
        pytest.skip("The stand-in does not read a connector's parameters.")
    ml_settings({"connector.private_ip_enabled": True, "trusted_connector_endpoints_regex": [LOOPBACK]})
    batches, throttles = [], [400, 400]

    class SageMaker(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps([[float(len(text))] for text in texts]).encode()
            self.send_response(status := throttles.pop() if throttles else 200)
            if status == 200:
                batches.append(len(texts))
            else:
                self.send_header("x-amzn-ErrorType", "ThrottlingException")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    texts = ["${parameters", "echo ${parameters.name}", *("a" * size for size in range(1, 39))]
    with serving_with(SageMaker) as url:
        credential = {"access_key": site.name, "secret_key": "made-up"}
        connector = remote.connector_request(f"{url}/invocations", "eu-west-1", credential)
        model_id = remote.register_remote(site.client, open_package(site.export), connector, 60)
        deploy_model(site.client, model_id, 60)
        assert embed(site.client, model_id, texts).ravel().tolist() == list(map(len, texts))
        assert sorted(batches) == [8, 16, 16]
        site.proxy.refuse("_predict/text_embedding", 500, "Local Model is currently disabled")
        assert embed(site.client, model_id, texts[2:4]).ravel().tolist() == [1, 2]
