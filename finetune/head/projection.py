"""The head: a linear map of the encoder's vector, plus a lexical component of nearly constant length."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import normalize

from finetune.head.arithmetic import mean_length, times

# How far into tanh's flat ends a typical coordinate of the lexical component is driven.
SATURATION = 8.0


@dataclass(frozen=True)
class Encoded:
    """Texts as the head takes them. `vectors` are those whose dot product is the encoder's similarity."""

    vectors: Tensor
    terms: sparse.csr_array

    def __getitem__(self, rows: np.ndarray) -> "Encoded":
        return Encoded(self.vectors[rows], self.terms[rows])


class Head(nn.Module):
    """Gives unit vectors of the encoder's size.

    The term vectors in `table` are fitted to the corpus, so they add up to more in its passages than in any
    other text, and documents indexed later would be scored on another scale. A saturated tanh gives every
    text's sum about the same length. No stock module could normalise it apart from the encoder's vector.
    """

    def __init__(self, linear: Tensor, table: Tensor, gain: float, lexical_scale: float) -> None:
        super().__init__()
        self.linear, self.table = (nn.Parameter(one.detach().clone().contiguous()) for one in (linear, table))
        self.gain, self.lexical_scale = gain, lexical_scale

    @classmethod
    def balanced(cls, linear: Tensor, table: Tensor, corpus: Encoded, lexical_weight: float) -> "Head":
        """A head whose lexical component has that share of the squared length of the passages' vectors."""
        linear, table = linear.detach(), table.detach()
        sums = times(corpus.terms, table)
        gain = SATURATION * len(linear) ** 0.5 / mean_length(sums)
        wanted = (
            mean_length(normalize(corpus.vectors) @ linear) * (lexical_weight / (1 - lexical_weight)) ** 0.5
        )
        return cls(linear, table, gain, wanted / mean_length(torch.tanh(gain * sums)))

    def forward(self, texts: Encoded) -> Tensor:
        lexical = torch.tanh(self.gain * times(texts.terms, self.table))
        return normalize(normalize(texts.vectors) @ self.linear + self.lexical_scale * lexical)

    def towards(self, other: "Head", share: float) -> "Head":
        """A new head, that share of the way to `other`, which has the same gain and scale."""
        return Head(
            self.linear.lerp(other.linear, share),
            self.table.lerp(other.table, share),
            self.gain,
            self.lexical_scale,
        )
