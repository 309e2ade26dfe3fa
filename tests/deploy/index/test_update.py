"""`update` in place: queries for the documents that lack them, and files that the index follows."""

from unittest.mock import Mock

import pytest

from deploy.index.plan import VECTORS, SearchPlan
from deploy.index.scanning import LOADED
from deploy.release.following import Files
from deploy.release.update import Order, Sources, update
from deploy.upload.package import open_package
from searchfit_core.errors import SearchfitError
from searchfit_core.files import write_json
from tests.cluster.site import EXPORT, corpus
from tests.deploy.index.expanded import PLAN, asked, expander_for, with_queries


class Updating:
    """A deployment of `corpus(20)` with queries, and a generator that notes what it is asked."""

    def __init__(self, site, model, *, source=False):
        self.site, self.loaded, self.paid = site, corpus(20), []
        self.expander = expander_for(site, model, self.loaded)
        if source:
            site.create_source(self.loaded)
        site.deploy(None if source else self.loaded, PLAN, expander=self.expander, index=site.name)

    def order(self, passages):
        def get():
            self.paid += [one.doc_id for one in passages]
            return {one.text: [f"new {asked(one.doc_id)}"] for one in passages}

        return Order(f"{len(passages)} passages", get)

    def __call__(self, documents=None, agree=False, **options):
        package = open_package(self.site.export, None)
        sources = Sources(package, [EXPORT], self.expander, self.order, lambda: self.loaded)
        files = documents and (lambda _: Files(lambda: documents))
        return update(self.site.client, self.site.name, lambda _: sources, files, lambda _: agree, **options)


def test_queries_are_restored_or_written_and_no_write_is_lost(site, exported_head):
    site.proxy.pose_as("2.19.0")  # Its pipeline cannot keep queries through a rewrite.
    updating, client, name = Updating(site, exported_head(), source=True), site.cluster, site.name
    before = with_queries(site)
    client.index(index=name, id="d0", body={"text": updating.loaded[0]["text"]})
    client.index(index=name, id="new", version=70, version_type="external", body={"text": "a kite"})
    client.index(index=name, id="busy", routing="r", body={"text": "a drum"})
    client.bulk(index=name, body=[{"update": {"_id": "d1"}}, {"doc": {"text": "redacted"}}])
    site.proxy.calls.clear()
    planned = updating(dry_run=True)
    assert (planned.given_queries, planned.without_queries, planned.cost) == (1, 3, "3 passages")
    assert not updating.paid
    assert not site.changed_paths()

    price = {"doc": {"price": 5}}
    site.proxy.before(
        "PUT .*/_settings", lambda: client.update(index=name, id="busy", routing="r", body=price)
    )
    done = updating()
    assert (done.given_queries, done.embedded_again, done.without_queries) == (4, 1, 0)
    assert sorted(updating.paid) == ["busy", "d1", "new"]
    after = with_queries(site)
    assert after["d0"][0]["knn"] == pytest.approx(before["d0"][0]["knn"], abs=1e-5)
    assert after["d1"][0]["queries"] == [f"new {asked('d1')}"]
    assert client.get(index=name, id="busy", routing="r")["_source"]["price"] == 5
    assert client.get(index=name, id="new")["_version"] == 70
    assert (site.status().without_queries, site.status().ok) == (0, True)
    assert updating().given_queries == 0
    assert len(updating.paid) == 3
    with pytest.raises(SearchfitError, match="the application's own index"):
        updating(corpus(2))


def test_the_index_follows_the_files_beside_the_application(site, exported_head):
    updating, client, name = Updating(site, exported_head()), site.cluster, site.name
    files = {one["_id"]: one for one in updating.loaded}
    before = with_queries(site)
    client.index(index=name, id="own", body=client.get(index=name, id="d0")["_source"] | {"text": "ours"})
    client.index(index=name, id="d1", body={"title": files["d1"]["title"], "text": files["d1"]["text"]})
    client.update(index=name, id="d2", body={"doc": {"views": 1, "meta": {"seen": True}}})
    client.delete(index=name, id="d5")
    del files["d0"], files["d1"]
    files["d2"] = files["d2"] | {"text": "revised", "meta": {"lang": "en", "draft": True}}
    files["d3"] = files["d3"] | {"rating": 4.5}
    files["page"] = {"_id": "page", "title": "", "text": "a page"}
    planned = updating(list(files.values()), dry_run=True)
    assert "d0" in site.documents()

    # The first try fails after its writes, as a kill would leave it, and the application writes meanwhile.
    site.proxy.before("POST .*/_bulk", lambda: client.update(index=name, id="d2", body={"doc": {"views": 2}}))
    order, updating.order = updating.order, lambda _: Order("", refuse)
    with pytest.raises(SearchfitError, match="is up to date, except"):
        updating(list(files.values()), agree=True)
    assert (planned.added, planned.changed, planned.deleted) == (2, 2, 2)
    updating.order, files["d2"]["meta"] = order, {"lang": "de"}
    done = updating(list(files.values()))
    assert (done.added, done.changed, done.deleted, done.without_queries) == (0, 1, 0, 0)
    assert sorted(updating.paid) == ["d2", "own", "page"]
    found = site.documents()
    assert found.pop("own")["text"] == "ours"
    assert found == files | {"d2": files["d2"] | {"views": 2, "meta": {"lang": "de", "seen": True}}}
    assert with_queries(site)["d3"][0]["knn"] == pytest.approx(before["d3"][0]["knn"], abs=1e-6)

    site.proxy.calls.clear()
    assert not updating(list(files.values())).changed
    for wrong in (list(files.values())[2:], [*files.values(), {"_id": "own", "title": "", "text": "theirs"}]):
        with pytest.raises(SearchfitError, match="Nothing was changed"):
            updating(wrong)
    assert not site.changed_paths()


