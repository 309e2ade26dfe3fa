import math
import re
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from finetune.encoder.forward import BatchEncoder
from finetune.encoder.groups import Group
from finetune.encoder.settings import EncoderSettings
from finetune.training.distillation import (
    RESPELLINGS,
    SYNTHETIC_WEIGHT,
    DistillationLoss,
    EncoderTeacher,
    cluster_batches,
    distil_encoder,
    divergence,
    respelled,
)
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.embedding import load_model
from searchfit_core.settings import ComputeSettings
from tests.finetune.encoder.test_encoder import GROUPS, watching, weights


class Directions:
    """Stands for a model. A text's vector is that of the first of `words` that it has."""

    def __init__(self, *words):
        self.words = words

    def for_search(self, texts, side):
        rows = [next((row for row, word in enumerate(self.words) if word in text), -1) for text in texts]
        return np.eye(len(self.words) + 1, dtype=np.float32)[rows]


def laid_out(groups, model, real=(), size=8, epochs=1, seed=0):
    queries = [query for group in groups for query in group.queries]
    teacher = EncoderTeacher(model, [group.passage for group in groups], queries, "en")
    return cluster_batches(groups, teacher, real, size, epochs, seed)


def plain(text):
    return re.sub(r"[-/. ]", "", text).lower()


@given(st.from_regex(r"[A-Z]{1,4}[-/]?[0-9]{2,6}[A-Z]{0,2}", fullmatch=True), st.integers(0, 1000))
def test_a_respelled_query_keeps_every_character_of_its_code(code, seed):
    assert plain(code) in plain(respelled(f"Cordless phone ({code}), black", code, Random(seed)))


def test_a_code_is_met_both_joined_and_split():
    def spellings(code):
        return {respelled(code, code, Random(seed)).upper() for seed in range(200)}

    assert {"KXTS108", "KX-TS108", "KXTS 108"} <= spellings("KXTS108")
    assert spellings("KX-TS108") == {"KX-TS108", "KXTS108", "KX TS108"}


def test_each_epoch_has_every_passage_once_among_those_of_its_subject():
    subjects = ("keel", "yeast", "comet", "chord")
    groups = [Group(f"{word} number {n}", (f"{word} {n}",)) for n in range(4) for word in subjects]
    steps = laid_out(groups, Directions(*subjects), epochs=3)
    assert Counter(text for step in steps for text in step.batch.passages) == {g.passage: 3 for g in groups}
    for step in steps:
        assert list(Counter(text.split()[0] for text in step.batch.passages).values()) == [4, 4]


def test_only_a_real_query_or_a_rare_code_must_find_its_own_passage():
    groups = [
        Group("Phone KXTS108 with DECT60", ("phone KXTS108", "phone with DECT60", "a real one"), (1, 1, 10)),
        *(Group(f"{name} with DECT60", (name,)) for name in ("Handset", "Dock")),
    ]
    (step,) = laid_out(groups, Directions("Phone"), real={"a real one"})
    batch = step.batch
    strong = [
        query
        for query, weight in zip(batch.queries, step.positive_weights, strict=True)
        if weight > SYNTHETIC_WEIGHT
    ]
    assert sum("kxts108" in plain(query) for query in strong) == RESPELLINGS == len(strong) - 1
    assert {batch.passages[column] for column in batch.targets[step.positive_weights > SYNTHETIC_WEIGHT]} == {
        groups[0].passage
    }
    assert batch.weights[batch.queries.index("a real one")] == 10


def test_a_given_negative_and_a_lone_passage_leave_the_loss_a_number(tiny_encoder, tmp_path):
    groups = [replace(GROUPS[0], negatives=("A passage from elsewhere.",)), *GROUPS[1:5]]
    steps = laid_out(groups, Encoder(str(tiny_encoder), tmp_path, "cpu"), size=4)
    assert sum(np.isnan(step.teacher_scores).all(0).sum() for step in steps) == 1
    model, compute = load_model(str(tiny_encoder), "cpu"), ComputeSettings(device="cpu")
    assert np.isfinite(distil_encoder(model, steps, EncoderSettings(), compute, tmp_path).losses).all()
    assert weights(model).isfinite().all()


def test_the_loss_is_least_for_the_teachers_order_whatever_the_own_passage_scores(tiny_encoder):
    groups = [Group(text, ("keel",) * (text == "own")) for text in ("own", "keel", "yeast", "comet")]
    (step,) = laid_out(groups, Directions("keel", "yeast"))

    def loss(best, weight=0.0, own=0.0):
        def embed(queries, passages):
            cosines = torch.tensor([own if text == "own" else 0.9 * (text == best) for text in passages])
            return [(torch.tensor([[1.0, 0]]), torch.stack([cosines, (1 - cosines**2).sqrt()], 1))]

        encoder = BatchEncoder(model, EncoderSettings())
        encoder.forward = embed
        return float(DistillationLoss(encoder, 5)([replace(step, positive_weights=np.float32([weight]))]))

    model = load_model(str(tiny_encoder), "cpu")
    assert loss("keel") == pytest.approx(loss("keel", own=0.9))
    assert loss("keel") < loss("yeast")
    assert loss("keel", weight=1, own=0.9) < loss("keel", weight=1)


def test_a_stopped_distillation_resumes_to_the_same_weights(tiny_encoder, tmp_path):
    settings = EncoderSettings(learning_rate=1e-3, layer_share=0.5, checkpoint_seconds=0)

    def distil(work, stop_at=None):
        steps = laid_out(GROUPS, Encoder(str(tiny_encoder), tmp_path, "cpu"), epochs=2)
        model = load_model(str(tiny_encoder), "cpu")
        with watching(stop_at) as amounts:
            distil_encoder(model, steps, settings, ComputeSettings(device="cpu"), tmp_path / work)
        return weights(model), amounts

    with pytest.raises(KeyboardInterrupt):
        distil("stopped", stop_at=4)
    resumed, amounts = distil("stopped")
    assert amounts == [3, 1, 1, 1]
    assert resumed.equal(distil("whole")[0])
    assert not resumed.equal(weights(load_model(str(tiny_encoder), "cpu")))


def test_distillation_is_the_divergence_over_each_query_s_own_candidates():
    scores = torch.tensor([[1.0, 9.0, 3.0], [1.0, 2.0, 3.0]], requires_grad=True)
    each = divergence(scores, torch.tensor([[1.0, math.nan, 0.2], [math.nan] * 3]))
    wanted, got = torch.tensor([1.0, 0.2]).softmax(0), torch.tensor([1.0, 3.0]).softmax(0)
    assert each.tolist() == pytest.approx([(wanted * (wanted / got).log()).sum().item(), 0])
    each.sum().backward()
    assert (scores.grad != 0).tolist() == [[True, False, True], [False] * 3]
    assert scores.grad.isfinite().all()
