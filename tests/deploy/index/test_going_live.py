import dataclasses
import json
from itertools import groupby

import pytest
from sentence_transformers import SentenceTransformer

from deploy.index.plan import VECTORS, SearchPlan
from deploy.query.dsl import filled
from searchfit_core.corpus.passages import passage_spans
from searchfit_core.errors import SearchfitError
from tests.cluster.site import CHANGE, RECORDS, corpus, weighted


def test_a_document_scores_as_its_best_passage_does_locally(site, exported_head):
    documents = corpus(18)
    site.deploy(documents, SearchPlan(("body",), passage_tokens=14, passage_overlap=0.2), index=site.name)
    model = SentenceTransformer(str(exported_head().parent / "model"), device="cpu")
    expected = {}
    for document in documents:
        passages = [document["text"][start:end] for start, end in passage_spans(document["text"], 14, 0.2)]
        assert len(passages) > 2
        cosine = model.similarity(model.encode(["yeast and dough"]), model.encode(passages)).max().item()
        expected[document["_id"]] = (1 + cosine) / 2
    assert {hit.id: hit.score for hit in site.search("yeast and dough", k=18)} == pytest.approx(
        expected, abs=1e-5
    )


def test_the_printed_query_works_and_the_weight_changes_in_place(site):
    first = site.deploy(corpus(), SearchPlan(("text",), system=weighted(0.0)), index=site.name)
    assert (
        site.cluster.search(index=first.alias, body=filled(first.query, "notes"))["hits"]["total"]["value"]
        == 12
    )

    def best(mode):
        return site.search("comets orbiting", mode=mode, k=1)[0]

    assert best("recommended").id == best("keyword").id
    assert "astronomy" in best("keyword").text
    assert (
        site.deploy(corpus(), SearchPlan(("text",), system=weighted(1.0)), index=site.name).index
        == first.index
    )
    assert best("recommended").id == best("neural").id
    assert json.loads(json.dumps(dataclasses.asdict(first)))["documents"] == 12


def test_no_document_is_lost_whatever_its_text(site):
    blank = [{"text": ""}, {"text": " "}, {"text": None}, {"other": 1}, {"text": []}, {"text": "?!"}]
    texts = {
        "only a title": {"title": "only a title"},
        "a list of strings": {"text": ["a list", "", None, "of strings"]},
        "deep er": {"it's": [{"part": "deep"}, {"part": ["er"]}]},
        "dotted key": {"it's.part": "dotted key"},
        "title 42": {"title": "title", "text": 42},
    }
    documents = [{"_id": f"blank/{n}"} | fields for n, fields in enumerate(blank)]
    documents += [{"_id": text} | fields for text, fields in texts.items()]
    source = site.create_source(documents, mappings={"properties": {"text": {"type": "text"}}})
    deployment = site.deploy(plan=SearchPlan(("title", "text", "it's.part")), index=site.name)
    assert (deployment.documents, deployment.without_text) == (len(documents), len(blank))
    assert site.documents() == site.documents(source)
    for text in texts:
        (hit,) = site.search(text, k=1)
        assert (hit.id, hit.text, hit.score) == (text, text, pytest.approx(1, abs=1e-5))


def test_a_very_long_text_can_be_written_through_the_alias(site):
    site.deploy(corpus(), index=site.name)
    site.cluster.index(index=site.name, id="long", body={"text": "mast keel " * 16_000})
    assert len(site.cluster.get(index=site.name, id="long")["_source"][VECTORS]) == 104


