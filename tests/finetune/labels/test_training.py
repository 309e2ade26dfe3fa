import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import evaluation

import searchfit
from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import TrainingJob
from finetune.labels.data import Example, Table, split
from finetune.labels.evaluation import evaluate_on_labels
from finetune.labels.metrics import TableEvaluator
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from finetune.labels.train import train_on_labels
from finetune.training.base_model import load_base
from searchfit_core.errors import SearchfitError
from searchfit_core.settings import ComputeSettings
from tests import tiny

CPU = ComputeSettings(device="cpu")


def table(kind, count=300, seed=0):
    """Texts on one topic belong together, though the two of a pair never share a word."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        topic, other = rng.sample(list(tiny.TOPICS), 2)
        alike = kind == "pairs" or rng.random() < 0.5
        first = " ".join(rng.sample(tiny.TOPICS[topic].split()[:5], 2))
        second = " ".join(rng.sample(tiny.TOPICS[topic if alike else other].split()[5:], 2))
        pair = {"text1": first, "text2": second}
        filler = " ".join(rng.choices(["one", "two", "three", "four", "five", "six", "seven"], k=5))
        by_kind = {
            "pairs": pair,
            "binary": {**pair, "label": int(alike)},
            "scored": {**pair, "score": 3.5 * alike + rng.random()},
            "classes": {"text": f"{first.split()[0]} {filler}", "category": topic},
        }
        rows.append(by_kind[kind])
    return rows


def train(rows, base, folder, labels=None, **settings):
    data = read_labelled(rows, labels or LabelSettings(held_out_fraction=0.2, class_pairs=1))
    chosen = EncoderSettings(**{"learning_rate": 0.01, "batch_size": 16, "dropout": 0, **settings})
    job = TrainingJob(load_base(str(base), folder / "cache", CPU), CPU, folder / "work")
    return train_on_labels(job, data, chosen, 0, folder / "model", folder / "rows.json")


@pytest.mark.parametrize(
    ("kind", "loss", "headline"),
    [
        ("pairs", "in-batch", "mrr"),
        ("binary", "contrastive", "average_precision"),
        ("scored", "cosine", "spearman_cosine"),
        ("classes", "cosine", "accuracy"),
    ],
)
def test_each_kind_beats_its_base_on_held_out_rows_and_exports(tiny_encoder, tmp_path, kind, loss, headline):
    result = train(table(kind), tiny_encoder, tmp_path)
    assert (result.kind, result.loss, result.headline, len(result.metrics)) == (kind, loss, headline, 4)
    assert f"the {loss} loss" in (tmp_path / "model/README.md").read_text()
    shutil.rmtree(tmp_path / "work")
    systems, evidence = json.loads(
        json.dumps(evaluate_on_labels(tmp_path / "model", tmp_path / "rows.json", CPU))
    )
    change = evidence["change"]
    assert evidence["count"] == result.rows["test"]
    assert 0 < change["low"] < change["mean"] < change["high"]
    assert change["mean"] == pytest.approx(systems["tuned"][headline] - systems["base"][headline])
    assert export_model(str(tmp_path / "model"), tmp_path / "export", ExportSettings()).cosine > 0.999


def test_the_best_epoch_is_kept_and_not_the_last(tiny_encoder, tmp_path):
    contrary = pd.DataFrame(table("scored", 80, seed=1)).eval("score = 5 - score")
    contrary.to_csv(tmp_path / "contrary.csv", index=False)
    labels = LabelSettings(validation_table=tmp_path / "contrary.csv")
    result = train(table("scored"), tiny_encoder, tmp_path, labels, learning_rate=0.002)
    curve = [metrics["spearman_cosine"] for metrics in result.metrics]
    assert curve[result.best_epoch] == max(curve[1:]) > curve[-1]
    rows = split(read_labelled(table("scored"), labels), 0)
    saved = TableEvaluator(rows.validation, rows.reference, 0)(SentenceTransformer(str(tmp_path / "model")))
    assert saved == pytest.approx(result.metrics[result.best_epoch])
    assert train(table("scored"), tiny_encoder, tmp_path, labels, learning_rate=0.002) == result


def test_a_plain_encoder_trains_on_both_poolings_and_is_judged_on_a_named_table(tiny_encoder, tmp_path):
    plain = shutil.copytree(tiny_encoder, tmp_path / "plain", ignore=shutil.ignore_patterns("modules.json"))
    assert train(table("binary"), plain, tmp_path, loss="in-batch", pooling="both").loss == "in-batch"
    pd.DataFrame(table("scored", 60, seed=2)).to_csv(tmp_path / "scored.csv", index=False)
    systems, evidence = evaluate_on_labels(
        tmp_path / "model", tmp_path / "rows.json", CPU, tmp_path / "scored.csv"
    )
    scores = {system: metrics["spearman_cosine"] for system, metrics in systems.items()}
    assert evidence["count"] == 60
    assert min(scores["tuned"], scores["tuned (cls)"]) > max(scores["base"], scores["base (cls)"])
    assert scores["tuned"] != scores["tuned (cls)"]


def test_a_loss_that_does_not_suit_the_labels_is_refused_before_a_model_loads(tmp_path):
    with pytest.raises(SearchfitError, match="Choose from: cosine, cosent"):
        searchfit.train(table("scored"), tmp_path, base="no such model", loss="contrastive")


def test_correlations_agree_with_the_stock_evaluator(tmp_path):
    model = SentenceTransformer(str(tiny.save_encoder(tmp_path, normalize=False)))
    rows = Table("scored", [Example(*row.values()) for row in table("scored", 50)])
    names = ["cosine", "manhattan", "euclidean", "dot"]
    theirs = evaluation.EmbeddingSimilarityEvaluator(
        *zip(*rows.rows, strict=True), similarity_fn_names=names
    )(model)
    ours = TableEvaluator(rows, rows, 0)(model)
    assert len(ours) == 8
    assert ours == pytest.approx({name: theirs[name] for name in ours}, abs=1e-3)


class Angles:
    """A model whose texts are angles, so that a test can choose each pair's cosine."""

    def encode_query(self, texts, **_):
        return np.array([[np.cos(float(text)), np.sin(float(text))] for text in texts])

    encode_document = encode_query


def test_the_threshold_comes_from_validation_rows_alone():
    def pairs(*rows):
        return Table("binary", [Example("0", str(np.arccos(cosine)), label) for cosine, label in rows])

    validation = pairs((0.9, 1), (0.8, 1), (0.6, 0), (0.1, 0))
    metrics = TableEvaluator(pairs((0.9, 1), (0.5, 1), (0.3, 0), (0.2, 0)), validation, 0)(Angles())
    assert metrics == pytest.approx(
        {
            "threshold": 0.7,
            "average_precision": 1,
            "accuracy": 0.75,
            "f1_micro": 0.75,
            "f1": 2 / 3,
            "f1_macro": (2 / 3 + 4 / 5) / 2,
        }
    )
