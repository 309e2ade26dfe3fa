from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from deploy.index.state import look_up
from deploy.release.rollback import rollback
from deploy.release.status import status
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, RECORDS, corpus
from tests.cluster.web import Reply

STRICT = {"dynamic": "strict", "properties": {"title": {"type": "text"}, "text": {"type": "text"}}}


def use(site, alias=None):
    """Three writes through the alias, one of each kind."""
    alias = alias or site.name
    site.cluster.index(index=alias, id="added", body={"text": "a late rudder"})
    site.cluster.index(index=alias, id="d1", body={"text": "rewritten"})
    site.cluster.delete(index=alias, id="d2")


def test_writes_deletes_fields_and_aliases_go_back_as_the_dry_run_says(site):
    source = site.create_source(corpus(4), mappings=STRICT, settings={"number_of_shards": 2})
    outgoing = site.deploy(index=site.name).index
    use(site)
    site.cluster.indices.put_alias(index=outgoing, name=f"{site.name}-write")
    site.cluster.indices.put_mapping(index=outgoing, body={"properties": {"sku": {"type": "keyword"}}})
    site.cluster.index(index=site.name, id="coded", body={"sku": "A-1"})
    site.proxy.calls.clear()
    planned = rollback(site.client, site.record, dry_run=True)
    assert not site.proxy.seen(CHANGE)
    undone = rollback(site.client, site.record)
    assert (undone.index, undone.writes_carried, undone.writes_left_behind) == (source, 4, 0)
    assert (planned.index, planned.writes_carried, planned.undeployed) == (source, 4, undone.undeployed)
    listed = {request.path.partition("?")[0] for request in planned.requests}
    # Those two depend on the writes: a new field, and the version that a delete left.
    unlisted = {f"/{source}/_mapping", f"/{outgoing}/_bulk"}
    assert {path for path in listed if not path.endswith(RECORDS)} == set(site.changed_paths()) - unlisted
    assert site.served() == site.served(f"{site.name}-write") == source
    assert site.sources() == site.sources(outgoing)
    assert set(site.sources()) == {"d0", "d1", "d3", "added", "coded"}


def test_writes_go_back_through_two_rollbacks_and_get_the_earlier_models_vectors(site, exported_head):
    source = site.create_source(corpus(4))
    first = site.deploy(index=site.name)
    site.use(exported_head("cls"))
    second = site.deploy(index=site.name)
    assert (second.undeployed, site.loaded()) == (first.model_id, {second.model_id})
    use(site)
    expected = site.sources()
    assert rollback(site.client, site.record).model_id == first.model_id
    assert site.loaded() == {first.model_id}
    (hit,) = site.search("a late rudder", k=1)
    assert (hit.id, hit.score) == ("added", pytest.approx(1, abs=1e-5))
    rollback(site.client, site.record)
    assert (site.served(), site.sources(), site.loaded()) == (source, expected, set())
    with pytest.raises(SearchfitError, match="lists no deployment"):
        rollback(site.client, site.record)


@pytest.mark.parametrize("moment", ["_bulk", "POST /_aliases", "_undeploy"])
def test_a_rollback_that_was_stopped_is_finished_by_the_next(site, moment):
    site.create_source(corpus(4))
    outgoing = site.deploy(index=site.name).index
    use(site)

    def stop(call):
        site.proxy.forward(call)
        site.proxy.refuse("", 500, "stopped", times=1000)

    site.proxy.on(moment, stop)
    with pytest.raises(SearchfitError, match="stopped"):
        rollback(site.client, site.record)
    site.proxy.rules.clear()
    with ThreadPoolExecutor() as pool:  # It waits if the rollback was stopped during the pause.
        deleting = pool.submit(site.cluster.delete, index=site.name, id="added")
        wait([deleting], timeout=1)
        rollback(site.client, site.record)
    assert deleting.result()["result"] == "deleted"
    assert site.served() != outgoing
    assert set(site.sources()) == {"d0", "d1", "d3"}


def test_what_a_concrete_index_took_itself_is_kept_beside_what_its_alias_took(site):
    source = site.create_source(corpus(4), aliased=False)
    alias = site.deploy(index=source).alias
    use(site, alias)
    site.cluster.index(index=source, id="direct", body={"text": "not through the alias"})
    site.cluster.delete(index=source, id="d3")
    rollback(site.client, site.record)
    assert set(site.sources(alias)) == {"d0", "d1", "added", "direct"}


def test_an_earlier_copy_of_a_concrete_index_is_brought_up_to_date(site, exported_head):
    source = site.create_source(corpus(4), aliased=False)
    first = site.deploy(index=source)
    use(site, source)
    site.use(exported_head("cls"))
    site.deploy(index=source)
    assert rollback(site.client, site.record).index == first.index
    assert site.sources(first.alias) == site.sources(source)


def test_an_earlier_corpus_gets_the_writes_and_deletes_and_keeps_its_own_documents(site):
    site.deploy(corpus(4), index=site.name)
    site.deploy(corpus(3, seed=1), index=site.name)
    use(site)
    rollback(site.client, site.record)
    assert set(site.sources()) == {"d0", "d1", "d3", "added"}


