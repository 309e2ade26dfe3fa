"""Making the head part of the model, from sentence-transformers' own modules so that it loads anywhere."""

import torch
from scipy import sparse
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, WordEmbeddings
from sentence_transformers.sentence_transformer.modules.tokenizer import WhitespaceTokenizer

from finetune.head.projection import Head


def fold_head(model: SentenceTransformer, head: Head, terms: sparse.csr_array | None) -> None:
    """Append the head to `model`. `terms` maps its tokens to the head's terms, if the head has any.

    No stock module adds two branches, but Pooling concatenates: its "cls" mode passes on whatever stands
    under `cls_token_embeddings`. So the encoder's vector is put there, beside the pooled term vectors, and
    one Dense layer mixes the two.
    """
    size = len(head.linear)
    mixing = head.linear.detach().T
    if terms is None:
        layers = [Normalize()]
    else:
        table = head.term_scale * (terms @ head.table.detach().numpy())
        layers = [
            # Its tokenizer is never called: it reads the ids that the encoder's tokenizer made.
            WordEmbeddings(WhitespaceTokenizer(vocab=[], stop_words=[]), table),
            Normalize(module_output_name="cls_token_embeddings"),
            Pooling(size, ("cls", "mean_sqrt_len_tokens")),
        ]
        mixing = torch.cat([mixing, torch.eye(size)], dim=1)
    dense = Dense(
        mixing.shape[1], size, bias=False, activation_function=None, init_weight=mixing.contiguous()
    )
    for layer in (*layers, dense, Normalize()):
        model.append(layer.to(model.device))
    model.similarity_fn_name = "cosine"
