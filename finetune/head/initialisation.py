"""The head before training: its terms, and a projection that is computed from the passages alone."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor
from torch.nn import functional

from finetune.head.model import Encoded, Head, times
from searchfit_core.models.cached_encoder import Encoder, Side
from searchfit_core.search.keywords import count_matrix, rarity, stemmer

# Some encoders put every text in a narrow cone. Its axis is shrunk to this share of a vector's energy. The
# more of it is left, the more a text's score depends on its length, which favours new documents.
MOST_SHARED = 0.1
# In the matrix that is decomposed: the terms' share of a row's energy, and the neighbours' share of the row.
TERM_SHARE, NEIGHBOUR_SHARE = 0.25, 0.6
# It sets how much a step of training changes a term's vector.
TERM_LENGTH = 0.25
OVERSAMPLING, POWER_ITERATIONS = 64, 4


class Lexicon:
    """Maps the model's tokens to weighted terms. Tokens with one stem are one term.

    Punctuation, tokens that the passages lack, and those of the model's prefixes and markers, map to nothing.

    Attributes:
        terms: For each token (a row), its weight in its term's column.
    """

    def __init__(self, encoder: Encoder, passages: Sequence[str], language: str | None) -> None:
        self._encoder = encoder
        tokenizer = encoder.model.tokenizer
        self._tokens = len(tokenizer)
        # Decoding removes the marks by which byte-level and SentencePiece tokens stand for a leading space.
        words = [word.strip().lower() for word in tokenizer.decode(np.arange(self._tokens)[:, None])]
        stems = np.unique(
            stem.stemWords(words) if (stem := stemmer(language)) else words, return_inverse=True
        )[1]
        counted = np.array([any(map(str.isalnum, word)) for word in words], np.float32)
        counted[[*tokenizer.all_special_ids, *next(encoder.token_ids([""], "query"))]] = 0
        tied = sparse.csr_array((counted, (np.arange(self._tokens), stems)))
        counts = self._counts(passages, "document") @ tied
        used = np.flatnonzero(counts.sum(axis=0))
        counts = counts[:, used]
        # Pooling can only add tokens up, so a term that comes in bursts is damped here instead.
        burst = counts.sum(axis=0) / (counts > 0).sum(axis=0)
        self.terms = (tied[:, used] * (rarity(counts) / np.sqrt(burst))).tocsr().astype(np.float32)

    def features(self, texts: Sequence[str], side: Side) -> sparse.csr_array:
        """Weighted term counts over the square root of the text's length, as the model will pool them."""
        counts = self._counts(texts, side)
        return ((counts @ self.terms) / np.sqrt(counts.sum(axis=1))[:, None]).tocsr()

    def _counts(self, texts: Sequence[str], side: Side) -> sparse.csr_array:
        return count_matrix(list(self._encoder.token_ids(texts, side)), self._tokens)


def project(corpus: Encoded, neighbours: sparse.csr_array, lexical_weight: float, seed: int) -> Head:
    """Project onto the subspace that best keeps the passages' vectors and their terms together.

    Each passage is first blended with its neighbours, so that terms of one subject get similar vectors even
    if no passage has both.
    """
    vectors = functional.normalize(corpus.vectors)
    opened = _open_cone(vectors)
    size = len(opened)
    if not corpus.terms.shape[1]:
        return Head(opened, torch.zeros(0, size), 1.0, 0.0)
    own = sparse.eye_array(len(vectors), dtype=neighbours.dtype)
    blend = (NEIGHBOUR_SHARE * neighbours + (1 - NEIGHBOUR_SHARE) * own).tocsr()
    semantic, lexical = (1 - TERM_SHARE) ** 0.5, TERM_SHARE**0.5
    terms = (lexical * blend @ normalize(corpus.terms)).tocsr()
    axes = _joint_axes(semantic * times(blend, vectors @ opened), terms, seed)
    # The projection all but erases rare terms, which are the ones that pick out a passage. Restore them.
    table = TERM_LENGTH * functional.normalize(axes[size:], eps=1e-4)
    return Head.balanced(semantic * opened @ axes[:size], table, corpus, lexical_weight)


def smooth(head: Head, corpus: Encoded, neighbours: sparse.csr_array, share: float) -> Head:
    """Move the linear map that share of the way to a ridge regression of passages' neighbours on them.

    That keeps the directions which neighbours have in common, and damps those in which they differ.
    """
    vectors, linear = functional.normalize(corpus.vectors), head.linear.detach()
    mean, outputs = vectors.mean(0), head(corpus).detach()
    centred = vectors - mean
    scatter = centred.T @ centred
    ridge = scatter.diagonal().mean() * torch.eye(len(scatter))
    wanted = times(neighbours, outputs - outputs.mean(0))
    change = torch.linalg.solve(scatter + ridge, centred.T @ (wanted - centred @ linear))
    axis = functional.normalize(mean, dim=0)
    change -= torch.outer(axis, axis @ change)
    return Head(linear + share * change, head.table, head.gain, head.lexical_scale)


def _open_cone(vectors: Tensor) -> Tensor:
    """A matrix after which the vectors have about unit length and at most MOST_SHARED in common."""
    mean = vectors.mean(0)
    shared = float(mean.square().sum().clamp(max=1 - 1e-4))
    if shared <= MOST_SHARED:
        return torch.eye(len(mean))
    along, across = (MOST_SHARED / shared) ** 0.5, ((1 - MOST_SHARED) / (1 - shared)) ** 0.5
    return across * torch.eye(len(mean)) + (along - across) * torch.outer(mean, mean) / shared


def _joint_axes(vectors: Tensor, terms: sparse.csr_array, seed: int) -> Tensor:
    """The leading right singular vectors of [vectors, terms], as many as a vector has dimensions.

    Subspace iteration, since the matrix is half dense and half sparse. A faint row for each dimension
    fills whatever a small corpus leaves over with the encoder's own space.
    """
    size = vectors.shape[1]
    dense = torch.cat([vectors, 0.1 * torch.eye(size)])
    rows = sparse.vstack([terms, sparse.csr_array((size, terms.shape[1]), dtype=np.float32)], format="csr")
    columns = rows.T.tocsr()

    def across(left: Tensor) -> Tensor:
        return torch.cat([dense.T @ left, times(columns, left)])

    left = torch.randn(len(dense), size + OVERSAMPLING, generator=torch.Generator().manual_seed(seed))
    for _ in range(POWER_ITERATIONS):
        right = across(left)
        left = torch.linalg.qr(dense @ right[:size] + times(rows, right[size:])).Q
    return torch.linalg.svd(across(left), full_matrices=False).U[:, :size]
