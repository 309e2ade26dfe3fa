"""How long training, evaluation and export will take here, from a second or two of encoding."""

import time

import pandas as pd

from finetune.encoder.settings import EncoderSettings
from finetune.training.settings import RecipeSettings
from searchfit.evaluation.settings import EvaluateSettings
from searchfit_core.corpus.sampling import POOL_PASSAGES, SAMPLE_PASSAGES
from searchfit_core.models.embedding import load_model
from searchfit_core.settings import ComputeSettings

TRIAL = 32
# Costs in encodes of one passage by the base model.
ENCODE_WITH_QUERIES = 1.4
TRAIN_EPOCH = 4.0
JUDGE_QUERY = 8.0
HEAD_STEP_A_PASSAGE = 0.0008
GUESS = 0.1
LOADING_SECONDS = 25
# To store, read and index a passage that is never encoded.
HANDLING_SECONDS = 0.0002


class Forecast:
    """A rough guide: the judge and the teacher are taken to be about as large as the base."""

    def __init__(
        self,
        passages: pd.DataFrame,
        recipe: RecipeSettings,
        encoder: EncoderSettings,
        evaluation: EvaluateSettings,
        compute: ComputeSettings,
    ) -> None:
        self._recipe, self._encoder, self._evaluation = recipe, encoder, evaluation
        self._corpus = len(passages)
        model = load_model(recipe.base, compute.device)
        texts = passages["text"].sample(min(TRIAL, len(passages)), random_state=compute.seed).tolist()
        model.encode_document(texts[:1], show_progress_bar=False)
        started = time.perf_counter()
        model.encode_document(texts, batch_size=8, show_progress_bar=False)
        self._one_passage = (time.perf_counter() - started) / len(texts)

    def seconds(self, passages: int) -> float:
        recipe, evaluation = self._recipe, self._evaluation
        encodes = passages * ENCODE_WITH_QUERIES
        if recipe.head:
            fitted = min(self._corpus, recipe.head_passages)
            encodes += max(0, fitted - passages) * GUESS
            encodes += recipe.head_steps * fitted * HEAD_STEP_A_PASSAGE
        if recipe.tunes_encoder(self._encoder):
            texts = min(passages, recipe.encoder_passages or passages) * (
                1 + bool(recipe.teacher) * recipe.hard_negatives
            )
            encodes += texts * TRAIN_EPOCH * ((self._encoder.epochs or 1) + bool(recipe.teacher)) + passages
        if evaluation.queries is None and evaluation.qrels is None:
            encodes += min(evaluation.judge_queries, passages / 2) * JUDGE_QUERY
        if passages >= SAMPLE_PASSAGES:  # Evaluation searches more than the sample.
            encodes += max(0, min(self._corpus, POOL_PASSAGES) - passages)
        return LOADING_SECONDS + encodes * self._one_passage + self._corpus * HANDLING_SECONDS
