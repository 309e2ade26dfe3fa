"""From a folder of Markdown to a live site, and on through changes to the folder."""

import json
from dataclasses import replace
from functools import partial

import pytest

import searchfit
from deploy.cluster.calls import call
from deploy.index.plan import VECTORS, QueryPlan
from deploy.index.scanning import read_index
from deploy.release.settings import DeploySettings
from searchfit import SearchfitError
from searchfit.options import Options
from searchfit.run_folder import DEPLOYMENT, EXPORT, TRAINING, RunFolder
from searchfit.stages import deployment
from searchfit_core.files import read_json, write_json
from tests import tiny
from tests.searchfit.test_endpoint_queries import documents, served  # noqa: F401


def write_page(folder, name, title, text, **front):
    matter = "".join(
        f"{key}: {value}\n" for key, value in {"title": title, "version": "'2.10'", **front}.items()
    )
    (folder / f"{name}.md").write_text(f"---\n{matter}---\n{text}\n")


def test_the_live_index_follows_a_folder(cluster, cluster_url, unique_name, fast, tmp_path, cli):
    pages, run, name = tmp_path / "pages", tmp_path / "run", unique_name
    pages.mkdir()
    for one in tiny.documents(24):
        write_page(pages, one["id"], one["title"], one["text"])
    sections = (f"## Part {n}\n\n{one['text']}\n" for n, one in enumerate(tiny.documents(14, seed=1)))
    write_page(pages, "d23", "A long page", "\n".join(sections))
    settings = {"client": cluster, "index": name, "model_name": name, "force": True} | fast["run"]
    deployed = searchfit.run(pages, run, **settings).deployed
    update = partial(cli, "update", run, "--url", cluster_url)

    def stored():
        return {one["_id"].removesuffix(".md"): one for one in read_index(cluster, name)}

    def search(text, **params):
        body = {"id": deployed.template, "params": {"text": text} | params}
        return call(cluster, "POST", f"/{name}/_search/template", body)["hits"]["hits"]

    ids = {key: one["_id"] for key, one in stored().items()}
    cluster.index(index=name, id="notice", body={"text": "The site is closed on Sunday."})
    cluster.update(index=name, id=ids["d1"], body={"doc": {"views": 7}})
    (pages / "d0.md").unlink()
    write_page(pages, "d1", "Kites", "A kite needs wind.", version="'3.0'", supplier="Acme")
    write_page(pages, "fresh", "Drums", "A drum needs a stick.", version="'3.0'")
    status, output, errors = update(pages, "--json")
    assert status == 0, errors
    assert [json.loads(output)[key] for key in ("added", "changed", "deleted")] == [1, 1, 1]
    expected = {path.stem for path in pages.iterdir()} | {"notice"}
    assert set(stored()) == expected
    assert stored()["d1"].items() >= {"views": 7, "title": "Kites", "supplier": "Acme"}.items()
    hits = search("kite", filter={"term": {"version": "3.0"}})
    assert sorted(hit["_source"]["title"] for hit in hits) == ["Drums", "Kites"]
    assert "Acme" not in json.dumps(hits)
    assert "is up to date, with 25 documents" in update(pages)[1]
    assert searchfit.status(run, client=cluster).ok

    # The run's own corpus is older than the index now.
    assert not searchfit.deploy(run, client=cluster, index=name, force=True).added
    wrong = tmp_path / "wrong"
    wrong.mkdir()
    write_page(wrong, "readme", "Readme", "Not the site.")
    status, _, errors = update(wrong)
    assert status == 1
    assert "lacks 24 of the 24 documents" in " ".join(errors.split())
    assert set(stored()) == expected

    (pages / "d2.md").unlink()
    write_page(pages, "later", "Flutes", "A flute needs breath.")
    again = searchfit.run(pages, run, **settings).deployed
    assert (again.added, again.changed, again.deleted, again.documents) == (1, 0, 1, 25)
    assert set(stored()) == expected - {"d2"} | {"later"}
    assert stored()["d1"]["views"] == 7


def test_later_documents_get_queries_and_none_is_paid_for_twice(cluster, unique_name, served, fast):  # noqa: F811
    run, name = served.folder, unique_name
    served.generate(documents(range(30)), text_queries=("sentence",))
    searchfit.train(run.path, run.path, **fast["train"])
    trusted = {"query_share": 0.4, "left_out_generated": False}  # By a tiny model, all queries are poor.
    write_json(run / TRAINING, read_json(run / TRAINING) | trusted)
    searchfit.export(run.path, model_name=name)
    release = run.release(run / EXPORT)
    release = replace(release, system=replace(release.system, expanded=True))
    options = Options([DeploySettings], {"index": name})
    deployment.deploy(cluster, release, QueryPlan(), run / DEPLOYMENT, RunFolder(run.path), options)
    update = partial(searchfit.update, run.path, client=cluster)

    def queries(key):
        return cluster.get(index=name, id=key)["_source"][VECTORS][0].get("queries")

    assert sum(bool(queries(f"d{n}")) for n in range(30)) >= 27
    served.paid.clear()
    cluster.index(index=name, id="own", body={"text": "All about item99."})
    assert searchfit.status(run.path, client=cluster).without_queries
    assert "1 request" in update(documents(range(30)), dry_run=True).cost
    assert update(documents(range(31))).without_queries == 0
    assert (queries("own"), queries("d30")) == (["buy item99"], ["buy item30"])

    cluster.delete(index=name, id="own")
    cluster.index(index=name, id="own", body={"text": "All about item99."})
    cluster.index(index=name, id="other", body={"text": "All about item98."})
    assert update(synthetic_queries=[{"doc_id": "other", "query": "a rare thing"}]).given_queries == 2
    assert (queries("own"), queries("other")) == (["buy item99"], ["a rare thing"])
    assert sorted(served.paid) == ["item30", "item99"]


def test_update_needs_a_deployment(cluster, run, tmp_path):
    with pytest.raises(SearchfitError, match="No index was deployed"):
        searchfit.update(run, client=cluster)
    with pytest.raises(SearchfitError, match="not a run folder"):
        searchfit.update(tmp_path / "nothing", client=cluster)
