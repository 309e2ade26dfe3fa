"""The weight that a model gets without labels, and what it takes for the judge to move it."""

from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from searchfit.evaluation import scoring
from searchfit.evaluation.judge import AGREED, consensus
from searchfit.evaluation.query_sets import HELD_OUT_REAL, REAL, answered_by
from searchfit.evaluation.selection import by_judge, by_labels
from searchfit_core.models.cached_encoder import Encoder
from tests import tiny


def bed_of(base, pairs, cache, real_pairs=False):
    training = SimpleNamespace(base=base, held_out_queries={"q": ["0"]} if real_pairs else {}, query_share=0)
    return scoring.Testbed(pairs, training, lambda _: Encoder(base, cache, "cpu"), cache)


def give_a_lead(monkeypatch, leader, lead):
    """Every system scores 0.5 on each of 20 queries, and one scores more."""

    def score(_, name):
        return pd.Series([0.5 + lead * (name == leader)] * 20, name=name)

    monkeypatch.setattr(scoring.Trial, "score", score)


@pytest.mark.parametrize(
    ("leader", "lead", "recommended"),
    [("bm25", 0.04, "tuned+bm25@0.7"), ("bm25", 0.06, "bm25"), ("tuned", 0.01, "tuned")],
)
def test_the_judge_must_favour_keywords_by_five_points(
    tiny_encoder, tiny_reranker, tmp_path, monkeypatch, leader, lead, recommended
):
    give_a_lead(monkeypatch, leader, lead)
    asked = answered_by(REAL, {f"tide {number}": [] for number in range(20)})
    bed = bed_of(str(tiny_encoder), tiny.pairs(12), tmp_path)
    assert by_judge(bed, [asked], [], str(tiny_reranker)).recommended == recommended


@pytest.mark.parametrize(("pool_passages", "recommended"), [(None, "base"), (8, "base+bm25@0.7")])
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