def test_the_copy_keeps_what_the_source_was_set_up_with(site, exported_head):
    name, cluster = site.name, site.cluster
    for stage in ("default", "final"):
        append = {"append": {"field": "stages", "value": [stage]}}
        cluster.ingest.put_pipeline(id=f"{name}-{stage}", body={"processors": [append]})
    hide = {"filter_query": {"query": {"bool": {"must_not": {"ids": {"values": ["d0"]}}}}}}
    cluster.transport.perform_request(
        "PUT", f"/_search/pipeline/{name}-own", body={"request_processors": [hide]}
    )
    settings = {
        "number_of_shards": 3,
        "default_pipeline": f"{name}-default",
        "final_pipeline": f"{name}-final",
        "search.default_pipeline": f"{name}-own",
        "analysis": {
            "analyzer": {"folded": {"tokenizer": "standard", "filter": ["lowercase", "asciifolding"]}}
        },
    }
    fields = {
        "title": {"type": "text"},
        "text": {"type": "text", "analyzer": "folded"},
        "stages": {"type": "keyword"},
    }
    mappings = {
        "dynamic": "strict",
        "_meta": {"owner": "shop"},
        "_routing": {"required": True},
        "properties": fields,
    }
    alias = {"filter": {"exists": {"field": "text"}}, "is_write_index": True}
    documents = [document | {"routing": "shop"} for document in corpus()]
    source = site.create_source(documents, settings=settings, mappings=mappings, aliases={name: alias})
    cluster.index(
        index=source, id="d1", routing="shop", version=70, version_type="external", body={"text": "café"}
    )
    before = cluster.indices.get(index=source)[source]

    site.deploy(index=name)
    site.use(exported_head("cls"))
    index = site.deploy(index=name).index

    after = cluster.indices.get(index=name)[index]
    assert (after["aliases"], after["mappings"]["_meta"]["owner"]) == ({name: alias}, "shop")
    assert cluster.indices.get(index=source)[source] == before | {"aliases": {}}
    assert site.documents() == site.documents(source)
    assert len(site.documents()) == 12
    assert cluster.get(index=name, id="d1", routing="shop")["_version"] == 70
    assert site.search("CAFE", mode="keyword")[0].id == "d1"
    assert "d0" not in {hit.id for hit in site.search("baking", mode="keyword")}
    cluster.index(index=name, id="new", routing="shop", body={"text": "rudder"})
    written = cluster.get(index=name, id="new", routing="shop")["_source"]
    assert (written["stages"], set(written)) == (["default", "final"], {"text", "stages", VECTORS})


def test_a_new_corpus_replaces_the_old_unless_the_index_took_writes(site):
    site.deploy(corpus(12), index=site.name)
    site.deploy(corpus(5, seed=1), index=site.name)
    assert list(site.documents().values()) == corpus(5, seed=1)
    site.cluster.index(index=site.name, id="theirs", body={"text": "written since"})
    site.deploy(corpus(3), index=site.name)
    assert len(site.documents()) == 6


def test_a_dry_run_lists_the_requests_of_the_real_one_and_changes_nothing(site):
    site.create_source()
    planned = site.deploy(index=site.name, dry_run=True)
    assert not site.proxy.seen(CHANGE)
    assert not site.record.exists()
    real = site.deploy(index=site.name)
    paths = [
        r.path.replace("MODEL_ID", real.model_id).replace(planned.index, real.index) for r in planned.requests
    ]
    listed = [path.partition("?")[0] for path in paths if not path.endswith(RECORDS)]
    # Lifting a hold takes a second change of settings where the index is yellow.
    assert [path for path, _ in groupby(listed)] == [path for path, _ in groupby(site.changed_paths())]
    assert (planned.pauses_writes, real.pause_seconds > 0) == (True, True)


@pytest.mark.parametrize(
    ("body", "fields", "words"),
    [
        ({}, ("body",), "none of the fields.*text, title"),
        ({"mappings": {"_source": {"excludes": ["title"]}}}, ("text",), "would lose fields"),
    ],
)
def test_an_index_that_cannot_be_copied_is_refused_before_the_upload(site, body, fields, words):
    site.create_source(**body)
    with pytest.raises(SearchfitError, match=words):
        site.deploy(plan=SearchPlan(fields), index=site.name)
    assert not site.proxy.seen(CHANGE)


def test_a_write_that_was_lost_keeps_the_alias_where_it_is(site):
    source = site.create_source()

    def drop_first(call):
        return site.proxy.forward(dataclasses.replace(call, body=call.body.split(b"\n", 2)[2]))

    site.proxy.on("_bulk", drop_first)
    with pytest.raises(SearchfitError, match="11 documents where 12"):
        site.deploy(index=site.name)
    assert site.served() == source


def test_searching_before_deploying_says_what_to_do(site):
    with pytest.raises(SearchfitError, match="Run deploy with --index"):
        site.search("comet")
