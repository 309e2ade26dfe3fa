"""A whole sentence transformer fitted to the similarity of pairs of texts."""

import copy
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from finetune.encoder.settings import EncoderSettings
from finetune.encoder.tuning import tune_encoder
from finetune.tuners.base import PairLearnerMixin, check_cosines, seed_from, sides_and_targets
from finetune.tuners.sentence_encoder import as_texts, encode
from searchfit_core.logs import quietly
from searchfit_core.models.embedding import load_model, treat_sides_alike
from searchfit_core.settings import ComputeSettings


@dataclass(eq=False, repr=False)
class SbertLearner(PairLearnerMixin, TransformerMixin, BaseEstimator):
    """Tunes a copy of `sent_tfm` (a model, or its name) so that each pair's cosine is its label.

    The tuned model is `model_`. `sent_tfm` is left alone, so that every fit starts from the same weights.
    """

    sent_tfm: SentenceTransformer | str
    batch_size: int = 16
    epochs: int = 1
    warmup_steps: int = 100
    learning_rate: float = 2e-5
    random_state: Any = 0

    @quietly()
    def fit(self, X1: Any, X2: Any = None, y: Any = None) -> Self:
        """Fit on `(X1, X2, y)`, or on `(X, y)` where X has two columns of texts."""
        first, second, targets = sides_and_targets(X1, X2, y)
        check_cosines(targets)
        pairs = list(zip(as_texts(first), as_texts(second), targets.tolist(), strict=True))
        settings = EncoderSettings(
            batch_size=self.batch_size,
            epochs=self.epochs,
            warmup=self.warmup_steps,
            learning_rate=self.learning_rate,
        )
        given = self.sent_tfm
        model = copy.deepcopy(given) if isinstance(given, SentenceTransformer) else load_model(str(given))
        treat_sides_alike(model)
        compute = ComputeSettings(seed=seed_from(self.random_state), device="auto")
        with tempfile.TemporaryDirectory() as work:
            tune_encoder(model, pairs, settings, compute, Path(work), "scored")
        self.model_ = model
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return encode(self.model_, X)

    @quietly()
    def to_disk(self, path: str | Path) -> None:
        """Save the tuned model as a sentence-transformers folder. The base's card no longer describes it."""
        check_is_fitted(self)
        self.model_.save(str(path), create_model_card=False)
