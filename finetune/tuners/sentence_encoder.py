"""Texts to vectors, as the first step of a pipeline."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sklearn.base import BaseEstimator, TransformerMixin

from searchfit_core.models.embedding import load_model


def as_texts(X: Any) -> np.ndarray:
    """X as one column of strings, or as two for pairs."""
    texts = np.asarray(X, dtype=object)
    if texts.ndim == 2 and texts.shape[1] == 1:
        texts = texts[:, 0]
    if texts.ndim == 0 or texts.shape[1:] not in ((), (2,)):
        raise ValueError(
            f"Pass a list or column of texts, or two columns for pairs, not the shape {texts.shape}."
        )
    for place, text in np.ndenumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"Row {place[0]} holds {text!r}, which is not text. Fill it in or drop the row.")
    return texts


def encode(model: SentenceTransformer, X: Any) -> np.ndarray:
    """A vector in place of each text."""
    texts = as_texts(X)
    vectors = model.encode_query(texts.ravel().tolist(), show_progress_bar=False)
    return vectors.reshape(*texts.shape, model.get_embedding_dimension())


@dataclass(eq=False, repr=False)
class SentenceEncoder(TransformerMixin, BaseEstimator):
    """Encodes texts with a sentence-transformers model, which loads at first use. It needs no fitting.

    `quantize` runs the linear layers in int8 on the CPU. `num_threads` holds while texts are encoded.
    """

    name: str = "all-MiniLM-L6-v2"
    device: str | None = None
    quantize: bool = False
    num_threads: int | None = None

    @property
    def model(self) -> SentenceTransformer:
        """The model that the parameters name."""
        wanted = (str(self.name), "cpu" if self.quantize else str(self.device or "auto"), self.quantize)
        if getattr(self, "_loaded_as", None) != wanted:
            model = load_model(*wanted[:2], symmetric=True)
            if self.quantize:
                torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)
            self._model, self._loaded_as = model, wanted
        return self._model

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        threads = torch.get_num_threads()
        torch.set_num_threads(self.num_threads or threads)
        try:
            return encode(self.model, X)
        finally:
            torch.set_num_threads(threads)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model's name, not its weights."""
        return {k: v for k, v in super().__getstate__().items() if k not in ("_model", "_loaded_as")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        return tags
