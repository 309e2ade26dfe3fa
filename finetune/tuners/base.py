"""What the tuners share: a small network behind scikit-learn's interface, and learning from pairs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import paired_cosine_distances
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from torch import Tensor, nn

FLOATS = [np.float64, np.float32]


def check_settings(estimator: BaseEstimator) -> None:
    """Every size and count is a positive integer, and the learning rate a positive number."""
    for name, value in estimator.get_params().items():
        if name != "random_state":
            kind = Real if name == "learning_rate" else Integral
            check_scalar(value, name, kind, min_val=0, include_boundaries="neither")


def seed_from(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


class VectorTuner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """Maps vectors through `network_`, whose layers sentence-transformers can all store."""

    network_: nn.Sequential

    def transform(self, X: Any) -> np.ndarray:
        """The tuned vectors."""
        check_is_fitted(self, "network_")
        X = validate_data(self, X, reset=False, dtype=FLOATS)
        # In double precision, a row's result does not depend on which rows come with it.
        with torch.no_grad():
            tuned = copy.deepcopy(self.network_).double()(torch.tensor(X.astype(np.float64, order="C")))
        return tuned.numpy().astype(X.dtype)

    @property
    def _n_features_out(self) -> int:
        return [layer for layer in self.network_ if isinstance(layer, nn.Linear)][-1].out_features

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class ClassTuner(VectorTuner):
    """A tuner that learns from class labels, and keeps its optimiser so that it can go on later."""

    learning_rate: float
    random_state: Any

    @abstractmethod
    def _build(self, vectors: Tensor) -> nn.Module:
        """Set `network_`, and return everything that is to be trained."""

    @abstractmethod
    def _train(self, vectors: Tensor, codes: Tensor) -> None: ...

    def fit(self, X: Any, y: Any) -> Self:
        """Learn afresh from vectors and their classes."""
        return self._learn(X, y, None, afresh=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Go on from where the last call ended. The first needs `classes`, unless `y` holds them all."""
        return self._learn(X, y, classes, afresh=not hasattr(self, "network_"))

    def _learn(self, X: Any, y: Any, classes: Any, afresh: bool) -> Self:
        check_settings(self)
        X, y = validate_data(self, X, y, reset=afresh, dtype=np.float32)
        check_classification_targets(y)
        vectors = torch.tensor(X.copy(order="C"))
        if afresh:
            self._start(vectors, np.unique(y if classes is None else classes))
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise ValueError(
                f"y holds new classes: {unknown[:5]}. Name them all in the first call's classes=."
            )
        self._train(vectors, torch.tensor(np.searchsorted(self.classes_, y)))
        return self

    def _start(self, vectors: Tensor, classes: np.ndarray) -> None:
        if len(classes) < 2:
            raise ValueError("y holds only one class, which has nothing to be told from. Add another.")
        seed = seed_from(self.random_state)
        self.classes_ = classes
        self.rng_ = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            trained = self._build(vectors)
        self.optimizer_ = torch.optim.AdamW(trained.parameters(), self.learning_rate, fused=True)

    def _batches(self, count: int, size: int) -> tuple[Tensor, ...]:
        return torch.from_numpy(self.rng_.permutation(count)).split(size)

    def _step(self, loss: Tensor) -> None:
        self.optimizer_.zero_grad()
        loss.backward()
        self.optimizer_.step()


class UnitLength(nn.Module):
    """Scales vectors to length 1, so that Euclidean neighbours are the cosine neighbours."""

    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=-1)


def principal_projection(vectors: Tensor, size: int) -> nn.Linear:
    """A layer that starts by keeping as much of the vectors' geometry as `size` dimensions can."""
    axes = torch.linalg.eigh(vectors.double().T @ vectors.double()).eigenvectors.T.flip(0)[:size]
    layer = nn.utils.skip_init(nn.Linear, vectors.shape[1], size)
    with torch.no_grad():
        # Beyond the input's own size the axes repeat, since a row of zeros would never learn.
        layer.weight.copy_(axes[torch.arange(size) % len(axes)])
        layer.bias.zero_()
    return layer


def sides(X1: Any, X2: Any) -> tuple[Any, Any]:
    """The two sides of the pairs. scikit-learn's tools pass one X, whose second axis holds both."""
    if X2 is not None:
        check_consistent_length(X1, X2)
        return X1, X2
    pairs = X1 if isinstance(X1, np.ndarray) else np.asarray(X1, dtype=object)
    if pairs.ndim < 2 or pairs.shape[1] != 2:
        raise ValueError(
            f"Pass X1 and X2, or one X with a pair in each row. This X has the shape {pairs.shape}."
        )
    return pairs[:, 0], pairs[:, 1]


def sides_and_targets(X1: Any, X2: Any, y: Any) -> tuple[Any, Any, np.ndarray]:
    """Accept both `(X1, X2, y)` and scikit-learn's `(X, y)`."""
    if y is None:
        X2, y = None, X2
    first, second = sides(X1, X2)
    targets = column_or_1d(check_array(y, ensure_2d=False, dtype=np.float32, input_name="y"))
    check_consistent_length(first, targets)
    return first, second, targets


def check_cosines(targets: np.ndarray) -> None:
    if (outside := np.abs(targets) > 1).any():
        row = int(outside.argmax())
        raise ValueError(f"y[{row}] is {targets[row]:g}, but a cosine lies from -1 to 1. Scale y to fit.")


class PairLearnerMixin:
    """Prediction and scoring for a transformer that was fitted to the cosines of pairs."""

    transform: Callable[[Any], np.ndarray]

    def predict(self, X1: Any, X2: Any = None) -> np.ndarray:
        """The cosine of each pair."""
        return 1 - paired_cosine_distances(*map(self.transform, sides(X1, X2)))

    def score(self, X1: Any, X2: Any = None, y: Any = None) -> float:
        """Spearman's correlation between the cosines and `y`."""
        first, second, targets = sides_and_targets(X1, X2, y)
        return float(spearmanr(self.predict(first, second), targets).statistic)
