import dataclasses
import json
import random

import numpy as np
import pytest

from deploy.cluster.calls import call, call_once
from deploy.index.fields import document_passages, document_text
from deploy.index.freshness import vector_state
from deploy.index.plan import VECTORS, SearchPlan
from deploy.index.state import look_up
from deploy.upload.lifecycle import embed
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, corpus

KEYS = [
    "",
    " ",
    "a",
    "a.b",
    "a.",
    ".a",
    "a..b",
    "b",
    "s",
    "search",
    "_ingest",
    "knn",
    "{{a}}",
    'q"',
    "é",
    "1" * 20,
]
SCALARS = [None, True, False, 0, -1, 1.0, 0.0012345678901234567, 1e300, 2**63, 2**64 - 1, -(10**30), ""]
SCALARS += [
    "comet",
    "a,12345678901234567890123,",
    '":[12345678901234567890123]\\',
    "東京 🚀\n\u2028",
    "{{text}}",
    "$1",
]
KNOWN = {
    "both forms": {"geo": {"lat": 1}, "geo.lon": 2},
    "geojson": {"shape": {"type": "LineString", "coordinates": [[13.4, 52.5], [2.35, 48.85]]}},
    "objects": {"offers": [{"price": 1, "shop": "a"}, {"price": 2, "shop": "b", "x.y": [[1, 2], []]}]},
    "unsigned": {"serial": 2**64 - 1, "any": {"": [2**70]}},
}
MAPPINGS = {
    "dynamic": False,
    "properties": {
        "text": {"type": "text"},
        "serial": {"type": "unsigned_long"},
        "shape": {"type": "geo_shape"},
        "any": {"type": "object", "enabled": False},
    },
}


