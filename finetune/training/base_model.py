"""Loading the base model: whether it can read the corpus, and how much of each passage it reads."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Transformer

from finetune.training.settings import MULTILINGUAL_BASE
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.settings import ComputeSettings

logger = logging.getLogger(__name__)

# OpenSearch cuts every text here, and a passage of the default size about fills it.
LONGEST = 512
MANY_PARTS = 0.25
MANY_UNKNOWN = 0.05
ENGLISH_ONLY = re.compile(r"english|-en(-|$)|(^|/)all-(MiniLM|mpnet|distilroberta)|msmarco|multi-qa")


def load_base(name: str, cache: Path, compute: ComputeSettings) -> Encoder:
    torch.manual_seed(compute.seed)  # A pooler that the checkpoint lacks is drawn at loading.
    return Encoder(name, cache, compute.device)


def warn_if_unreadable(name: str, model: SentenceTransformer, texts: Sequence[str], language: str) -> None:
    """Warn of a base whose tokenizer lacks the corpus's script, or that was trained on English alone."""
    advice = f"Search will be poor. Name a multilingual --base, such as {MULTILINGUAL_BASE}."
    if (unknown := _unknown_share(model, texts)) > MANY_UNKNOWN:
        logger.warning(
            "The tokenizer of %s turns %.0f%% of the corpus's tokens into %s. %s",
            *(name, 100 * unknown, model.tokenizer.unk_token, advice),
        )
    elif language != "en" and ENGLISH_ONLY.search(name):
        logger.warning(
            "The corpus's language looks like '%s', and %s knows only English. %s", language, name, advice
        )


def _unknown_share(model: SentenceTransformer, texts: Sequence[str]) -> float:
    if not isinstance(model[0], Transformer):
        return 0.0
    rows = model.tokenizer(list(texts), add_special_tokens=False, truncation=True)["input_ids"]
    return sum(row.count(model.tokenizer.unk_token_id) for row in rows) / max(1, sum(map(len, rows)))


def set_length(encoder: Encoder, passages: pd.DataFrame, wanted: int | None) -> None:
    """Set how many tokens the model reads. Many ship with a limit below what their encoder can take.

    The opening of an abstract serves as well as all of it, at half the cost. The parts of a long document
    have no such opening, so where they are common the model reads them whole.
    """
    model = encoder.model
    if not isinstance(model[0], Transformer):
        return
    positions = getattr(model[0].auto_model.config, "max_position_embeddings", model.max_seq_length)
    # RoBERTa's family spends two positions on padding.
    readable = min(LONGEST, positions - 2 if positions % 8 == 2 else positions)
    if wanted is None:
        parts = passages["doc_id"].duplicated(keep=False).mean()
        wanted = readable if parts > MANY_PARTS else model.max_seq_length
    model.max_seq_length = min(wanted, readable)
    lengths = np.array([len(ids) for ids in encoder.token_ids(passages["text"].tolist(), "document")])
    if cut := int((lengths >= model.max_seq_length).sum()):
        remedy = (
            "--model-tokens can raise that" if wanted < readable else "--passage-tokens splits them sooner"
        )
        logger.info(
            "The model reads the first %d tokens, and %d passages are longer. %s.",
            *(model.max_seq_length, cut, remedy),
        )
