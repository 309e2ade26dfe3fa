"""The commands against the test cluster."""

import io
import json
import re
import shutil
import socket
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import searchfit
from deploy.export.served import ServedModel
from deploy.index.plan import VECTORS
from deploy.upload.lifecycle import agreement, embed
from searchfit import SearchfitError
from searchfit_core.archive.loading import load_pairs
from searchfit_core.models.cached_encoder import Encoder
from tests import tiny

QUERIES = ("yeast and dough", "a telescope for the eclipse", "fever dose at the clinic")


def test_the_cluster_returns_the_hits_of_local_search(cli, run, cluster_url, unique_name, monkeypatch):
    searchfit.export(run, model_name=unique_name)
    at = ["--url", cluster_url.replace("//", "//someone:s3cret@")]
    deploy = ["deploy", run, *at, "--index", unique_name, "--system", "tuned", "--force"]
    assert cli("doctor", *at)[0] == 0
    assert "_register_meta" in cli(*deploy, "--dry-run")[1]
    assert f"GET /{unique_name}/_search" in cli(*deploy)[1]
    for query in QUERIES:
        local, served = (
            json.loads(cli("search", run, query, "--mode", "neural", "--json", *more)[1]) for more in ([], at)
        )
        assert [(hit["id"], hit["text"]) for hit in served] == [(hit["id"], hit["text"]) for hit in local]
    qrels = run.parent / "qrels.jsonl"
    qrels.write_text(
        "\n".join(json.dumps({"query": d["title"], "doc_id": d["id"]}) for d in tiny.documents())
    )
    report = json.loads(cli("evaluate", run, *at, "--qrels", qrels, "--json")[1])
    assert report["cluster"]["neural"]["ndcg@10"] == pytest.approx(report["evidence"][0]["tuned"], abs=0.005)
    assert len(cli("inspect", f"{cluster_url}/{unique_name}", "--jsonl")[1].splitlines()) == 48
    assert "48 documents: 0 new since training, 0 with missing and 0 with" in cli("status", run, *at)[1]
    assert cli("status", *at, "--index", unique_name)[0] == 0
    assert "POST /_aliases" in cli("rollback", *at, "--index", unique_name, "--dry-run")[1]
    assert "is removed" in cli("rollback", run, *at)[1]
    planned = json.loads(cli("cleanup", run, *at, "--dry-run", "--json")[1])
    assert all(planned[kind] for kind in ("indexes", "models", "caches"))
    for answer in ("n\n", ""):
        with monkeypatch.context() as patched:
            patched.setattr("sys.stdin", terminal := io.StringIO(answer))
            terminal.isatty = lambda: True
            status, output, errors = cli("cleanup", run, *at)
        assert (status != 0, output, planned["indexes"][0] in errors) == (True, "", True)
    status, _, errors = cli("cleanup", *at, "--index", unique_name)
    assert (status, planned["indexes"][0] in errors, "pass --yes" in errors) == (1, True, True)
    assert f"Removed index {planned['indexes'][0]}" in cli("cleanup", run, *at, "--yes")[1]
    assert not any(Path(cache).exists() for cache in planned["caches"])
    assert "nothing to remove" in cli("cleanup", run, *at)[1]
    assert not any(b"s3cret" in path.read_bytes() for path in run.rglob("*") if path.is_file())


def test_one_call_goes_from_a_live_index_to_hybrid_search(cluster, unique_name, fast, tmp_path):
    documents = [{"headline": d["title"], "body": f"{d['title']} {d['text']}"} for d in tiny.documents(30)]
    cluster.bulk(index=unique_name, body=[x for d in documents for x in ({"index": {}}, d)], refresh=True)
    settings = fast["run"] | {
        "model_name": unique_name,
        "passage_tokens": 30,
        "system": "tuned",
        "force": True,
    }
    result = searchfit.run(unique_name, tmp_path, client=cluster, index=unique_name, **settings)
    assert (result.deployed.alias, result.deployed.documents) == (f"{unique_name}-live", 30)
    local, served = (
        searchfit.search(tmp_path, QUERIES[0], mode="neural", client=client) for client in (None, cluster)
    )
    assert [hit.id for hit in served] == [hit.id for hit in local]
    assert [2 * hit.score - 1 for hit in served] == pytest.approx([hit.score for hit in local], abs=1e-3)
    assert searchfit.search(tmp_path, QUERIES[0], client=cluster, mode="hybrid")[0].text.startswith("baking")


