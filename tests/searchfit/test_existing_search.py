"""Comparing with what a cluster serves, without labels. The models are random, so only the wiring shows."""

import json

import pytest

import searchfit
from searchfit import SearchfitError
from tests import tiny

CURRENT = {"query": {"multi_match": {"query": "%SearchText%", "fields": ["title^2", "text"]}}}


def load(cluster, index, documents):
    lines = [line for one in documents for line in ({"index": {"_id": one["id"]}}, one)]
    cluster.bulk(index=index, body=lines, refresh=True)


def test_the_judge_grades_their_query_and_another_live_model(cli, run, site, tmp_path, cluster_url):
    load(site.cluster, site.name, tiny.documents())
    site.deploy(index=site.name)
    file = tmp_path / "configuration.json"
    file.write_text(json.dumps({"name": "shop", "index": site.name, "query": json.dumps(CURRENT)}))
    status, output, _ = cli("evaluate", run, "--url", cluster_url, "--current-query", file)
    report = json.loads((run / "report.json").read_text())
    assert (status, report["judged_by"], set(report["existing"])) == (0, "synthetic", {"current", "live"})
    assert min(report["scores"]["current"], report["scores"]["live"]) > 0
    assert report["weights"]["tuned+current@0.7"] == {"tuned": 0.7, "current": 0.3}
    assert report["recommended"] in report["systems"]
    assert report["recommendation"] in output
    assert all(one["identity"] for one in report["existing"].values())
    planned = cli("deploy", run, "--url", cluster_url, "--index", site.name, "--dry-run", "--force")[1]
    assert "title^2" in planned
    assert "What differs from your query" in planned


def test_an_index_with_other_documents_under_the_same_ids_is_not_compared(run, cluster, unique_name):
    load(cluster, unique_name, [one | {"title": "", "text": "other words"} for one in tiny.documents()])
    with pytest.raises(SearchfitError, match="same ids"):
        searchfit.deploy(run, client=cluster, index=unique_name, current_query=CURRENT)


def test_an_index_with_few_of_the_documents_is_not_compared(run, cluster, unique_name):
    load(cluster, unique_name, tiny.documents()[:2])
    with pytest.raises(SearchfitError, match="same ids"):
        searchfit.deploy(run, client=cluster, index=unique_name, current_query=CURRENT)


def test_run_refuses_a_query_before_it_generates_anything(cluster, unique_name, tmp_path):
    load(cluster, unique_name, tiny.documents())
    ids_only = {"_source": False, "query": {"match": {"id": "%SearchText%"}}}
    settings = {"index": unique_name, "fields": ["title", "text"], "current_query": ids_only, "force": True}
    with pytest.raises(SearchfitError, match=r"neither searches nor returns title, text.*--index-fields"):
        searchfit.run(unique_name, tmp_path / "run", client=cluster, **settings)
    assert not (tmp_path / "run").exists()


def test_a_current_query_needs_a_cluster(run):
    with pytest.raises(SearchfitError, match="needs --url"):
        searchfit.evaluate(run, current_query=CURRENT)
