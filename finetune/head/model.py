"""The head: a linear map of the encoder's vector, plus a lexical component of nearly constant length.

It is saved as stock sentence-transformers modules, so that the tuned model loads anywhere.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from scipy import sparse
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
    WordEmbeddings,
)
from sentence_transformers.sentence_transformer.modules.tokenizer import WhitespaceTokenizer
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

# How far into tanh's flat ends a typical coordinate of the lexical component is driven.
SATURATION = 8.0

# A unit vector scaled by this passes through tanh as good as unchanged.
UNSATURATED = 0.01
# Term vectors with more values than this share of the encoder's are rounded to 8 bits, for a small export.
LARGEST_EXACT_TABLE = 0.075


@dataclass(frozen=True)
class Encoded:
    """Texts as the head takes them. `vectors` are those whose dot product is the encoder's similarity."""

    vectors: Tensor
    terms: sparse.csr_array

    def __getitem__(self, rows: np.ndarray) -> "Encoded":
        return Encoded(self.vectors[rows], self.terms[rows])


class Head(nn.Module):
    """Maps an encoded text to a unit vector of the encoder's size.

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
        gain = SATURATION * len(linear) ** 0.5 / _mean_length(sums)
        wanted = (
            _mean_length(normalize(corpus.vectors) @ linear) * (lexical_weight / (1 - lexical_weight)) ** 0.5
        )
        return cls(linear, table, gain, wanted / _mean_length(torch.tanh(gain * sums)))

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


def save_with_head(model: SentenceTransformer, head: Head, terms: sparse.csr_array | None, out: Path) -> None:
    """Save `model` followed by the head, and leave `model` as it was."""
    if head.table.numel() > LARGEST_EXACT_TABLE * sum(weights.numel() for weights in model.parameters()):
        head = Head(head.linear, round_rows(head.table.detach()), head.gain, head.lexical_scale)
    own, similarity = len(model), model.similarity_fn_name
    for layer in head_layers(head, terms):
        model.append(layer.to(model.device))
    model.similarity_fn_name = "cosine"
    try:
        model.save(str(out), create_model_card=False)
    finally:
        del model[own:]
        model.similarity_fn_name = similarity
    if isinstance(model[0], Transformer):
        for file in out.glob("model*.safetensors"):
            save_file(_halved(load_file(file)), file, metadata={"format": "pt"})


def round_rows(table: Tensor) -> Tensor:
    """Each row as whole multiples of 1/127 of its largest value, which an export stores in a byte each."""
    steps = table.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
    return (table / steps).round() * steps


def _halved(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies of the weights, in bfloat16 where that loses nothing, as it does for a base published in it."""
    halves = {name: one.bfloat16() for name, one in weights.items() if one.dtype == torch.float32}
    exact = {name: half for name, half in halves.items() if half.float().equal(weights[name])}
    return {name: exact[name] if name in exact else one.clone() for name, one in weights.items()}


def head_layers(head: Head, terms: sparse.csr_array | None) -> list[nn.Module]:
    """The head as modules. `terms` maps the model's tokens to the head's terms, if it has any.

    No stock module adds two branches, but Pooling concatenates: its "cls" mode passes on whatever stands
    under `cls_token_embeddings`. So the encoder's vector is put there, beside the pooled term vectors. One
    Dense layer saturates the lexical half, and another mixes the two.
    """
    size = len(head.linear)
    linear, same = head.linear.detach().T, torch.eye(size)
    if terms is None:
        return [Normalize(), _dense(linear), Normalize()]
    return [
        # Its tokenizer is never called: it reads the ids that the encoder's tokenizer made.
        WordEmbeddings(WhitespaceTokenizer(vocab=[], stop_words=[]), terms @ head.table.detach().numpy()),
        Normalize(module_output_name="cls_token_embeddings"),
        Pooling(size, ("cls", "mean_sqrt_len_tokens")),
        _dense(torch.block_diag(UNSATURATED * same, head.gain * same), nn.Tanh()),
        _dense(torch.cat([linear / UNSATURATED, head.lexical_scale * same], dim=1)),
        Normalize(),
    ]


def _dense(weight: Tensor, activation: nn.Module | None = None) -> Dense:
    outputs, inputs = weight.shape
    return Dense(inputs, outputs, bias=False, activation_function=activation, init_weight=weight.contiguous())


def _mean_length(rows: Tensor) -> float:
    """The rows' mean length. It is never quite 0, so that it can be divided by."""
    return max(float(rows.norm(dim=1).mean()), 1e-9)


def times(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """A sparse matrix times a dense one, with a gradient for the dense one."""
    return _SparseProduct.apply(matrix, dense)


class _SparseProduct(torch.autograd.Function):
    """Computes the product and its gradient with embedding_bag, which sums weighted rows quickly."""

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
