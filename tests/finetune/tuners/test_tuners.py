import pickle
import random

import joblib
import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from finetune.tuners.contrastive import ContrastiveTuner
from finetune.tuners.contrastive_learner import ContrastiveLearner
from finetune.tuners.feed_forward import FeedForwardTuner
from finetune.tuners.folding import fold
from finetune.tuners.sbert_learner import SbertLearner
from finetune.tuners.sentence_encoder import SentenceEncoder
from searchfit_core.errors import SearchfitError
from tests import tiny

TEXTS = [document["title"] for document in tiny.documents(48)]
TOPICS = [text.split()[0] for text in TEXTS]
PAIRS = [
    (TEXTS[n], TEXTS[(n + step) % 48]) for n in range(24) for step in (6, random.Random(n).randint(1, 5))
]
ALIKE = [1, 0] * 24

# Two dimensions tell the class, and thirty louder ones hide it.
CLASSES = np.arange(240) % 4
VECTORS = np.random.default_rng(0).normal(size=(240, 32)) * ([0.1] * 2 + [0.5] * 30)
VECTORS[:, :2] += np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[CLASSES]


def tuners(epochs):
    return [FeedForwardTuner(8, n_epochs=epochs), ContrastiveTuner(8, epochs=epochs, learning_rate=0.02)]


@pytest.mark.parametrize("tuner", tuners(2), ids=type)
def test_tuners_pass_the_estimator_checks(tuner):
    results = check_estimator(tuner, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("tuner", tuners(40), ids=type)
def test_tuned_vectors_have_better_neighbours(tuner):
    raw = cross_val_score(KNeighborsClassifier(), VECTORS, CLASSES, cv=2).mean()
    tuned = cross_val_score(make_pipeline(tuner, KNeighborsClassifier()), VECTORS, CLASSES, cv=2).mean()
    assert tuned > raw + 0.1


@pytest.mark.parametrize(("half", "whole"), list(zip(tuners(2), tuners(4), strict=True)), ids=type)
def test_partial_fit_continues_even_after_a_pickle(half, whole):
    half.partial_fit(VECTORS, CLASSES, classes=[0, 1, 2, 3])
    continued = pickle.loads(pickle.dumps(half)).partial_fit(VECTORS, CLASSES)
    np.testing.assert_array_equal(
        continued.transform(VECTORS), whole.fit(VECTORS, CLASSES).transform(VECTORS)
    )
    with pytest.raises(ValueError, match="new classes"):
        continued.partial_fit(VECTORS, CLASSES + 1)
    with pytest.raises(ValueError, match="one class"):
        half.fit(VECTORS, CLASSES * 0)


def test_the_vector_learner_fits_cosines_and_saves_itself(tmp_path):
    others = np.arange(240) + np.where(np.arange(240) % 3, 1, 4)
    pairs = VECTORS, VECTORS[others % 240], CLASSES[others % 240] == CLASSES
    learner = ContrastiveLearner(8, epochs=10, learning_rate=0.01).fit(*pairs)
    assert learner.score(*pairs) > ContrastiveLearner(8).fit(*pairs).score(*pairs) + 0.2
    assert clone(learner).set_params(batch_size=64).fit(*pairs).score(*pairs) != learner.score(*pairs)
    learner.to_disk(tmp_path / "learner")
    np.testing.assert_array_equal(
        joblib.load(tmp_path / "learner").predict(*pairs[:2]), learner.predict(*pairs[:2])
    )
    with pytest.raises(ValueError, match=r"y\[0\] is 5"):
        learner.fit(*pairs[:2], 5 * pairs[2])


def test_the_text_learner_tunes_a_copy(tiny_encoder, tmp_path):
    model = SentenceTransformer(str(tiny_encoder), device="cpu")
    before = model.encode(TEXTS)
    first, second = zip(*PAIRS, strict=True)
    learner = SbertLearner(model, epochs=5, warmup_steps=0, learning_rate=0.01).fit(first, second, ALIKE)
    cosines = pickle.loads(pickle.dumps(learner)).predict(first, second)
    assert cosines[::2].mean() > cosines[1::2].mean() + 0.3
    np.testing.assert_array_equal(model.encode(TEXTS), before)
    learner.to_disk(tmp_path)
    saved = SentenceTransformer(str(tmp_path), device="cpu")
    np.testing.assert_allclose(saved.encode(TEXTS), learner.transform(TEXTS), atol=1e-6)


def test_everything_works_in_a_grid_search(tiny_encoder):
    encoder = SentenceEncoder(str(tiny_encoder))
    for steps, grid, X, y in [
        ([encoder, *tuners(2), KNeighborsClassifier(1)], "contrastivetuner__hidden_dim", TEXTS, TOPICS),
        ([encoder, ContrastiveLearner()], "contrastivelearner__shape_out", PAIRS, ALIKE),
        ([SbertLearner(str(tiny_encoder), warmup_steps=0)], "sbertlearner__batch_size", PAIRS, ALIKE),
    ]:
        search = GridSearchCV(make_pipeline(*steps), {grid: [12, 40]}, cv=2, error_score="raise").fit(X, y)
        assert np.isfinite(search.cv_results_["mean_test_score"]).all()
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_the_encoder_follows_its_parameters_and_names_a_bad_row(tiny_encoder):
    encoder = SentenceEncoder(str(tiny_encoder), num_threads=1)
    exact = encoder.transform(TEXTS)
    assert 0 < np.abs(encoder.set_params(quantize=True).transform(TEXTS) - exact).max() < 0.05
    with pytest.raises(ValueError, match="Row 1 holds None"):
        encoder.transform(["text", None])


@pytest.mark.parametrize("tuner", [*tuners(2), ContrastiveLearner(8)], ids=type)
def test_a_folded_pipeline_is_one_model_that_exports(tiny_encoder, tmp_path, tuner):
    data = (PAIRS, ALIKE) if isinstance(tuner, ContrastiveLearner) else (TEXTS, TOPICS)
    pipeline = make_pipeline(SentenceEncoder(str(tiny_encoder)), tuner).fit(*data)
    fold(*pipeline).save(str(tmp_path / "model"), create_model_card=False)
    loaded = SentenceTransformer(str(tmp_path / "model"), device="cpu")
    np.testing.assert_allclose(loaded.encode(TEXTS), pipeline.transform(TEXTS), atol=1e-5)
    assert export_model(str(tmp_path / "model"), tmp_path / "export", ExportSettings()).dimension == 8


def test_a_tuner_folds_only_into_an_encoder_of_its_size(tiny_encoder):
    with pytest.raises(SearchfitError, match="fitted on 5 dimensions"):
        fold(SentenceEncoder(str(tiny_encoder)), tuners(1)[0].fit(VECTORS[:, :5], CLASSES))
