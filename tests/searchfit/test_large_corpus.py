"""A corpus too large to use whole. The bounds are shrunk, so that 240 documents are one."""

import json
import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import searchfit
from deploy.export.release import Release
from deploy.query.current import CurrentQuery
from deploy.query.dsl import SEARCH_TEXT
from deploy.query.existing import find_existing
from searchfit.evaluation import scoring
from searchfit.evaluation.query_sets import (
    FEWEST_CANDIDATES,
    HELD_OUT_REAL,
    QuerySet,
    answered_by,
    choose_pool,
)
from searchfit.stages import searching
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.pairs import Pairs
from searchfit_core.search import inverted_index
from searchfit_core.search.keywords import KeywordIndex
from searchfit_core.search.ranking import Collection
from tests import tiny

DOCUMENTS = tiny.documents(240)
QUERIES = ["yeast ovens", "the comet's orbit orbit", "unheard", "the", "violin and anchor"]


@pytest.fixture
def bounded(monkeypatch):
    for module in ("searchfit.stages.generation", "finetune.training.data"):
        monkeypatch.setattr(f"{module}.SAMPLE_PASSAGES", 40)
    monkeypatch.setattr("searchfit.evaluation.scoring.POOL_PASSAGES", 80)
    return {"head_passages": 40, "generator_passages": 40}


@pytest.fixture
def encoded(monkeypatch):
    seen, encode = set(), Encoder.encode

    def recording(self, texts, side):
        seen.update(texts if side == "document" else ())
        return encode(self, texts, side)

    monkeypatch.setattr(Encoder, "encode", recording)
    return seen


def test_a_run_encodes_a_sample_and_a_pool_and_search_covers_the_rest(
    bounded, encoded, fast, tmp_path, caplog, monkeypatch
):
    with caplog.at_level(logging.INFO, "searchfit"):
        result = searchfit.run(DOCUMENTS, tmp_path, **fast["run"], **bounded)
    pool = json.loads((tmp_path / "report.json").read_text())["pool"]
    assert "sample of 40 of the 240 passages" in caplog.text
    assert (result.generated.passages, result.generated.queries()["passage_id"].nunique()) == (240, 40)
    assert pool == {"corpus": 240, "judged": 4, "candidates": pytest.approx(30, abs=10), "others": 40}
    assert len(encoded) == pool["judged"] + pool["candidates"] + pool["others"]
    assert f"pool of {len(encoded)} of the 240 documents" in result.report.basis

    def scores():
        searching.local_search.cache_clear()
        modes = ("neural", "keyword")
        found = {mode: searchfit.search(tmp_path, "bread", mode=mode, top_k=500) for mode in modes}
        return {(mode, hit.id, hit.text): hit.score for mode in modes for hit in found[mode]}

    monkeypatch.setattr("searchfit_core.search.local.ENCODED_AT_ONCE", 100)
    in_memory = scores()
    monkeypatch.setattr("searchfit.stages.searching.SAMPLE_PASSAGES", 40)
    assert scores() == pytest.approx(in_memory, abs=1e-5)
    assert sum(mode == "neural" for mode, *_ in in_memory) == 240


def test_every_judged_document_is_searched_and_real_pairs_reach_past_the_sample(
    bounded, encoded, fast, tmp_path
):
    rows = [{"query": one["title"], "doc_id": one["id"]} for one in DOCUMENTS]
    result = searchfit.run(
        DOCUMENTS, tmp_path, **fast["run"], **bounded, qrels=rows[:12], real_pairs=rows[200:]
    )
    assert "pool of" in result.report.basis
    assert result.report.systems["bm25"]["recall@100"] == 1
    assert set(load_pairs(tmp_path).passages["text"][200:]) < encoded


@pytest.mark.parametrize(("passages", "count"), [(10, 40), (90, 90), (None, 240)])
def test_the_sample_that_gets_queries_grows_with_the_generators(bounded, fast, tmp_path, passages, count):
    generated = searchfit.generate(DOCUMENTS, tmp_path, **fast["generate"], generator_passages=passages)
    assert generated.queries()["passage_id"].nunique() == count


