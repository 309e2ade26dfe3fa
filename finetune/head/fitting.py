"""Fitting a head to a corpus, and saving the model with it."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sentence_transformers.sentence_transformer.modules import Transformer
from sklearn.utils import gen_batches
from torch.nn.functional import normalize

from finetune.head.distillation import Encoded, distil, draw_batches
from finetune.head.folding import fold_head
from finetune.head.imputation import with_guesses
from finetune.head.lexicon import Lexicon
from finetune.head.projection import Head
from finetune.head.teacher import FusedTeacher
from finetune.retrieval.embedder import Encoder, Side
from finetune.retrieval.keywords import KeywordIndex
from finetune.training.settings import RecipeSettings

logger = logging.getLogger(__name__)

# OpenSearch cuts every text here, and a passage of the default size about fills it.
LONGEST = 512
MANY_PARTS = 0.25
AT_ONCE = 8192


@dataclass(frozen=True)
class FittedHead:
    encoder: Encoder
    lexicon: Lexicon | None
    head: Head
    losses: list[float]

    def vectors(self, passages: list[str]) -> np.ndarray:
        """What the folded model will give these passages, from the encoder's stored vectors."""
        parts = []
        for rows in gen_batches(len(passages), AT_ONCE):
            encoded = _encode(self.encoder, self.lexicon, passages[rows], "document")
            parts.append(self.head(normalize(encoded.vectors), encoded.terms).detach().numpy())
        return np.concatenate(parts)

    def save(self, out: Path) -> None:
        """This changes the encoder's model, so it comes last."""
        fold_head(self.encoder.model, self.head, self.lexicon.terms if self.lexicon else None)
        self.encoder.model.save(str(out), create_model_card=False)


def fit_head(
    encoder: Encoder,
    passages: pd.DataFrame,
    queries: pd.DataFrame,
    language: str | None,
    recipe: RecipeSettings,
    seed: int,
    start_from: pd.DataFrame,
) -> FittedHead:
    """Start a head from the passages `start_from`, and train it on `passages`, which are some or all of them.

    `queries` has `query`, `kind`, `weight` and `row`, the position of its passage in `passages`. A
    passage's vector is guessed unless it is marked `encoded`.
    """
    texts = start_from["text"].tolist()
    lexicon = None
    if isinstance(encoder.model[0], Transformer):
        _set_length(encoder, start_from, recipe.model_tokens)
        lexicon = Lexicon(encoder, texts, language) if recipe.lexical_weight else None
    encoded = start_from["encoded"].to_numpy()
    vectors = encoder.for_search(start_from["text"][encoded].tolist(), "document")
    if not encoded.all():
        vectors = with_guesses(vectors, encoded, KeywordIndex(texts, language).weights)
    corpus = Encoded(torch.from_numpy(vectors), _terms(lexicon, texts, "document"))
    head = Head.fitted_to(normalize(corpus.vectors), corpus.terms, recipe.lexical_weight, seed)
    if len(passages) < len(start_from):
        rows = pd.Index(start_from["id"]).get_indexer(pd.Index(passages["id"]))
        texts, corpus = passages["text"].tolist(), Encoded(corpus.vectors[rows], corpus.terms[rows])
    teacher = FusedTeacher(
        corpus.vectors.numpy(), KeywordIndex(texts, language), recipe.neighbour_weight, seed
    )
    if not recipe.head_steps:
        return FittedHead(encoder, lexicon, head, [])
    used, batches = np.unique(draw_batches(queries["weight"], recipe.head_steps, seed), return_inverse=True)
    queries = queries.iloc[used]
    asked = _encode(encoder, lexicon, queries["query"].tolist(), "query")
    losses = distil(head, teacher, corpus, asked, passages, queries, batches, recipe.symmetric_weight)
    return FittedHead(encoder, lexicon, head, losses)


def _set_length(encoder: Encoder, passages: pd.DataFrame, wanted: int | None) -> None:
    """Many models ship with a limit below what their encoder can read, and below a full passage.

    The opening of an abstract serves as well as all of it, at half the cost. The parts of a long document
    have no such opening, so where they are common the model reads them whole.
    """
    model = encoder.model
    positions = getattr(model[0].auto_model.config, "max_position_embeddings", model.max_seq_length)
    # RoBERTa's family spends two positions on padding.
    readable = min(LONGEST, positions - 2 if positions % 8 == 2 else positions)
    if wanted is None:
        parts = passages["doc_id"].duplicated(keep=False).mean()
        wanted = readable if parts > MANY_PARTS else model.max_seq_length
    model.max_seq_length = min(wanted, readable)
    lengths = np.array([len(ids) for ids in encoder.token_ids(passages["text"].tolist(), "document")])
    if cut := int((lengths >= model.max_seq_length).sum()):
        logger.info(
            "The model reads the first %d tokens, and %d passages are longer. --model-tokens can raise that.",
            model.max_seq_length,
            cut,
        )


def _encode(encoder: Encoder, lexicon: Lexicon | None, texts: list[str], side: Side) -> Encoded:
    return Encoded(torch.from_numpy(encoder.for_search(texts, side)), _terms(lexicon, texts, side))


def _terms(lexicon: Lexicon | None, texts: list[str], side: Side) -> sparse.csr_array:
    return lexicon.features(texts, side) if lexicon else sparse.csr_array((len(texts), 0), dtype=np.float32)
