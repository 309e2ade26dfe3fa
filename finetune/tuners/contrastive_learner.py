"""A projection fitted to the similarity of pairs of vectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from finetune.tuners.base import (
    PairLearnerMixin,
    UnitLength,
    VectorTuner,
    check_cosines,
    check_settings,
    principal_projection,
    seed_from,
    sides,
    sides_and_targets,
)
from searchfit_core.files import written_whole


@dataclass(eq=False, repr=False)
class ContrastiveLearner(PairLearnerMixin, VectorTuner):
    """Learns a projection under which each pair's cosine is its label, by squared error."""

    shape_out: int = 300
    batch_size: int = 16
    epochs: int = 1
    learning_rate: float = 2e-5
    random_state: Any = 0

    def fit(self, X1: Any, X2: Any = None, y: Any = None) -> Self:
        """Fit on `(X1, X2, y)`, or on `(X, y)` where X has the shape (pairs, 2, dimensions)."""
        check_settings(self)
        first, second, targets = sides_and_targets(X1, X2, y)
        check_cosines(targets)
        first = validate_data(self, first, dtype=np.float32)
        second = validate_data(self, second, dtype=np.float32, reset=False)
        pairs, wanted = torch.from_numpy(np.stack([first, second])), torch.tensor(targets.copy())
        self.network_ = nn.Sequential(principal_projection(pairs.flatten(0, 1), self.shape_out), UnitLength())
        optimizer = torch.optim.Adam(self.network_.parameters(), self.learning_rate, fused=True)
        generator = torch.Generator().manual_seed(seed_from(self.random_state))
        for _ in range(self.epochs):
            for rows in torch.randperm(len(wanted), generator=generator).split(self.batch_size):
                optimizer.zero_grad()
                cosines = torch.linalg.vecdot(*self.network_(pairs[:, rows]))
                nn.functional.mse_loss(cosines, wanted[rows]).backward()
                optimizer.step()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The tuned vectors, in pairs if they came in pairs."""
        if np.ndim(X) == 3:
            return np.stack([self.transform(side) for side in sides(X, None)], axis=1)
        return super().transform(X)

    def to_disk(self, path: str | Path) -> None:
        """Save the learner as one file, which `joblib.load` reads."""
        check_is_fitted(self)
        if Path(path).is_dir():
            raise IsADirectoryError(f"{path} is a folder. Name the file to write.")
        with written_whole(Path(path)) as draft:
            joblib.dump(self, draft)