@pytest.fixture
def corpus(monkeypatch):
    """Documents of several passages, which are indexed in several blocks."""
    monkeypatch.setattr(inverted_index, "BLOCK_MEGABYTES", 50)
    monkeypatch.setattr(inverted_index, "batched", lambda sized: ([text] for text, _ in sized))
    documents = [*DOCUMENTS, {"id": "stop words", "title": "", "text": "the and"}]
    return Collection(read_corpus(documents, CorpusSettings(passage_tokens=30)).passages)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_stored_keywords_give_the_scores_of_bm25s(corpus, tmp_path, language):
    corpus.language = language
    index, stored = KeywordIndex(list(corpus.documents.values()), language), replace(corpus, cache=tmp_path)
    expected = [
        {corpus.ids[row]: scores[row] for row in (-scores).argsort() if scores[row]}
        for scores in index.scores(index.terms(QUERIES))
    ]
    assert stored.by_keywords(QUERIES, 300) == [pytest.approx(hits, abs=1e-5) for hits in expected]
    assert [list(hits.values()) for hits in stored.by_keywords(QUERIES, 7)] == [
        pytest.approx(list(hits.values())[:7], abs=1e-5) for hits in expected
    ]
    part = stored.part(corpus.passages_of(np.arange(len(corpus)) % 100 > 70))
    assert part.by_keywords(QUERIES) == [
        pytest.approx({key: hits[key] for key in part.ids if key in hits}, abs=1e-5) for hits in expected
    ]
    assert part.keyword_scores(QUERIES, [part.ids] * len(QUERIES)) == [
        pytest.approx(hits) for hits in part.by_keywords(QUERIES)
    ]
    assert stored.by_keywords(["?"], 5) == [{}]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"PK")])
def test_a_damaged_block_of_keywords_is_made_again(corpus, tmp_path, damage):
    before = replace(corpus, cache=tmp_path).by_keywords(QUERIES, 5)
    damage(next(tmp_path.rglob("50-rows.npy")))
    assert replace(corpus, cache=tmp_path).by_keywords(QUERIES, 5) == before


@pytest.mark.parametrize(("real", "depth"), [(False, 2), (True, FEWEST_CANDIDATES)])
def test_a_pool_takes_whole_documents_and_each_querys_best_candidates(real, depth):
    corpus = Collection(pd.DataFrame({"doc_id": [str(row // 2) for row in range(200)], "text": "text"}))
    rankings = [[str(start + rank) for rank in range(20)] for start in (0, 20)]
    asked = QuerySet("", {"0": "one"}, {"0": {"50": 1, "51": 0, "absent": 1}}, real_grades=real)
    passages, pool = choose_pool(corpus, [(asked, rankings)], pd.Series(["60", "61"]), 16)
    assert pool == {"corpus": 100, "judged": 2, "candidates": 2 * depth, "others": 4}
    assert {"50", "51", "60", "61", *rankings[0][:depth], *rankings[1][:depth]} < set(passages["doc_id"])
    assert set(passages["doc_id"].value_counts()) == {2}


def test_a_clusters_hits_join_the_pool_and_it_is_asked_once(site, tmp_path):
    """Their query finds a document by a field that the run's keywords never see."""
    site.create_source([{"_id": str(n), "text": f"text {n}", "tag": f"tag{n}"} for n in range(200)])
    theirs = CurrentQuery({"query": {"multi_match": {"query": SEARCH_TEXT, "fields": ["text", "tag"]}}}, None)
    existing = find_existing(site.client, site.name, None, theirs, Release(), ())
    pairs = Pairs.of_texts([f"text {n}" for n in range(200)])
    asked = answered_by(HELD_OUT_REAL, {"tag150": ["7"]})
    training = SimpleNamespace(query_share=0)
    bed = scoring.Testbed(pairs, training, Encoder, tmp_path, existing, [asked], pool_passages=4)
    before = len(site.proxy.seen("_search$"))
    assert list(bed.trial("", asked).hits("current")["0"]) == ["150"]
    assert len(site.proxy.seen("_search$")) == before + 1
