"""An embedding model that remembers its vectors."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from sklearn.preprocessing import normalize

from searchfit_core.cache import ArrayCache
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity
from searchfit_core.models.embedding import load_model, prefixes, uses_cosine

Side = Literal["query", "document"]

TOKENIZE_AT_ONCE = 1024
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2048, 65536


class Encoder:
    """A model and its stored vectors. A new `max_seq_length` keeps those of the texts that fit both."""

    def __init__(self, name: str, cache: Path, device: str) -> None:
        self.name = name
        self.model = load_model(name, device)
        self._store = ArrayCache(cache / "vectors" / fingerprint(model_identity(name)))

    def token_ids(self, texts: Sequence[str], side: Side) -> Iterator[np.ndarray]:
        """The tokens of each text that the model reads, its prefix included."""
        for start in range(0, len(texts), TOKENIZE_AT_ONCE):
            part = list(texts[start : start + TOKENIZE_AT_ONCE])
            features = self.model.preprocess(part, prompt=self._prefix(side), task=side)
            ids = features["input_ids"].numpy()
            if "offsets" in features:  # A static embedding model does not pad.
                yield from np.split(ids, features["offsets"][1:].tolist())
            else:
                yield from (
                    row[mask > 0] for row, mask in zip(ids, features["attention_mask"].numpy(), strict=True)
                )

    def encode(self, texts: Sequence[str], side: Side) -> np.ndarray:
        """The vectors as the model gives them."""
        keys, lengths = self._keys(texts, side)
        encode = self.model.encode_query if side == "query" else self.model.encode_document
        tokens = CPU_BATCH_TOKENS if self.model.device.type == "cpu" else GPU_BATCH_TOKENS

        def compute(rows: list[int]) -> np.ndarray:
            size = max(1, tokens // lengths[rows[0]])
            return encode([texts[row] for row in rows], batch_size=size, show_progress_bar=False)

        vectors = self._store.get(
            f"Encoding {'queries' if side == 'query' else 'passages'}", keys, lengths, compute
        )
        if not np.isfinite(vectors).all():
            raise SearchfitError(
                f"The model '{self.name}' gives vectors that are not numbers. "
                "If it was just trained, train again with a lower --learning-rate."
            )
        return vectors

    def for_search(self, texts: Sequence[str], side: Side) -> np.ndarray:
        """Vectors whose dot product is the model's similarity."""
        vectors = self.encode(texts, side)
        return normalize(vectors, copy=False) if uses_cosine(self.model) else vectors

    def one_query(self, text: str) -> np.ndarray:
        """Like `for_search`, for a user's query, which is not stored."""
        return self.model.encode_query(
            [text], normalize_embeddings=uses_cosine(self.model), show_progress_bar=False
        )

    def remember(self, texts: Sequence[str], side: Side, vectors: np.ndarray) -> None:
        """Store vectors that are known to be this model's."""
        self._store.put(self._keys(texts, side)[0], vectors)

    def _prefix(self, side: Side) -> str:
        return prefixes(self.model)[side == "document"]

    def _keys(self, texts: Sequence[str], side: Side) -> tuple[list[str], list[int]]:
        lengths = [max(1, len(ids)) for ids in self.token_ids(texts, side)]
        return [fingerprint(side, *sized) for sized in zip(texts, lengths, strict=True)], lengths
