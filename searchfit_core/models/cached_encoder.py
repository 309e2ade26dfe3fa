"""An embedding model that remembers its vectors, and a cross-encoder that remembers its scores."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from sklearn.preprocessing import normalize
from torch.nn.utils.rnn import pad_sequence

from searchfit_core.cache import ArrayCache
from searchfit_core.devices import by_length, resolve_device
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity
from searchfit_core.models.checkpoints import Checkpoint, Classifier
from searchfit_core.models.embedding import load_model, prefixes, split_at_pooling, uses_cosine
from searchfit_core.models.fast_encoding import FastEncoding
from searchfit_core.processes import everywhere, gather, launched, lead, own_device, rank

Side = Literal["query", "document"]

TOKENIZE_AT_ONCE = 1024
HEAD_BATCH_TOKENS = 4096
MAX_TOKENS = 256


class Encoder:
    """A model and its stored vectors.

    What is stored is the transformer's pooled output for a text's tokens. So a base and the models that add a
    head to it encode each text once between them, and a new `max_seq_length` keeps the texts that fit both.
    """

    def __init__(self, name: str, cache: Path, device: str) -> None:
        self.name, self.cache, self.device = name, cache, device
        self.model = load_model(name, device).eval()
        self.encoding = FastEncoding(self.model)
        self._trunk, self._head = split_at_pooling(self.model)

    @cached_property
    def _store(self) -> ArrayCache:
        name = self.identity
        if self._trunk:
            transformer, pooling = self._trunk
            name = fingerprint(transformer.config.model_type, self.weights, pooling.get_config_dict())
        return ArrayCache(self.cache / "vectors" / name)

    @cached_property
    def weights(self) -> str:
        """A hash that is the same for the same encoder, under any name, in any folder and with any head."""
        digest = sha256()
        for name, weights in (self._trunk[0].model if self._trunk else self.model).named_parameters():
            if not name.startswith("pooler."):  # Nothing reads BERT's pooler.
                digest.update(weights.detach().cpu().contiguous().numpy())
        return digest.hexdigest()

    @cached_property
    def identity(self) -> str:
        """A hash of the model's files, or of its name on the hub."""
        return fingerprint(model_identity(self.name))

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
        tokens = list(self.token_ids(texts, side))
        keys = [fingerprint(side, self._prefix(side), sha256(ids.tobytes()).hexdigest()) for ids in tokens]

        def compute(rows: list[int]) -> np.ndarray:
            missing = [texts[row] for row in rows]
            if not launched():
                return self.encoding(missing, side)
            model = self.name, self.identity, self.model.max_seq_length, self.device
            return everywhere(partial(_encode_shares, model, missing, side), own=self.encoding)

        label = f"Encoding {'queries' if side == 'query' else 'passages'}"
        vectors = self._store.get(label, keys, [max(1, len(ids)) for ids in tokens], compute)
        if self._head and tokens:
            vectors = self._through_head(vectors, tokens)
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

    def _prefix(self, side: Side) -> str:
        return prefixes(self.model)[side == "document"]

    @torch.inference_mode()
    def _through_head(self, pooled: np.ndarray, tokens: list[np.ndarray]) -> np.ndarray:
        lengths = torch.tensor([len(ids) for ids in tokens])
        order, parts = lengths.argsort(descending=True, stable=True), []
        for rows in by_length(order, lengths, HEAD_BATCH_TOKENS):
            ids = pad_sequence([torch.from_numpy(tokens[row]) for row in rows.tolist()], batch_first=True)
            features = {
                "input_ids": ids,
                "attention_mask": (torch.arange(ids.shape[1]) < lengths[rows, None]).long(),
                "sentence_embedding": torch.from_numpy(pooled[rows.numpy()]),
            }
            features = {name: value.to(self.model.device) for name, value in features.items()}
            for module in self._head:
                features = module(features)
            parts.append(features["sentence_embedding"].cpu())
        return torch.cat(parts)[order.argsort()].numpy()


def store_vectors(name: str, cache: Path, device: str, tokens: int, passages: Sequence[str]) -> None:
    """A job for several processes: encode the passages between them, for an `Encoder` to find later."""

    def encode() -> None:
        encoder = Encoder(name, cache, device)
        encoder.model.max_seq_length = tokens
        encoder.encode(passages, "document")

    lead(encode)


def _encode_shares(
    model: tuple[Any, ...], texts: Sequence[str], side: Side, own: FastEncoding | None = None
) -> np.ndarray:
    """A job for every process. The texts come longest first, so dealing them out in turn evens the work."""
    encode = own or _worker_encoding(*model)
    able = [process for process, has in enumerate(gather(encode is not None)) if has]
    share = texts[able.index(rank()) :: len(able)] if encode else ()
    parts = gather(encode(share, side) if encode and share else None)
    places = np.concatenate([np.arange(place, len(texts), len(able)) for place in range(len(able))])
    return np.concatenate([part for part in parts if part is not None])[places.argsort()]


@lru_cache(maxsize=2)
def _worker_encoding(name: str, identity: str, tokens: int | None, device: str) -> FastEncoding | None:
    """None on a machine that does not have the same model, which then takes no share."""
    if fingerprint(model_identity(name)) != identity:
        return None
    try:
        model = load_model(name, own_device(device))
    except SearchfitError:
        return None
    model.max_seq_length = tokens
    return FastEncoding(model)


class Reranker:
    """Reads a query and a text together. `flag` is the setting that named the model, for messages."""

    def __init__(self, name: str, flag: str, cache: Path, device: str, tokens: int = MAX_TOKENS) -> None:
        self._name, self._flag, self._tokens = name, flag, tokens
        checkpoint = Checkpoint(name, flag)
        if checkpoint.config.num_labels != 1:
            raise SearchfitError(f"'{name}' does not give one relevance score. Give {flag} a cross-encoder.")
        self._classifier = Classifier(checkpoint, resolve_device(device), tokens)
        self._store = ArrayCache(cache / "relevance" / fingerprint(checkpoint.identity, tokens))

    def logits(self, label: str, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Raw scores, whatever activation the checkpoint would put on them."""

        def compute(rows: list[int]) -> np.ndarray:
            return self._classifier.logits([pairs[row] for row in rows])[:, 0].numpy()

        sizes = [min(len(query) + len(text), 5 * self._tokens) for query, text in pairs]
        scores = self._store.get(label, [fingerprint(pair) for pair in pairs], sizes, compute)
        if not np.isfinite(scores).all() or (len(set(pairs)) > 1 and np.ptp(scores) == 0):
            raise SearchfitError(
                f"'{self._name}' gives scores that are all equal or are not numbers. "
                f"Give {self._flag} another model."
            )
        return scores
