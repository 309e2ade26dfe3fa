"""The weight that a model gets without labels, and what it takes for the judge to move it."""

from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from finetune.training.settings import DEEPER_BASE, ENGLISH_BASE
from searchfit.evaluation import scoring
from searchfit.evaluation.judge import AGREED, consensus
from searchfit.evaluation.query_sets import HELD_OUT_REAL, REAL, answered_by
from searchfit.evaluation.selection import KNOWN_BASES, by_judge, by_labels, default_system
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.pairs import Pairs
from tests import tiny

HASHES = {name: weights for weights, name in KNOWN_BASES.items()}


def bed_of(base, pairs, cache, real_pairs=False):
    training = SimpleNamespace(base=base, held_out_queries={"q": ["0"]} if real_pairs else {})
    return scoring.Testbed(pairs, training, lambda _: Encoder(base, cache, "cpu"), cache)


def give_a_lead(monkeypatch, leader, lead):
    """Every system scores 0.5 on each of 20 queries, and one scores more."""

    def score(_, name):
        return pd.Series([0.5 + lead * (name == leader)] * 20, name=name)

    monkeypatch.setattr(scoring.Trial, "score", score)


@pytest.mark.parametrize(
    ("base", "words", "real_pairs", "weights"),
    [
        (ENGLISH_BASE, 99, False, (1, 1)),
        (ENGLISH_BASE, 100, False, (0.6, 0.7)),
        (ENGLISH_BASE, 100, True, (0.6, 0.85)),
        (DEEPER_BASE, 99, False, (1, 1)),
        (DEEPER_BASE, 100, False, (0.7, 0.85)),
        ("another", 99, False, (0.5, 0.6)),
    ],
)
def test_each_base_has_the_manuals_weights_under_any_name(tmp_path, base, words, real_pairs, weights):
    bed = bed_of("a/local/copy", Pairs.of_texts(["word " * words]), tmp_path, real_pairs)
    bed.load = lambda _: SimpleNamespace(weights=HASHES.get(base, "another hash"))
    assert tuple(default_system(bed, model).model_weight for model in ("base", "tuned")) == weights


def test_a_copy_of_the_real_default_base_is_recognised(tmp_path):
    Encoder(ENGLISH_BASE, tmp_path, "cpu").model.save(str(tmp_path / "copy"), create_model_card=False)
    bed = bed_of(str(tmp_path / "copy"), Pairs.of_texts(["a short text"]), tmp_path)
    assert default_system(bed, "tuned").name == "tuned"


@pytest.mark.parametrize(
    ("leader", "lead", "recommended"),
    [("bm25", 0.04, "tuned+bm25@0.6"), ("bm25", 0.06, "bm25"), ("tuned", 0.01, "tuned")],
)
def test_the_judge_must_favour_keywords_by_five_points(
    tiny_encoder, tiny_reranker, tmp_path, monkeypatch, leader, lead, recommended
):
    give_a_lead(monkeypatch, leader, lead)
    asked = answered_by(REAL, {f"tide {number}": [] for number in range(20)})
    bed = bed_of(str(tiny_encoder), tiny.pairs(12), tmp_path)
    assert by_judge(bed, [asked], [], str(tiny_reranker)).recommended == recommended


@pytest.mark.parametrize(("pool_passages", "recommended"), [(None, "base"), (8, "base+bm25")])
def test_in_a_pool_a_slight_lead_does_not_take_weight_from_keywords(
    tiny_encoder, tmp_path, monkeypatch, pool_passages, recommended
):
    give_a_lead(monkeypatch, "base", 0.01)
    asked = answered_by(HELD_OUT_REAL, {f"tide {number}": ["d1"] for number in range(20)})
    bed = replace(
        bed_of(str(tiny_encoder), tiny.pairs(12), tmp_path), sets=[asked], pool_passages=pool_passages
    )
    assert by_labels(bed, asked).recommended == recommended


def test_the_consensus_is_on_the_querys_topic_and_leaves_out_its_own_document(tiny_encoder, tmp_path):
    documents = tiny.documents(72)
    bed = bed_of(str(tiny_encoder), tiny.pairs(72), tmp_path)
    asked = answered_by(REAL, {tiny.TOPICS["baking"]: ["d0"]})
    (agreed,) = consensus(replace(asked, hidden=asked.qrels), bed.search).values()
    assert len(agreed) == AGREED
    assert set(agreed) <= {one["id"] for one in documents[1:] if one["title"].startswith("baking")}
