"""The head: a linear map of the encoder's vector, plus a vector for each term of the text."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import norm as sparse_norm
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.nn import functional

# Some encoders put every text in a narrow cone. Its axis is shrunk to this share of a vector's energy.
MOST_SHARED = 0.4
TERM_LENGTH = 0.5
OVERSAMPLING, POWER_ITERATIONS = 64, 4


class Head(nn.Module):
    """Takes unit vectors and term features, and gives unit vectors of the same size."""

    def __init__(self, linear: Tensor, table: Tensor, term_scale: float) -> None:
        super().__init__()
        self.linear, self.table = nn.Parameter(linear.contiguous()), nn.Parameter(table.contiguous())
        self.term_scale = term_scale

    def forward(self, vectors: Tensor, terms: sparse.csr_array) -> Tensor:
        return functional.normalize(
            vectors @ self.linear + self.term_scale * _SparseProduct.apply(terms, self.table)
        )

    @classmethod
    def fitted_to(cls, vectors: Tensor, terms: sparse.csr_array, lexical_weight: float, seed: int) -> "Head":
        """Start from the subspace that best keeps the passages' vectors and their terms together."""
        opened = _open_cone(vectors)
        if not terms.shape[1]:
            return cls(opened, torch.zeros(0, len(opened)), 1.0)
        semantic, lexical = (1 - lexical_weight) ** 0.5, lexical_weight**0.5
        axes = _joint_axes(semantic * vectors @ opened, lexical * normalize(terms), seed)
        # The projection all but erases rare terms, which are the ones that pick out a passage. Restore them.
        table = lexical * TERM_LENGTH * functional.normalize(axes[len(opened) :], eps=1e-4)
        return cls(
            semantic * opened @ axes[: len(opened)], table, float(1 / sparse_norm(terms, axis=1).mean())
        )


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
        return torch.cat([dense.T @ left, _times(columns, left)])

    left = torch.randn(len(dense), size + OVERSAMPLING, generator=torch.Generator().manual_seed(seed))
    for _ in range(POWER_ITERATIONS):
        right = across(left)
        left = torch.linalg.qr(dense @ right[:size] + _times(rows, right[size:])).Q
    return torch.linalg.svd(across(left), full_matrices=False).U[:, :size]


def _times(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """A sparse matrix times a dense one, as the weighted sums of rows that embedding_bag is made for."""
    return functional.embedding_bag(
        torch.from_numpy(matrix.indices).long(),
        dense.detach().contiguous(),
        torch.from_numpy(matrix.indptr).long(),
        mode="sum",
        per_sample_weights=torch.from_numpy(matrix.data).float(),
        include_last_offset=True,
    )


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return _times(matrix, dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _times(context.matrix.T.tocsr(), gradient)
