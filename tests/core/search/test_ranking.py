import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from searchfit_core.pairs import Pairs
from searchfit_core.search import inverted_index
from searchfit_core.search.keywords import KeywordIndex
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import SearchSystem, fuse


def test_a_document_scores_as_its_best_passage():
    passages = pd.DataFrame({"id": list("abc"), "doc_id": ["x", "x", "y"], "title": "", "text": list("abc")})
    (hits,) = Collection(passages).by_vectors(np.array([[1.0]]), np.array([[0.1], [0.9], [0.5]]))
    assert list(hits.items()) == [("x", 0.9), ("y", 0.5)]


def test_hybrid_follows_opensearchs_min_max_and_arithmetic_mean():
    def hybrid(neural, keyword, weight):
        return fuse(SearchSystem.weighted("model", weight), {"model": neural, "bm25": keyword}, 10).scores

    blended = hybrid({"a": 0.9, "b": 0.7, "c": 0.5}, {"b": 12.0, "d": 2.0}, 0.7)
    assert list(blended) == ["a", "b", "c", "d"]
    assert blended == pytest.approx({"a": 0.7, "b": 0.35 + 0.3, "c": 0.7 * 0.001, "d": 0.3 * 0.001})
    assert hybrid({"a": 0.2}, {}, 0.6) == pytest.approx({"a": 0.6})


def test_keyword_scores_are_lucenes_bm25_on_stems():
    index = KeywordIndex(["the cats sat", "dogs bark loudly today", "birds sing"], "en")
    scores = index.scores(index.terms(["a cat", "unheard"]))
    expected = math.log(1 + 2.5 / 1.5) / (1 + 1.2 * (0.25 + 0.75 * 2 / (8 / 3)))
    assert scores == pytest.approx(np.array([[expected, 0, 0], [0, 0, 0]]))


@pytest.mark.parametrize(("language", "query"), [("zh", "猫"), ("de", "Katze"), ("xx", "katzen")])
def test_keywords_work_in_other_languages(language, query):
    collection = Collection(Pairs.of_texts(["我的猫 Katzen", "天气 Hunde", "a"]).passages, language)
    assert list(collection.by_keywords([query])[0]) == ["0"]


def test_ranking_never_holds_every_querys_scores(monkeypatch):
    monkeypatch.setattr(inverted_index, "SCORES_AT_ONCE", 2**17)
    count = 6000
    vectors = np.random.default_rng(0).normal(size=(count, 16)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    collection = Collection(Pairs.of_texts([str(n) for n in range(count)]).passages)
    tracemalloc.start()
    hits = collection.by_vectors(vectors, vectors, depth=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [next(iter(one)) for one in hits] == collection.ids
    assert peak < count * count * 4 / 10
