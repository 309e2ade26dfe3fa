"""Fitting a head to a corpus, and saving the model with it."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sentence_transformers.sentence_transformer.modules import Transformer

from finetune.head.distillation import Distillation
from finetune.head.folding import save_with_head
from finetune.head.imputation import with_guesses
from finetune.head.initialisation import project, smooth
from finetune.head.lessons import Lessons, draw_batches
from finetune.head.lexicon import Lexicon
from finetune.head.neighbours import neighbour_means
from finetune.head.projection import Encoded, Head
from finetune.head.teacher import FusedTeacher
from finetune.training.settings import RecipeSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.models.cached_encoder import Encoder, Side
from searchfit_core.search.keywords import KeywordIndex

# The rest of what synthetic queries teach fits these very passages, and favours documents added later.
SYNTHETIC_SHARE = 0.5
LENGTH_SAMPLE = 500
ENOUGH_TOKENS = 64


@dataclass(frozen=True)
class FittedHead:
    """`gentle` is `head` before any smoothing or training, with half of its lexical weight."""

    encoder: Encoder
    lexicon: Lexicon | None
    head: Head
    gentle: Head
    losses: list[float]

    def save(self, head: Head, out: Path) -> None:
        save_with_head(self.encoder.model, head, self.lexicon.terms if self.lexicon else None, out)


def fit_head(
    encoder: Encoder,
    passages: pd.DataFrame,
    queries: pd.DataFrame,
    language: str | None,
    recipe: RecipeSettings,
    seed: int,
) -> FittedHead:
    """`queries` is as `Lessons.of` takes it. A passage's vector is guessed unless it is marked `encoded`."""
    texts, encoded = passages["text"].tolist(), passages["encoded"].to_numpy()
    lexical = recipe.lexical_weight and isinstance(encoder.model[0], Transformer)
    lexicon = Lexicon(encoder, texts, language) if lexical else None
    keywords = KeywordIndex(texts, language)
    vectors = encoder.for_search(passages["text"][encoded].tolist(), "document")
    if np.ptp(vectors, axis=0).max() < 1e-6:
        raise SearchfitError(
            "The base model gives every passage the same vector, so it cannot teach. "
            "Check that the passages differ, or choose another --base."
        )
    if not encoded.all():
        vectors = with_guesses(vectors, encoded, keywords.weights)
    corpus = Encoded(torch.from_numpy(vectors), _terms(lexicon, texts, "document"))
    neighbours = neighbour_means(corpus.vectors, keywords.weights)
    projected = project(corpus, neighbours, recipe.lexical_weight, seed)
    gentle = Head.balanced(projected.linear, projected.table, corpus, recipe.lexical_weight / 2)
    start = smooth(projected, corpus, neighbours, recipe.neighbour_weight)
    if not recipe.head_steps:
        return FittedHead(encoder, lexicon, start, gentle, [])

    lessons = Lessons.of(queries, len(passages))
    drawn = draw_batches(lessons.queries["weight"], recipe.head_steps, seed)
    used, batches = np.unique(drawn, return_inverse=True)
    asked = _encode(encoder, lexicon, lessons[used].queries["query"].tolist(), "query")
    teacher = FusedTeacher(corpus.vectors, keywords, neighbours, recipe.neighbour_weight)
    trained = deepcopy(start)
    losses = Distillation(teacher, corpus, passages, recipe.symmetric_weight).train(
        trained, lessons[used], asked, batches
    )
    kept = share_to_keep(encoder, texts, lessons.judged, SYNTHETIC_SHARE)
    return FittedHead(encoder, lexicon, start.towards(trained, kept), gentle, losses)


def share_to_keep(encoder: Encoder, texts: list[str], judged: float, most: float) -> float:
    """How much to keep of what training changed: `most` for synthetic queries, and all as `judged` nears 1.

    A query cut from a short passage is little more than a copy of it, and teaches only to match words.
    """
    sample = texts[:: len(texts) // LENGTH_SAMPLE + 1]
    tokens = float(np.median([len(ids) for ids in encoder.token_ids(sample, "document")]))
    synthetic = most * min(1.0, tokens / ENOUGH_TOKENS)
    return synthetic + (1 - synthetic) * judged


def _encode(encoder: Encoder, lexicon: Lexicon | None, texts: list[str], side: Side) -> Encoded:
    return Encoded(torch.from_numpy(encoder.for_search(texts, side)), _terms(lexicon, texts, side))


def _terms(lexicon: Lexicon | None, texts: list[str], side: Side) -> sparse.csr_array:
    return lexicon.features(texts, side) if lexicon else sparse.csr_array((len(texts), 0), dtype=np.float32)
