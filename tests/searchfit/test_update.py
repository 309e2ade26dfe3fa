"""From a folder of Markdown to a live site, and on through changes to the folder."""

import json
from functools import partial

import pytest

import searchfit
from deploy.cluster.calls import call
from deploy.index.scanning import read_index
from searchfit import SearchfitError
from tests import tiny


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


def test_update_needs_a_deployment(cluster, run, tmp_path):
    with pytest.raises(SearchfitError, match="No index was deployed"):
        searchfit.update(run, client=cluster)
    with pytest.raises(SearchfitError, match="not a run folder"):
        searchfit.update(tmp_path / "nothing", client=cluster)
