"""Sharing one batch among processes.

Every process sees the whole batch, encodes its share of the texts, and computes the whole loss. Each then
holds the part of the gradient that flows through its own texts, and the parts add up to the whole.
"""

from typing import Any

import torch
import torch.distributed as dist
from sentence_transformers.util import get_world_size
from torch import Tensor, nn


def add_other_shares(vectors: Tensor) -> Tensor:
    """Fill the rows that this process left at zero with the other processes' vectors."""
    if get_world_size() == 1:
        return vectors
    everyone = vectors.detach().clone()
    dist.all_reduce(everyone)
    return vectors + (everyone - vectors.detach())


def sum_gradients(model: nn.Module) -> None:
    """Add up the processes' gradients, in one exchange."""
    if get_world_size() == 1:
        return
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    total = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(total)
    for gradient, part in zip(gradients, total.split([g.numel() for g in gradients]), strict=True):
        gradient.copy_(part.view_as(gradient))


def from_every_rank(value: Any) -> list[Any]:
    """Each process's `value`, in rank order. It also waits for all of them."""
    values = [value] * get_world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values
