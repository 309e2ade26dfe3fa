import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from deploy.upload.lifecycle import embed
from searchfit_core.errors import SearchfitError
from tests.cluster.site import corpus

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
    hits = site.search("comet orbit", mode="neural", k=len(documents))
    expected = {doc["_id"]: (1 + cosine) / 2 for doc, cosine in zip(documents, cosines, strict=True)}
    assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, abs=1e-5)
