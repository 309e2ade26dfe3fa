"""Tuners and queries that commit e9b8165 wrote. The zip stands for users' data: never write it again."""

import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest

import searchfit
from searchfit_core.archive.loading import load_pairs
from sqg.generators.text import TextQueries

ON_TEXTS = ["SentenceEncoder", "SbertLearner"]
ON_VECTORS = ["FeedForwardTuner", "ContrastiveTuner", "ContrastiveLearner"]
GENERATED = Path("e9b8165/generated")


@pytest.fixture(autouse=True)
def unpacked(stored):
    """They were made from the base and the documents in version-1.zip."""
    shutil.unpack_archive(Path(__file__).with_name("e9b8165-tuners.zip"))


@pytest.mark.parametrize("name", ON_TEXTS + ON_VECTORS)
def test_a_pickled_tuner_transforms_as_it_did(name):
    tuner = joblib.load(f"e9b8165/tuners/{name}.pickle")
    expected = json.loads(Path("e9b8165/tuners/expected.json").read_text())
    assert type(tuner) is getattr(searchfit, name)
    given = expected["texts" if name in ON_TEXTS else "vectors"]
    np.testing.assert_allclose(tuner.transform(given), expected["transformed"][name], atol=1e-4)


def test_an_archive_gets_a_profile_and_trains():
    pairs = load_pairs(GENERATED)
    assert (pairs.profile.language, pairs.profile.has_long_passages) == ("en", False)
    trained = searchfit.train(GENERATED, GENERATED, base="base", head_steps=1)
    assert 0.6 < trained.examples / len(pairs.kept()) <= 1


def test_a_run_with_a_budget_is_repeated_from_its_cached_queries(monkeypatch, caplog):
    before = load_pairs(GENERATED).queries
    monkeypatch.setattr(TextQueries, "__call__", lambda *_: pytest.fail("It wrote the queries again."))
    searchfit.generate("docs.jsonl", GENERATED, config=GENERATED / "run.json")
    assert load_pairs(GENERATED).queries.equals(before)
    assert "--budget" in caplog.text
