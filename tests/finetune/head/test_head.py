import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from finetune.head.initialisation import project
from finetune.head.model import Encoded, times
from finetune.head.teacher import FusedTeacher, neighbour_means
from finetune.head.train import HeadQueries, draw_batches
from searchfit_core.search.keywords import KeywordIndex
from tests import tiny

SIZE, TOPICS, WORDS = 96, 20, 3000


def drawn(count, words, seed):
    """Texts on a few topics, with vectors in a narrow cone as modern encoders give, and rare words."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    axis, centres = fixed.normal(size=SIZE), fixed.normal(size=(TOPICS, SIZE))
    vocabularies = fixed.integers(WORDS, size=(TOPICS, 100))
    topics = rng.integers(TOPICS, size=count)
    vectors = 3 * axis + 0.7 * centres[topics] + rng.normal(size=(count, SIZE))
    terms = np.zeros((count, WORDS), np.float32)
    for row, topic in zip(terms, topics, strict=True):
        row[[*rng.choice(vocabularies[topic], words // 4), *rng.integers(WORDS, size=words)]] = words**-0.5
    return Encoded(torch.tensor(vectors, dtype=torch.float32), sparse.csr_array(terms))


def share_of_new_documents(head):
    documents = torch.cat([head(drawn(200, 40, seed)) for seed in (1, 2)])
    return float(((head(drawn(300, 8, 3)) @ documents.T).topk(10).indices >= 200).float().mean())


def test_documents_added_after_fitting_get_their_share_of_the_top_ten():
    old = drawn(200, 40, 1)
    head = project(old, neighbour_means(old.vectors, old.terms), 0.1, 0)
    base = share_of_new_documents(lambda texts: torch.nn.functional.normalize(texts.vectors))
    assert share_of_new_documents(head) == pytest.approx(base, abs=0.12)


@pytest.mark.parametrize("weight", [0.1, 0.4])
def test_the_lexical_component_has_its_weight_in_old_and_new_documents_alike(weight):
    old = drawn(200, 40, 1)
    head = project(old, neighbour_means(old.vectors, old.terms), weight, 0).requires_grad_(False)
    for texts, tolerance in ((old, 0.02), (drawn(200, 40, 2), 0.25)):
        semantic = (torch.nn.functional.normalize(texts.vectors) @ head.linear).square().sum()
        lexical = (head.lexical_scale * torch.tanh(head.gain * times(texts.terms, head.table))).square().sum()
        assert float(lexical / (lexical + semantic)) == pytest.approx(weight, rel=tolerance)


def test_a_passages_neighbours_are_others_on_its_topic():
    texts = tiny.pairs().passages["text"].tolist()
    topics = np.eye(6, dtype=np.float32)[np.arange(len(texts)) % 6]
    means = neighbour_means(torch.from_numpy(topics), KeywordIndex(texts, "en").weights)
    assert means @ topics == pytest.approx(topics)
    assert not means.diagonal().any()


def test_the_teachers_targets_ignore_the_scale_of_its_parts_and_survive_unknown_words():
    keywords = KeywordIndex(tiny.pairs().passages["text"].tolist(), "en")
    vectors = drawn(48, 8, 0).vectors
    neighbours = neighbour_means(vectors, keywords.weights)
    small, large = (
        FusedTeacher(scale * vectors, keywords, neighbours, 0.4).scores(["yeast dough", "zzz"], vectors[:2])
        for scale in (1, 50)
    )
    assert small.isfinite().all()
    assert torch.allclose(small, large, atol=1e-4)


def test_a_real_query_counts_once_with_all_of_its_passages():
    rows = [("a", "title", 0), ("a", "title", 1), ("a", "real", 2), ("b", "logged", -1)] + [
        ("a", "real", 0)
    ] * 2
    queries = HeadQueries.of(pd.DataFrame(rows, columns=["query", "kind", "row"]).assign(weight=1.0), 3)
    assert queries.passages.toarray().tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0]]
    assert queries.judged == 1
    assert queries[np.array([0, 1, 3])].judged == 0


def test_queries_are_drawn_in_proportion_to_their_weight():
    batches = draw_batches(pd.Series([1.0, 3.0, 1.0, 5.0]), steps=25, seed=0)
    assert np.bincount(batches.ravel()) == pytest.approx([10, 30, 10, 50], abs=1)
