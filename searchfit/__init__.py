"""Tune an embedding model to a corpus, check it, and serve it in OpenSearch."""

import importlib
from typing import Any

from searchfit.api import (
    demo,
    deploy,
    doctor,
    evaluate,
    export,
    generate,
    inspect,
    rollback,
    run,
    search,
    train,
    train_generator,
)
from searchfit_core.errors import SearchfitError

# These import torch, so each loads on first use.
_LAZY = {
    "ContrastiveLearner": "finetune.tuners.contrastive_learner",
    "ContrastiveTuner": "finetune.tuners.contrastive",
    "FeedForwardTuner": "finetune.tuners.feed_forward",
    "SbertLearner": "finetune.tuners.sbert_learner",
    "SentenceEncoder": "finetune.tuners.sentence_encoder",
    "fold": "finetune.tuners.folding",
}

__all__ = [
    "SearchfitError",
    "demo",
    "deploy",
    "doctor",
    "evaluate",
    "export",
    "generate",
    "inspect",
    "rollback",
    "run",
    "search",
    "train",
    "train_generator",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'searchfit' has no attribute '{name}'")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *_LAZY]
