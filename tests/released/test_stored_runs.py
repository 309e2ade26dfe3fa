"""Run folders and exports of the second release open whole, whichever model they recommend."""

import json
import shutil
from pathlib import Path

import pytest

import searchfit
from searchfit import SearchfitError
from searchfit.run_folder import RunFolder
from searchfit_core.files import content_hash, read_json

QUERY = "yeast and dough"
RECOMMENDED = {"base-run": "base", "gentle-run": "gentle", "compared-run": "base+bm25"}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """The zip stands for users' data: never write it again. Its runs name their base by a relative path."""
    shutil.unpack_archive(Path(__file__).with_name("version-2.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def hits(run, **settings):
    return {hit.id: hit.score for hit in searchfit.search(run, QUERY, top_k=3, **settings)}


def load_documents(cluster, index):
    documents = map(json.loads, Path("docs.jsonl").read_text().splitlines())
    lines = [line for one in documents for line in ({"index": {"_id": one["id"]}}, one)]
    cluster.bulk(index=index, body=lines, refresh=True)


@pytest.fixture
def deploy(cluster, unique_name):
    """Deploys to this test's index. The models have the stored name, so they are removed by their ids."""
    models = set()

    def call(folder, **settings):
        deployed = searchfit.deploy(folder, client=cluster, index=unique_name, **settings)
        models.update([] if settings.get("dry_run") else [deployed.model_id])
        return deployed

    yield call
    for model in models:
        cluster.transport.perform_request("POST", f"/_plugins/_ml/models/{model}/_undeploy")
        cluster.transport.perform_request("DELETE", f"/_plugins/_ml/models/{model}")


@pytest.mark.parametrize("run", RECOMMENDED)
def test_a_run_searches_exports_and_evaluates(run):
    before, report = read_json(Path(run, "report.json")), RunFolder(run).report()
    assert (report.recommended, report.systems) == (RECOMMENDED[run], before["systems"])
    assert hits(run) == pytest.approx(read_json(Path("hits.json"))[run], abs=1e-3)
    nested = read_json(Path(run, "export/recommended/probes.json"))["probes"][0]["vector"]
    searchfit.export(run)
    assert not Path(run, "export/recommended").exists()
    assert read_json(Path(run, "export/probes.json"))["probes"][0]["vector"] == pytest.approx(
        nested, abs=1e-5
    )
    again = searchfit.evaluate(run, qrels=f"{run}.csv")
    assert again.evidence[0]["tuned"] == pytest.approx(before["evidence"][0]["tuned"], abs=1e-3)
    assert read_json(Path(run, "export/searchfit.json"))["model"] == again.system().model != "gentle"


@pytest.mark.parametrize("run", ["base-run", "gentle-run"])
@pytest.mark.parametrize("copied", [False, True])
def test_a_run_or_a_copy_of_its_export_deploys_the_recommended_model(
    run, copied, deploy, cluster, unique_name
):
    folder = shutil.copytree(Path(run, "export"), "copy") if copied else run
    if copied:
        load_documents(cluster, unique_name)
    exported = content_hash(Path(run, "export"))
    deploy(folder)
    served = {key: (1 + cosine) / 2 for key, cosine in read_json(Path("hits.json"))[run].items()}
    assert hits(folder, client=cluster) == pytest.approx(served, abs=1e-3)
    assert content_hash(Path(run, "export")) == exported


def test_the_tuned_model_of_a_copy_is_refused_if_its_verdict_was_worse(deploy):
    shutil.copytree("base-run/export", "copy")
    with pytest.raises(SearchfitError, match="'worse'"):
        deploy("copy", system="tuned")


@pytest.mark.parametrize("copied", [False, True])
def test_a_stored_comparison_still_gates_each_weight(copied, deploy, cluster, unique_name):
    folder = shutil.copytree("compared-run/export", "copy") if copied else "compared-run"
    load_documents(cluster, unique_name)
    report = content_hash(Path("compared-run/report.json"))
    with pytest.raises(
        SearchfitError, match=r"base\+\w+@0.7 scores 0.766 against 0.916 for your current query"
    ):
        deploy(folder, current_query="search.json", neural_weight=0.72)
    assert "title^2" in json.dumps(deploy(folder, current_query="search.json").query["query"])
    assert content_hash(Path("compared-run/report.json")) == report
