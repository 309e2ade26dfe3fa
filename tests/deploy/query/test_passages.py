import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from deploy.cluster.calls import call
from deploy.index.plan import VECTOR, VECTORS, QueryPlan, SearchPlan
from deploy.query.dsl import filled
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.splitter import Splitter
from tests import tiny
from tests.cluster.fixtures import own_name
from tests.cluster.site import Site, corpus, weighted

PROSE = [one["text"] for one in tiny.documents(24)]
OWN = SearchPlan(("title", "text", "notes"), repeated_title="title", model_tokens=512)
FRAMEWORKS = os.environ.get("SEARCHFIT_TEST_FRAMEWORKS")


def page(number):
    parts = PROSE[4 * number : 4 * number + 4]
    return (
        f"---\ntitle: Guide {number}\nversion: v{number % 2}\nurl: /guide/{number}/\ncost: 77123\n---\n"
        f"## Setup 🚀\n\n{parts[0]}\n\n## Use\n\n{parts[1]}\n\n### Errors, & [more](x.md)\n\n{parts[2]} "
        f"See ERR_{number}7.\n\n## Use\n\n{parts[3]} "
        f"Refunds{'abcdef'[number]}x 東京{'一二三四五六'[number]}.\n"
    )


@pytest.fixture(scope="module")
def docs(cluster_url, exported_head, tmp_path_factory):
    """A site and its deployment, of six Markdown pages with four passages each."""
    from deploy.cluster.connection import connect
    from deploy.cluster.settings import ConnectionSettings

    folder, cluster = tmp_path_factory.mktemp("pages"), connect(ConnectionSettings(url=cluster_url))
    for number in range(6):
        (folder / f"{number}.md").write_text(page(number))
    splitter = Splitter.for_model(tiny.TOKENIZER, CorpusSettings(), 110)
    pages = read_corpus(folder, fit=lambda _: splitter)
    assert len(pages.passages) == 24
    with own_name(cluster) as name:
        direct = type("Direct", (), {"client": cluster})
        site = Site(direct, cluster, name, tmp_path_factory.mktemp("run"), exported_head(prefixed=True))
        plan = SearchPlan(**pages.layout(CorpusSettings()))
        yield site, site.deploy(list(documents(pages.passages)), plan, index=name)


def search(site, body, text):
    site.cluster.indices.refresh(index=site.name)
    return site.cluster.search(index=site.name, body=filled(body, text))["hits"]["hits"]


def from_template(site, **params):
    body = {"id": f"{site.name}-searchfit-passages", "params": params}
    return site.cluster.search_template(index=site.name, body=body)["hits"]["hits"]


def passages(hits):
    return {hit["_id"]: hit["fields"]["passage"][0] for hit in hits}


def test_a_hit_has_its_passage_section_and_link_and_not_its_document(docs):
    site, deployed = docs
    (hit,) = (one for one in search(site, deployed.passage_query, "err_27") if one["_id"] == "2.md")
    assert hit["_source"] == {"title": "Guide 2", "version": "v0", "url": "/guide/2/"}
    assert hit["fields"]["passage"] == [
        {
            "text": f"### Errors, & [more](x.md)\n\n{PROSE[10]} See ERR_27.",
            "section": "Use > Errors, & more",
            "link": "/guide/2/#errors--more",
        }
    ]
    for text in ("refundsdxes", "東京四"):
        assert passages(search(site, deployed.passage_query, text))["3.md"]["link"] == "/guide/3/#use-1"


@pytest.mark.parametrize("text", ["oven loaf", 'a "tide" \\ {{x}} ${y}\n'])
def test_the_body_and_the_template_find_what_the_usual_search_finds(docs, text):
    site, deployed = docs
    usual, found = (search(site, body, text) for body in (deployed.query, deployed.passage_query))
    assert [hit["_id"] for hit in found] == [hit["_id"] for hit in usual] != []
    assert passages(from_template(site, text=text)) == passages(found)
    assert deployed.passage_template == f"{site.name}-searchfit-passages"


def test_the_template_filters_and_takes_a_blank_text_and_never_gives_whole_pages(docs):
    site, _ = docs
    hits = from_template(site, text="oven loaf", filter={"term": {"version": "v1"}}, _source=["*"])
    assert set(passages(hits)) == {"1.md", "3.md", "5.md"}
    assert {key for hit in hits for key in hit["_source"]} == {"title", "version", "url"}
    assert from_template(site, text=" ") == []