def test_a_blocked_index_is_refused_before_anything_changes(site):
    source = site.create_source(corpus(4))
    outgoing = site.deploy(index=site.name).index
    use(site)
    site.cluster.indices.put_settings(index=source, body={"index.blocks.write": True})
    with pytest.raises(SearchfitError, match="Lift its block"):
        rollback(site.client, site.record, dry_run=True)
    assert not look_up(site.cluster, outgoing).state.retired


def test_a_rollback_keeps_a_model_that_another_alias_needs(site):
    site.deploy(corpus(), index=f"{site.name}-other")
    site.deploy(corpus(), index=site.name)
    use(site)
    undone = rollback(site.client, site.record)
    assert (undone.undeployed, undone.writes_left_behind) == (None, 3)
    assert not site.cluster.indices.exists(index=site.name)
    assert site.search("comet")


def test_a_rollback_keeps_a_model_whose_other_users_it_cannot_see(site):
    site.deploy(corpus(2), index=site.name)
    site.proxy.refuse("GET /_cluster/state", 403, "no permissions for [cluster:monitor/state]")
    assert rollback(site.client, site.record).undeployed is None


def test_a_rollback_without_an_index_restores_the_model(site, exported_head):
    first = site.deploy().model_id
    site.use(exported_head("cls"))
    site.deploy()
    assert rollback(site.client, site.record).model_id == first
    assert site.loaded() == {first}


@pytest.mark.parametrize("gone", [["d0"], ["d0", "d1", "d2", "d3"]], ids=["one", "all"])
def test_what_the_old_index_has_lost_is_copied_back(site, gone):
    source = site.create_source(corpus(4))
    site.deploy(index=site.name)
    use(site)
    expected = site.sources()
    site.cluster.bulk(index=source, body=[{"delete": {"_id": key}} for key in gone])
    assert site.status().ok
    site.rollback()
    assert (site.served(), site.sources()) == (source, expected)


def test_an_emptied_concrete_index_is_neither_followed_nor_returned_to_unasked(site):
    source = site.create_source(corpus(4), aliased=False, settings={"refresh_interval": -1})
    alias = site.deploy(index=source).alias
    expected = site.sources(alias)
    site.cluster.bulk(index=source, body=[{"delete": {"_id": key}} for key in ("d0", "d1")])
    with pytest.raises(SearchfitError, match="Nothing was deployed"):
        site.deploy(index=source, confirm=lambda _: False)
    with pytest.raises(SearchfitError, match="stays as it is"):
        site.rollback()
    site.rollback(confirm=lambda question: "Copy back" in question)
    assert (site.served(alias), site.sources(alias)) == (source, expected)


def test_a_document_that_was_written_on_both_sides_is_named_before_one_write_is_lost(site):
    source = site.create_source(corpus(4), aliased=False)
    alias = site.deploy(index=source).alias
    use(site, alias)
    site.cluster.index(index=source, id="d1", body={"text": "not through the alias"})
    questions = []
    with pytest.raises(SearchfitError, match="stays as it is"):
        site.rollback(confirm=questions.append)
    assert ["such as d1." in question for question in questions] == [True]
    site.rollback(confirm=lambda _: True)
    assert site.documents(alias)["d1"]["text"] == "rewritten"


def test_another_index_under_the_old_name_is_not_returned_to(site):
    source = site.create_source(corpus(4))
    live = site.deploy(index=site.name).index
    site.cluster.indices.delete(index=source)
    site.cluster.index(index=source, id="stray", body={"text": "keel"})
    with pytest.raises(SearchfitError, match="another has taken its name"):
        site.rollback()
    assert site.served() == live


def test_no_folder_and_no_meta_are_needed(site):
    source = site.create_source(corpus(4))
    live = site.deploy(index=site.name).index
    site.record.unlink()
    site.cluster.indices.put_mapping(index=site.name, body={"_meta": {"schema": 7}})
    use(site)
    found = status(site.client, None, site.name)
    assert (found.index, found.ok, found.documents) == (live, True, 4)
    assert rollback(site.client, None, site.name).index == source
    assert set(site.sources()) == {"d0", "d1", "d3", "added"}
    with pytest.raises(SearchfitError, match="serves no deployment"):
        rollback(site.client, None, site.name)


@pytest.mark.parametrize(
    "moment", ["POST /_aliases", "_undeploy", "DELETE /_ingest/pipeline/searchfit-lease"]
)
def test_a_killed_rollback_is_finished_and_no_second_is_begun(site, exported_head, moment):
    source = site.create_source(corpus(3))
    first = site.deploy(index=site.name)
    site.use(exported_head("cls"))
    site.deploy(index=site.name)
    site.killed_after("rollback", moment)
    assert site.status().ok == ("lease" in moment)
    for served in (first.index, source):
        assert site.process("rollback").wait() == 0
        assert site.served() == served


def test_a_stopped_rollback_tells_its_own_writes_to_a_concrete_index_from_the_applications(site):
    source = site.create_source(corpus(2), aliased=False)
    alias = site.deploy(index=source).alias
    site.cluster.index(index=alias, id="added", body={"text": "keel"})
    site.proxy.on("_bulk", lambda call: site.proxy.forward(call) and Reply.error(500, "stopped"))
    with pytest.raises(SearchfitError, match="stopped"):
        site.rollback()
    site.cluster.index(index=source, id="direct", body={"text": "mast"})
    site.cluster.delete(index=alias, id="added")
    site.rollback()
    assert set(site.sources(alias)) == {"d0", "d1", "direct"}
