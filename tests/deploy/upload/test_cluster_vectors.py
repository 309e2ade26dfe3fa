import os

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from deploy.aws.endpoint import Endpoint
from deploy.index.searching import search_cluster
from deploy.upload.vectors import embed
from searchfit_core.errors import SearchfitError
from tests.cluster.site import corpus
from tests.cluster.web import Reply, serving

TEXTS = ["comet", "Ünïcode in 東京 🚀", " ".join(document["text"] for document in corpus())]


def source_model(export):
    return SentenceTransformer(str(export.parent / "model"), device="cpu")


@pytest.mark.parametrize("format", ["torchscript", "onnx"])
@pytest.mark.parametrize("head", ["mean", "cls", "mean-dense", "cls-dense-normalized"])
def test_the_clusters_vectors_are_ours_in_direction_and_length(site, exported_head, head, format):
    site.use(export := exported_head(head, format))
    theirs = embed(site.cluster, site.deploy().model_id, TEXTS)
    np.testing.assert_allclose(theirs, source_model(export).encode(TEXTS), atol=1e-4)


def test_vectors_of_another_length_stop_the_deployment(site, exported_head):
    site.use(exported_head("mean", "onnx"), normalize_result=True)
    with pytest.raises(SearchfitError, match="other vectors than ours"):
        site.deploy(corpus(), index=site.name)
    assert not site.cluster.indices.exists(index=site.name)


def test_prefixes_are_applied_to_queries_and_passages_in_the_cluster(site, exported_head):
    site.use(export := exported_head(prefixed=True))
    site.deploy(documents := corpus(), index=site.name)
    model = source_model(export)
    passages = model.encode([f"passage: {document['text']}" for document in documents])
    cosines = model.similarity(model.encode(["query: comet orbit"]), passages)[0].tolist()
    hits = search_cluster(site.client, site.record, "comet orbit", mode="neural", k=len(documents))
    expected = {doc["_id"]: (1 + cosine) / 2 for doc, cosine in zip(documents, cosines, strict=True)}
    assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, abs=1e-5)


def test_a_sagemaker_endpoint_gets_one_connector_and_one_model(site, exported_head, monkeypatch):
    if os.environ.get("SEARCHFIT_TEST_URL"):
        pytest.skip("A real connector would call AWS for its role")
    model = source_model(exported_head())
    role = "arn:aws:iam::123456789012:role/invoke"
    with serving(lambda request: Reply.of(model.encode(request.json()).tolist())) as url:
        endpoint = Endpoint("tuned", "eu-west-1", f"{url}/endpoints/tuned/invocations")
        monkeypatch.setattr("deploy.aws.endpoint.ensure_endpoint", lambda *_: endpoint)
        site.proxy.lose_answer("connectors/_create")
        site.proxy.lose_answer("models/_register")
        for _ in range(2):
            deployment = site.deploy(corpus(), index=site.name, sagemaker=True, connector_role=role)
        assert search_cluster(site.client, site.record, corpus()[3]["text"], k=1)[0].id == "d3"
    (connector,) = site.proxy.seen("connectors/_create")
    assert connector.json()["credential"] == {"roleArn": role}
    assert list(site.models()) == [deployment.model_id]
    assert not site.proxy.seen("upload_chunk")
