import json

import pytest
from sentence_transformers import SentenceTransformer

from deploy.aws.endpoint import Endpoint
from deploy.cluster.security import KEY_VARIABLES
from deploy.index.searching import search_cluster
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus
from tests.cluster.web import Reply, serving

ROLE = "arn:aws:iam::123456789012:role/invoke"


@pytest.fixture
def invoked():
    """The texts that the endpoint was sent."""
    return []


@pytest.fixture
def paid_for(exported_head, ml_settings, monkeypatch, invoked):
    """Puts a server on loopback in SageMaker's place, and lists the endpoints that were brought up."""
    model, paid = SentenceTransformer(str(exported_head().parent / "model"), device="cpu"), []
    trusted = [r"^http://127\.0\.0\.1:.*$"]
    ml_settings({"connector.private_ip_enabled": True, "trusted_connector_endpoints_regex": trusted})

    def invoke(request):
        invoked.extend(request.json())
        return Reply.of(model.encode(request.json()).tolist())

    with serving(invoke) as url:
        endpoint = Endpoint("tuned", "eu-west-1", f"{url}/endpoints/tuned/invocations")

        def ensure(_export, _settings, _confirm, before_paying):
            before_paying(endpoint)
            paid.append(endpoint)
            return endpoint

        monkeypatch.setattr("deploy.upload.hosting.ensure_endpoint", ensure)
        monkeypatch.setattr("deploy.upload.hosting.planned_endpoint", lambda *_: endpoint)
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
    assert search_cluster(site.client, site.record, corpus()[3]["text"], k=1)[0].id == "d3"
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