def json_value(chance, depth):
    kind = chance.randrange(3) if depth else 0
    if kind == 1:
        return [json_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    if kind == 2:
        return {key: json_value(chance, depth - 1) for key in chance.sample(KEYS, chance.randrange(5))}
    return chance.choice(SCALARS)


def json_documents(seed, count):
    chance = random.Random(seed)
    documents = dict(KNOWN)
    for number in range(count):
        top = {key: json_value(chance, 2) for key in chance.sample(["a", "a.b", "s", "search", "_ingest"], 2)}
        documents[str(number)] = top | {"any": {key: json_value(chance, 3) for key in chance.sample(KEYS, 3)}}
    texts = [{"text": "a comet"}, {"text": "yeast"}, {"text": 10**25}, {}]
    return {f"{seed}-{key}": it | texts[n % 4] for n, (key, it) in enumerate(documents.items())}


def as_stored(documents):
    return {key: json.dumps(document, sort_keys=True) for key, document in documents.items()}


def test_any_json_document_is_stored_as_it_was_written_and_gets_its_vector(site):
    copied, later = json_documents(1, 40), json_documents(2, 40)
    site.create_source([{"_id": key} | it for key, it in copied.items()], mappings=MAPPINGS)
    deployment = site.deploy(plan=SearchPlan(("text",)), index=site.name)
    lines = [json.dumps(line) for key, it in later.items() for line in ({"index": {"_id": key}}, it)]
    assert not site.cluster.bulk(index=site.name, body=lines)["errors"]
    site.cluster.update(index=site.name, id="2-unsigned", body={"doc": {"text": "rudder"}})
    later["2-unsigned"]["text"] = "rudder"
    assert site.sources() == as_stored(copied | later)
    state = look_up(site.cluster, deployment.index).state
    for hit in site.cluster.search(index=site.name, body={"size": 100})["hits"]["hits"]:
        assert vector_state(hit, state) == "fresh"
        assert ("searchfit_vectors" in hit["_source"]) == ("text" in hit["_source"])


def test_a_document_that_changed_on_the_way_keeps_the_alias_where_it_is(site):
    source = site.create_source([{"_id": "a", "text": "comet", "stock": 1}])
    changed = lambda call: dataclasses.replace(call, body=call.body.replace(b'"stock": 1', b'"stock": 1.0'))  # noqa: E731
    site.proxy.on("_bulk", lambda call: site.proxy.forward(changed(call)))
    with pytest.raises(SearchfitError, match=r"'a' .* differs from its source in 'stock'"):
        site.deploy(index=site.name)
    assert site.served() == source


PIECES = [
    "<p>",
    "</P>",
    "<b>",
    "</b>",
    "<br/>",
    "<script>",
    "</SCRIPT",
    "<style a='1'>",
    "</style>",
    "<!--",
    "-->",
]
PIECES += [
    "<!x",
    "<?",
    "<",
    ">",
    "</",
    "<1",
    "&amp;",
    "&lt;",
    "&nbsp;",
    "&nope;",
    "&#233;",
    "&#x1F680;",
    "&#0;",
    "&#xD800;",
]
PIECES += ["&#1234567;", "&#12a;", "&", ";", " ", "\n", "\xa0", "🚀", "comet ", "yeast", "keel mast ", "İ"]


def test_the_cluster_embeds_the_passages_that_training_would(site):
    chance = random.Random(0)
    documents = [
        {
            "_id": str(n),
            "title": chance.choice(["<i>Sail</i>s", "", "oven " * 61]),
            "tags": ["<raw>", True, 7],
        }
        | {"body": "".join(chance.choices(PIECES, k=30))}
        for n in range(40)
    ]
    fields = {name: {"type": "text"} for name in ("title", "tags", "body")}
    site.create_source(documents, mappings={"properties": fields})
    plan = SearchPlan(("title", "tags", "body"), 24, markup_fields=("title", "body"), repeated_title="title")
    documents.append({"_id": "long", "title": "<i>Sail</i>s", "body": "<p>mast &amp; keel</p>" * 20})
    deployment = site.deploy(plan=plan, index=site.name, embed_on="cluster")
    assert deployment.embedded_again == 0
    site.cluster.index(index=site.name, id="huge", body={"body": "<b></b>" * 10 + " " * 1_200_000 + "keel"})
    site.cluster.index(index=site.name, id="long", body={k: documents[-1][k] for k in ("title", "body")})
    assert document_text(documents[-1], plan).startswith("Sails mast & keel mast")
    assert document_passages(documents[-1], plan)[1].startswith("Sails ")
    for document in [*documents[:6], documents[-1], {"_id": "huge", "body": "keel"}]:
        expected = embed(site.cluster, deployment.model_id, document_passages(document, plan))
        np.testing.assert_allclose(site.vectors(document["_id"]), expected, atol=1e-5)


@pytest.mark.parametrize("field", ["content", "text.en", "everything"])
def test_a_field_that_is_not_in_the_source_stands_for_the_one_that_feeds_it(site, field):
    text = {
        "type": "text",
        "copy_to": "everything",
        "fields": {"en": {"type": "text", "analyzer": "english"}},
    }
    fields = {"text": text, "content": {"type": "alias", "path": "text"}, "everything": {"type": "text"}}
    site.create_source([{"_id": "a", "title": "Sails", "text": "yeast"}], mappings={"properties": fields})
    model_id = site.deploy(plan=SearchPlan(("title", field)), index=site.name).model_id
    np.testing.assert_allclose(site.vectors("a"), embed(site.cluster, model_id, ["Sails yeast"]), atol=1e-5)


@pytest.mark.parametrize("moment", ["_register_meta", "_bulk", "POST /_aliases"])
def test_a_field_that_is_mapped_meanwhile_is_mapped_in_the_new_index(site, moment):
    fields = {"title": {"type": "text"}, "text": {"type": "text"}}
    source = site.create_source(corpus(3), mappings={"dynamic": "strict", "properties": fields})

    def add_field():
        site.cluster.indices.put_mapping(index=source, body={"properties": {"sku": {"type": "keyword"}}})
        site.cluster.index(index=source, id="late", body={"sku": "A-1"})

    site.proxy.before(moment, add_field)
    site.deploy(index=site.name)
    assert site.cluster.count(index=site.name, body={"query": {"term": {"sku": "A-1"}}})["count"] == 1


def test_every_alias_of_the_source_moves_and_a_copy_beside_one_is_refused(site):
    aliases = {site.name: {}, f"{site.name}-write": {"is_write_index": True}}
    source = site.create_source(corpus(3), aliases=aliases)
    with pytest.raises(SearchfitError, match=f"Give --index {site.name}"):
        site.deploy(index=source)
    assert not site.proxy.seen(CHANGE)
    index = site.deploy(index=site.name).index
    assert site.cluster.indices.get_alias(name=f"{site.name}*") == {index: {"aliases": aliases}}


def test_an_index_made_from_a_corpus_is_analysed_in_its_language(site):
    documents = [{"_id": "a", "title": "", "text": "Die Häuser der Stadt"}]
    site.deploy(documents, SearchPlan(("text",), language="de"), index=site.name)
    assert site.cluster.count(index=site.name, body={"query": {"match": {"text": "Haus"}}})["count"] == 1


DIGITS = (
    '{"text": 2.50, "version": 1.10, "amount": 12345678901234567.89, "price": 19.90, '
    '"any": [{"tiny": 0.0001, "java": 1.0E7, "long": 123456789012345678901234567890}, '
    "[0.10000000000000000001]]}"
)


def as_spelled(site, key):
    found = call_once(site.cluster, "GET", f"/{site.name}/_doc/{key}", parse_float=str)["_source"]
    return {name: value for name, value in found.items() if name != VECTORS}


@pytest.mark.parametrize("embed_on", ["client", "cluster"])
def test_the_copy_and_a_rollback_keep_every_digit_and_the_fields_at_risk_are_named(site, embed_on, caplog):
    types = {"text": "text", "version": "keyword", "amount": "double", "price": "float"}
    mappings = {"dynamic": False, "properties": {name: {"type": kind} for name, kind in types.items()}}
    source = site.create_source(corpus(1), mappings=mappings)

    def write(key):
        call(site.cluster, "PUT", f"/{source}/_doc/{key}", DIGITS.encode())

    write("early")
    assert site.deploy(index=site.name, dry_run=True).rounded_fields == ("amount", "any", "text", "version")
    site.proxy.before("POST /_aliases", lambda: write("late"))
    assert site.deploy(index=site.name, embed_on=embed_on).rounded_fields == (
        "amount",
        "any",
        "text",
        "version",
    )
    assert "as strings: amount, any, text, version" in caplog.text
    expected = json.loads(DIGITS, parse_float=str)
    assert as_spelled(site, "early") == as_spelled(site, "late") == expected
    assert site.cluster.count(index=site.name, body={"query": {"term": {"version": "1.10"}}})["count"] == 2
    assert site.status().ok
    site.cluster.delete(index=source, id="early")
    site.rollback()
    assert as_spelled(site, "early") == expected
