"""Tensor operations that several parts of the head share."""

from typing import Any

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag


def mean_length(rows: Tensor) -> float:
    """Never quite 0, so that it can be divided by."""
    return max(float(rows.norm(dim=1).mean()), 1e-9)


def times(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """A sparse matrix times a dense one, with a gradient for the dense one."""
    return _SparseProduct.apply(matrix, dense)


class _SparseProduct(torch.autograd.Function):
    """Both directions are the weighted sums of rows that embedding_bag is made for."""

    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return embedding_bag(
            torch.from_numpy(matrix.indices).long(),
            dense.detach().contiguous(),
            torch.from_numpy(matrix.indptr).long(),
            mode="sum",
            per_sample_weights=torch.from_numpy(matrix.data).float(),
            include_last_offset=True,
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, times(context.matrix.T.tocsr(), gradient)
