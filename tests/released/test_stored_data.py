"""Stored data opens: what release 0.1.0 wrote gives the values that it gave then."""

import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest

import searchfit
from deploy.export.served import ServedModel
from searchfit.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("stored")

QUERY, HITS = "yeast and dough", {"d16": 0.5122, "d22": 0.418, "d12": 0.3938}
TUNERS = ["SentenceEncoder", "FeedForwardTuner", "ContrastiveTuner", "ContrastiveLearner", "SbertLearner"]


def read(path):
    return json.loads(Path(path).read_text())


def hits(folder, **settings):
    return {hit.id: hit.score for hit in searchfit.search(folder, QUERY, top_k=3, mode="neural", **settings)}


@pytest.mark.parametrize("archive", ["pairs.zip", "clean_synthetic_queries.zip"])
def test_an_archive_trains_with_all_of_its_queries(archive):
    trained = searchfit.train(Path("run", archive), "new", base="base", head_steps=1)
    generated = read("run/run.json")["stages"]["generate"]["result"]
    assert 0.6 < trained.examples / sum(generated["kept"].values()) <= 1
    assert len(searchfit.search("new", QUERY, top_k=1000)) >= 24


def test_a_run_searches_scores_and_exports_as_it_did():
    before = read("run/report.json")
    assert hits("run") == pytest.approx(HITS, abs=1e-3)
    Path("run/report.json").unlink()
    report = searchfit.evaluate("run", qrels="q.csv")
    for name in ("base", "tuned"):
        assert report.systems[name]["ndcg@10"] == pytest.approx(before["systems"][name]["ndcg@10"], abs=1e-3)
    assert searchfit.export("run", model_name="another").cosine > 0.9999


def test_a_stored_report_serves_the_tuned_hybrid_unless_its_verdict_is_worse():
    assert searchfit.search("run", QUERY) == searchfit.search("run", QUERY, mode="hybrid")
    assert RunFolder("run").report().system().weights == {"tuned": 0.6, "bm25": 0.4}
    Path("run/report.json").write_text(json.dumps(read("run/report.json") | {"verdict": "worse"}))
    assert RunFolder("run").report().system().model == "base"


def test_a_run_on_labels_scores_as_it_did():
    assert RunFolder("labelled").report().recommended == "tuned"
    Path("labelled/report.json").unlink()
    report = searchfit.evaluate("labelled")
    assert report.evidence[0]["count"] == 9
    assert report.systems["tuned"]["accuracy"] == pytest.approx(8 / 9)


@pytest.mark.parametrize("name", TUNERS)
def test_a_pickled_tuner_transforms_as_it_did(name):
    tuner, expected = joblib.load(f"tuners/{name}.pickle"), read("tuners/expected.json")
    assert type(tuner) is getattr(searchfit, name)
    given = expected["texts" if name in ("SentenceEncoder", "SbertLearner") else "vectors"]
    np.testing.assert_allclose(tuner.transform(given), expected["transformed"][name], atol=1e-4)
    if name.endswith("Tuner"):
        assert not np.allclose(
            tuner.transform(given), tuner.partial_fit(given, tuner.classes_).transform(given)
        )


@pytest.mark.parametrize("folder", ["exported", "run"])
def test_a_copied_export_deploys(cluster, folder):
    shutil.copytree(Path(folder, "export"), "copied")
    deployed = searchfit.deploy("copied", client=cluster)
    assert searchfit.rollback("copied", client=cluster).undeployed == deployed.model_id
    cluster.transport.perform_request("DELETE", f"/_plugins/_ml/models/{deployed.model_id}")
    assert deployed.min_cosine > 0.9999


@pytest.fixture
def index(stored, cluster, unique_name):
    """Put the index and pipelines of the stored deployment on the cluster, under this cluster's ids."""
    searchfit.export("run", "uploaded", model_name=unique_name)
    ((old_cluster, (entry,)),) = read("run/deployment.json")["clusters"].items()
    renamed = {
        old_cluster: cluster.info()["cluster_uuid"],
        entry["model_id"]: searchfit.deploy("uploaded", client=cluster, force=True).model_id,
        entry["alias"]: unique_name,
    }
    for path in (Path("run/deployment.json"), Path("cluster.json")):
        for old, new in renamed.items():
            path.write_text(path.read_text().replace(old, new))
    state = read("cluster.json")
    ((name, body),) = state["index"].items()
    for kind in ("ingest", "search"):
        cluster.transport.perform_request("PUT", f"/_{kind}/pipeline/{name}", body=state[kind][name])
    body["settings"] = {key: body["settings"]["index"][key] for key in ("knn", "final_pipeline", "search")}
    cluster.indices.create(index=name, body=body)
    rows = [row for key, one in state["documents"].items() for row in ({"index": {"_id": key}}, one)]
    assert not cluster.bulk(index=name, body=rows, refresh=True)["errors"]
    return name


def test_a_deployment_is_searched_and_rolled_back(index, cluster, unique_name):
    served = {key: (1 + cosine) / 2 for key, cosine in HITS.items()}
    assert hits("run", client=cluster) == pytest.approx(served, abs=1e-3)
    undone = searchfit.rollback("run", client=cluster)
    assert (undone.alias, undone.left_index, undone.writes_left_behind) == (unique_name, index, 0)
    assert not cluster.indices.exists_alias(name=unique_name)


def test_an_export_that_was_traced_for_the_cpu_stays_there():
    probes = read("exported/export/probes.json")["probes"]
    served = ServedModel(Path("exported/export/model.zip"), device="meta")
    vectors = served.embed_in_batches([probe["text"] for probe in probes] * 2)
    np.testing.assert_allclose(vectors, [probe["vector"] for probe in probes] * 2, atol=1e-4)
