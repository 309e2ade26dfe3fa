"""The requests that no hold keeps: an `_update` that changes nothing, and a write that says how to wait."""

import pytest

from searchfit_core.errors import SearchfitError
from tests.deploy.index.test_pause import around_the_move

UNHELD = {"wait_for_active_shards": 1}
COUNTING = {"script": {"source": "ctx._source.count += 1"}}


@pytest.fixture
def source(site):
    """The first letter of an id tells its shard."""
    documents = [
        {"_id": key, "routing": key[0], "text": "keel", "colour": "red", "count": 0}
        for key in ("a1", "a2", "a3", "a4", "b1", "b2")
    ]
    index = site.create_source(documents, settings={"number_of_shards": 2})
    shards = [site.cluster.search_shards(index=index, routing=it)["shards"][0][0]["shard"] for it in "ab"]
    assert shards[0] != shards[1]
    return index


def write(site, operation, key, body=None, **options):
    options |= {"body": body} if body else {}
    return getattr(site.cluster, operation)(index=site.name, id=key, routing=key[0], **options)["result"]


def paint(site, key, colour, **options):
    return write(site, "update", key, {"doc": {"colour": colour}}, **options)


def naming(keys):
    return pytest.raises(SearchfitError, match=f"may lack an acknowledged write: {keys}\\. Compare")


def test_a_write_up_to_the_last_moment_is_carried_before_the_move_so_that_undoing_it_works(
    site, source, monkeypatch
):
    monkeypatch.setattr("deploy.index.switching.QUIET_SECONDS", 60)
    seen = []

    def last_save(call):
        if b'noops\\": {\\"' in call.body and not seen:
            seen.append(paint(site, "a1", "blue"))
        return site.proxy.forward(call)

    def after():
        seen.append(paint(site, "a2", "red"))
        seen.append(paint(site, "a1", "red", **UNHELD))

    site.proxy.on("PUT .*-record", last_save, times=100)
    around_the_move(site, lambda: None, after)
    site.deploy(index=site.name)
    assert (seen, site.documents()["a1"]["colour"]) == (["updated", "noop", "updated"], "red")


@pytest.mark.parametrize("killed", [False, True])
def test_an_update_that_may_have_been_ignored_fails_the_command_and_status_until_it_is_checked(
    site, source, killed
):
    def before():
        paint(site, "a1", "blue")
        paint(site, "b1", "blue")
        write(site, "index", "a2", {"text": "keel", "colour": "red", "count": 0})

    def after():
        assert paint(site, "a1", "red") == "noop"

    if killed:
        site.proxy.on("POST /_aliases", lambda call: (before(), site.proxy.forward(call), process.kill())[1])
        process = site.process("deploy")
        process.communicate()
        after()
    else:
        around_the_move(site, before, after)
    with naming("a1"):
        site.deploy(index=site.name)
    found = site.status()
    assert (found.ok, found.missing_vectors, len(found.advice)) == (False, 0, 1)
    assert f"a1. Compare them in {source} and {site.served()}" in found.advice[0]
    with naming("a1"):
        site.rollback()
    assert paint(site, "a1", "red") == "updated"
    site.deploy(index=site.name, confirm=lambda question: "a1" in question)
    assert site.status().ok


def test_requests_that_do_not_wait_raise_no_alarm_if_they_are_for_other_documents(site, source):
    def after():
        assert paint(site, "b1", "red") == "noop"
        paint(site, "a2", "green", **UNHELD)
        write(site, "delete", "a3", **UNHELD)
        site.proxy.before("_bulk", lambda: paint(site, "a4", "green", **UNHELD))

    around_the_move(site, lambda: paint(site, "a1", "blue"), after)
    site.deploy(index=site.name)
    colours = {key: it["colour"] for key, it in site.documents().items() if key[0] == "a"}
    assert (colours, site.status().ok) == ({"a1": "blue", "a2": "green", "a4": "green"}, True)


def test_a_write_that_does_not_wait_is_kept_and_fails_a_rollback_until_it_is_checked(site, source):
    live = site.deploy(index=site.name).index

    def before():
        write(site, "update", "a1", COUNTING)
        write(site, "delete", "a4")
        for key in ("a2", "a3", "b1"):
            paint(site, key, "blue")

    def after():
        write(site, "update", "a1", COUNTING, **UNHELD)
        write(site, "delete", "a2", **UNHELD)
        for key in ("a3", "a4"):
            paint(site, key, "green", **UNHELD)

    around_the_move(site, before, after)
    with naming("a1, a2, a3, a4") as caught:
        site.rollback()
    assert (f"in {source} and {live}" in str(caught.value), site.served()) == (True, source)
    colours = {key: it["colour"] for key, it in site.documents().items()}
    assert colours == {"a1": "red", "a3": "green", "a4": "green", "b1": "blue", "b2": "red"}
    assert "a4. Compare" in site.status().advice[0]
    assert (site.rollback(confirm=bool).index, site.status().ok) == (source, True)


def test_a_write_that_comes_between_our_read_and_our_write_is_noticed(site, source):
    def after():
        site.proxy.before("_bulk", lambda: paint(site, "a1", "green", **UNHELD))

    around_the_move(site, lambda: paint(site, "a1", "blue"), after)
    with naming("a1"):
        site.deploy(index=site.name)
