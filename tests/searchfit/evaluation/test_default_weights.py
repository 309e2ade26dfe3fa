"""The weight that a model gets without labels, and what it takes for the judge to move it."""

from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from finetune.training.record import Training
from finetune.training.settings import DEEPER_BASE, ENGLISH_BASE
from searchfit.evaluation import without_labels
from searchfit.evaluation.bench import KNOWN_BASES, Bench
from searchfit.evaluation.consensus import AGREED, consensus_trial
from searchfit.evaluation.query_sets import numbered
from searchfit.evaluation.settings import EvaluateSettings
from searchfit.evaluation.trials import Trial
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.pairs import Pairs
from tests import tiny

HASHES = {name: weights for weights, name in KNOWN_BASES.items()}


def bench_of(base, pairs, cache, real_pairs=False):
    training = Training(base, "loss", 1, [], None, False, None, {}, [], {"q": ["0"]} if real_pairs else {})
    return Bench(pairs, training, {"base": base, "tuned": base}, cache, "cpu")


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
    bench = bench_of("a/local/copy", Pairs.of_texts(["word " * words]), tmp_path, real_pairs)
    vars(bench)["encoders"] = {"base": SimpleNamespace(weights=HASHES.get(base, "another hash"))}
    assert tuple(bench.default_system(model).neural_weight for model in ("base", "tuned")) == weights


def test_a_copy_of_the_real_default_base_is_recognised(tmp_path):
    Encoder(ENGLISH_BASE, tmp_path, "cpu").model.save(str(tmp_path / "copy"), create_model_card=False)
    bench = bench_of(str(tmp_path / "copy"), Pairs.of_texts(["a short text"]), tmp_path)
    assert bench.default_system("tuned").name == "tuned"


@pytest.mark.parametrize(
    ("leader", "lead", "recommended"),
    [("bm25", 0.04, "tuned+bm25@0.6"), ("bm25", 0.06, "bm25"), ("tuned", 0.01, "tuned")],
)
def test_the_judge_must_favour_keywords_by_five_points(
    tiny_encoder, tiny_reranker, tmp_path, monkeypatch, leader, lead, recommended
):
    monkeypatch.setattr(Trial, "score", lambda _, one: pd.Series([0.5 + lead * (one.name == leader)] * 20))
    asked = {without_labels.REAL: numbered({f"tide {number}": [] for number in range(20)})}
    bench, settings = (
        bench_of(str(tiny_encoder), tiny.pairs(12), tmp_path),
        EvaluateSettings(judge=str(tiny_reranker)),
    )
    assert without_labels.by_judge(bench, asked, [], settings, has_log=True).recommended.name == recommended


def test_the_consensus_is_on_the_querys_topic_and_leaves_out_its_own_document(tiny_encoder, tmp_path):
    documents = tiny.documents(72)
    bench, asked = (
        bench_of(str(tiny_encoder), tiny.pairs(72), tmp_path),
        numbered({tiny.TOPICS["baking"]: ["d0"]}),
    )
    judged = replace(bench.trial("judged", asked), hidden=asked.qrels)
    (agreed,) = consensus_trial(judged, bench.collection, bench.encoders["base"]).qrels.values()
    assert len(agreed) == AGREED
    assert set(agreed) <= {one["id"] for one in documents[1:] if one["title"].startswith("baking")}