def test_a_client_that_only_reads_deploys_nothing_and_a_copied_export_cuts_passages_as_its_run(
    cluster, unique_name, fast, tmp_path
):
    documents = [{"body": d["text"]} for d in tiny.documents(12)]
    cluster.bulk(index=unique_name, body=[x for d in documents for x in ({"index": {}}, d)], refresh=True)
    settings = fast["run"] | {"model_name": unique_name, "passage_tokens": 30}
    assert searchfit.run(unique_name, tmp_path / "run", client=cluster, **settings).deployed is None
    copy = shutil.copytree(tmp_path / "run" / "export", tmp_path / "copy")
    shutil.rmtree(tmp_path / "run")
    planned = searchfit.deploy(copy, client=cluster, index=unique_name, dry_run=True, force=True)
    sent = json.dumps([request.body for request in planned.requests], default=str)
    assert '"words": 30' in sent
    assert '"fields": ["body"]' in sent


@pytest.mark.parametrize("how", ["run", "shorter", "copy"])
def test_the_runs_encoder_embeds_where_it_reads_as_the_export_does_and_else_the_export(
    how, run, cluster, unique_name, tmp_path, monkeypatch
):
    seen = {Encoder: [], ServedModel: []}

    def spy(kind, name):
        real = getattr(kind, name)

        def method(self, texts, *more, **named):
            seen[kind] += texts
            return real(self, texts, *more, **named)

        monkeypatch.setattr(kind, name, method)

    searchfit.export(run, model_name=unique_name, ml_config=["model_max_length=9"] * (how == "shorter"))
    folder = shutil.copytree(run / "export", tmp_path / "copy") if how == "copy" else run
    passages = list(load_pairs(run).passages["text"][:5])
    lines = [line for n, text in enumerate(passages) for line in ({"index": {"_id": n}}, {"text": text})]
    cluster.bulk(index=unique_name, body=lines, refresh=True)
    spy(Encoder, "encode")
    spy(ServedModel, "embed_in_batches")
    live = searchfit.deploy(folder, client=cluster, index=unique_name, force=True, device="cpu")
    used, unused = (Encoder, ServedModel) if how == "run" else (ServedModel, Encoder)
    assert (set(passages) <= set(seen[used]), seen[unused]) == (True, [])
    stored = [cluster.get(index=live.alias, id=n)["_source"][VECTORS][0]["knn"] for n in range(5)]
    assert agreement(np.array(stored), embed(cluster, live.model_id, passages))[0] > 0.99


def test_a_cluster_that_is_down_stops_a_run_before_any_work(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("deploy.cluster.calls.FIRST_PAUSE_SECONDS", 0)
    with socket.socket() as silent, pytest.raises(SearchfitError, match=r"127\.0\.0\.1"):
        silent.bind(("127.0.0.1", 0))
        searchfit.run(corpus, tmp_path / "run", url=f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert not (tmp_path / "run").exists()


def test_the_notebook_runs_to_a_deployed_search_with_no_stray_output(cluster_url, unique_name, tmp_path):
    """With the default models, on fewer sections."""
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "demo.ipynb", as_version=4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source += f"\nURL, INDEX, SECTIONS = {cluster_url!r}, {unique_name!r}, 30"
    notebook.cells.append(nbformat.v4.new_code_cell("print(len(hits), len(queries['kind'].unique()))"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs[0].text == "3 3\n"
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    logged = "".join(output.text for output in outputs if output.get("name") == "stderr")
    assert "Kept " in logged
    assert not re.findall(r".*(?:%\||\w+Warning|\[transformers\]|Building index).*", logged)
