"""Making the head part of the model, from sentence-transformers' own modules so that it loads anywhere."""

from pathlib import Path

import torch
from scipy import sparse
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, WordEmbeddings
from sentence_transformers.sentence_transformer.modules.tokenizer import WhitespaceTokenizer
from torch import Tensor, nn

from finetune.head.projection import Head

# A unit vector scaled by this passes through tanh as good as unchanged.
UNSATURATED = 0.01


def save_with_head(model: SentenceTransformer, head: Head, terms: sparse.csr_array | None, out: Path) -> None:
    """Save `model` followed by the head, and leave `model` as it was."""
    own, similarity = len(model), model.similarity_fn_name
    for layer in head_layers(head, terms):
        model.append(layer.to(model.device))
    model.similarity_fn_name = "cosine"
    try:
        model.save(str(out), create_model_card=False)
    finally:
        del model[own:]
        model.similarity_fn_name = similarity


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