def test_with_no_shared_word_the_passage_is_the_one_that_the_model_found(docs):
    site, deployed = docs
    chosen = set()
    for text in ("purple elephants", "winter taxes due", "quick foxes"):
        neural = {"neural": {VECTOR: {"query_text": text, "k": 100}}}
        nested = {"path": VECTORS, "score_mode": "max", "query": neural, "inner_hits": {"size": 1}}
        found = passages(search(site, deployed.passage_query, text))
        for hit in search(site, {"query": {"nested": nested}}, text):
            place = hit["inner_hits"][VECTORS]["hits"]["hits"][0]["_nested"]["offset"]
            assert PROSE[4 * int(hit["_id"][0]) + place] in found[hit["_id"]]["text"]
            chosen.add(place)
    assert len(chosen) > 1


@pytest.mark.skipif(not FRAMEWORKS, reason="Set SEARCHFIT_TEST_FRAMEWORKS to a Python that has all three.")
@pytest.mark.parametrize("recipe", [1, 2, 3], ids=["langchain", "llamaindex", "haystack"])
def test_the_manuals_recipe_retrieves_passages(docs, cluster_url, recipe):
    site, deployed = docs
    manual = (Path(__file__).parents[3] / "docs" / "documentation.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", manual, re.S)
    code = blocks[0].replace("http://localhost:9200", cluster_url).replace('"docs"', repr(site.name))
    shown = "[[getattr(one, 'page_content', None) or getattr(one, 'content', None) or one.text,"
    shown += " (getattr(one, 'metadata', None) or one.meta)['link']] for one in found]"
    code += f"{blocks[recipe]}\nimport json; print(json.dumps({shown}))"
    quiet = os.environ | {"HAYSTACK_TELEMETRY_ENABLED": "False", "LANGSMITH_TRACING": "false"}
    printed = subprocess.run([FRAMEWORKS, "-c", code], env=quiet, stdout=subprocess.PIPE, check=True).stdout
    wanted = passages(search(site, deployed.passage_query, "rotate a key")[:4]).values()
    assert json.loads(printed) == [[one["text"], one["link"]] for one in wanted] != []


def test_no_passage_shows_a_hidden_field_or_text_that_was_removed(site):
    own = [
        {
            "_id": str(n),
            "title": "Pay",
            "text": f"<p>Rate {n}</p> hunter2",
            "notes": "salary 9100",
            "url": "/x",
        }
        for n in range(3)
    ]
    site.create_source(own)
    current = {
        "query": {"multi_match": {"query": "%SearchText%", "fields": ["title", "text", "notes"]}},
        "_source": {"excludes": ["notes", "url"]},
        "highlight": {"fields": {"text": {"number_of_fragments": 0}}},
    }
    plan = replace(OWN, markup_fields=("text",), system=weighted(0.5), query=QueryPlan(json.dumps(current)))
    body = site.deploy(plan=plan, index=site.name).passage_query
    hits = search(site, body, "salary")
    assert passages(hits)["0"] == {"text": "Pay Rate 0 hunter2", "section": "", "link": None}
    assert "9100" not in json.dumps(
        [hits, from_template(site, text="salary"), search(site, current, "salary")]
    )
    assert "<p>" not in json.dumps(hits)

    site.cluster.bulk(index=site.name, body=[{"update": {"_id": "0"}}, {"doc": {"text": "Withdrawn."}}])
    assert passages(search(site, body, "salary"))["0"]["text"] == "Pay Withdrawn."
    assert "hunter2" not in json.dumps(site.cluster.get(index=site.name, id="0"))

    site.rollback()
    assert passages(from_template(site, text="salary"))["1"]["text"] == "Pay Rate 1 hunter2"


def test_status_misses_the_passage_search_and_deploy_stores_it_again(site):
    site.deploy(corpus(3), index=site.name)
    for kind, path in (("template", "_scripts"), ("search pipeline", "_search/pipeline")):
        call(site.cluster, "DELETE", f"/{path}/{site.name}-searchfit-passages")
        (fault,) = site.status().advice
        assert fault.startswith(f"The {kind} '{site.name}-searchfit-passages' is gone. Run `searchfit deploy")
        site.deploy(corpus(3), index=site.name)
        assert site.status().ok