@pytest.mark.parametrize(("changed", "loads"), [(3, 0), (4, 1)])
def test_a_few_changed_passages_get_the_same_vectors_with_no_model_loaded_here(
    site, monkeypatch, changed, loads
):
    monkeypatch.setattr("deploy.release.update.FEW_PASSAGES", 3)
    site.deploy(corpus(8), index=site.name)
    files = [one | {"text": f"page {n}"} if n < changed else one for n, one in enumerate(corpus(8))]
    package, loader = open_package(site.export, None), Mock(wraps=EXPORT)
    update(site.client, site.name, lambda _: Sources(package, [loader]), lambda _: Files(lambda: files), bool)
    assert loader.call_count == loads
    for one in files[:changed]:
        (vector,) = site.cluster.get(index=site.name, id=one["_id"])["_source"][VECTORS]
        (wanted,) = EXPORT(package)([one["text"]])
        assert vector["knn"] == pytest.approx(wanted, abs=1e-4)


def test_ids_that_would_pass_to_other_documents_need_a_yes(site, exported_head):
    updating = Updating(site, exported_head())
    before = site.documents()
    shifted = [one | {"_id": f"d{row}"} for row, one in enumerate(updating.loaded[1:])]
    with pytest.raises(SearchfitError, match="Nothing was changed"):
        updating(shifted)
    assert site.documents() == before
    assert updating(shifted, agree=True).changed == 19


def test_an_update_that_is_killed_at_any_write_is_finished_by_the_next(site):
    files = corpus(20)
    site.deploy(files, index=site.name)
    site.cluster.index(index=site.name, id="own", body={"text": "ours"})
    for turn, (moment, skipping) in enumerate([("POST .*/_bulk", 0), ("POST .*/_bulk", 1)]):
        new = {"_id": f"new{turn}", "title": "", "text": "a page"}
        files = [files[1] | {"text": f"revision {turn}"}, *files[2:], new]
        write_json(site.folder / "corpus.json", files)
        site.killed_after("update", moment, skipping)
        errors = (again := site.process("update")).communicate()[1]
        assert again.returncode == 0, errors
        assert site.documents() == {one["_id"]: one for one in [*files, {"_id": "own", "text": "ours"}]}
        assert site.status().ok


def refuse():
    raise SearchfitError("The endpoint is down.")


def test_documents_that_an_earlier_release_loaded_are_known_without_a_mark(site, monkeypatch):
    monkeypatch.setattr("deploy.release.deployment.marked", lambda document: document)
    loaded = corpus(20)
    site.deploy(loaded, index=site.name)
    site.cluster.index(index=site.name, id="own", body={"text": "ours"})
    vectors = site.vectors("d1")
    files = Files(lambda: loaded[1:])
    done = update(site.client, site.name, lambda _: Sources(None), lambda _: files, bool)
    assert (done.added, done.changed, done.deleted, done.documents) == (0, 0, 1, 20)
    stored = site.cluster.get(index=site.name, id="d1")["_source"]
    assert stored[LOADED]["id"] == "d1"
    assert stored[VECTORS][0]["knn"] == vectors[0]


def test_a_private_field_that_an_update_brought_stays_hidden_after_a_rollback(site):
    loaded = corpus(2)
    site.deploy(loaded, index=site.name)
    template = site.deploy(loaded, SearchPlan(("text",), 20), index=site.name).template
    files = Files(lambda: [one | {"cost": 3.5} for one in loaded], (("cost", "price"),))
    assert update(site.client, site.name, lambda _: Sources(None), lambda _: files, bool).changed == 2
    site.rollback()
    assert site.documents()["d0"]["cost"] == 3.5
    answer = site.cluster.search_template(index=site.name, body={"id": template, "params": {"text": "oven"}})
    assert {key for hit in answer["hits"]["hits"] for key in hit["_source"]} == {"title", "text"}
