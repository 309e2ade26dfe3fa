"""An encoder and its fitted tuners as one model, made only of stock sentence-transformers modules."""

import copy
from collections.abc import Iterator

from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted
from torch import nn

from finetune.tuners.base import UnitLength, VectorTuner
from finetune.tuners.sbert_learner import SbertLearner
from finetune.tuners.sentence_encoder import SentenceEncoder
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import treat_sides_alike


def fold(
    encoder: SentenceEncoder | SbertLearner | SentenceTransformer, *tuners: VectorTuner
) -> SentenceTransformer:
    """A new model that encodes as `encoder` and then each tuner would: `fold(*pipeline[:-1]).save(path)`."""
    model = treat_sides_alike(copy.deepcopy(_model_of(_unfrozen(encoder))))
    for tuner in map(_unfrozen, tuners):
        if not isinstance(tuner, VectorTuner):
            raise SearchfitError(
                f"Only searchfit's tuners can be folded. Leave out the {type(tuner).__name__}."
            )
        check_is_fitted(tuner, "network_")
        if tuner.n_features_in_ != (size := model.get_embedding_dimension()):
            raise SearchfitError(
                f"The tuner was fitted on {tuner.n_features_in_} dimensions, and the encoder gives {size}. "
                "Fold it into the encoder whose vectors it was fitted on."
            )
        device = model.device
        for module in _stock_modules(copy.deepcopy(tuner.network_)):
            model.append(module.to(device))
    model.similarity_fn_name = "cosine"
    model._model_card_text = None  # Or `save` would copy the base's card, with the base's size in it.
    return model


def _unfrozen(step: object) -> object:
    return step.estimator if isinstance(step, FrozenEstimator) else step


def _model_of(encoder: object) -> SentenceTransformer:
    if isinstance(encoder, SbertLearner):
        check_is_fitted(encoder)
        return encoder.model_
    if isinstance(encoder, SentenceEncoder):
        if encoder.quantize:
            raise SearchfitError(
                "A quantized encoder cannot be saved. Set quantize=False, and export as int8."
            )
        return encoder.model
    if isinstance(encoder, SentenceTransformer):
        return encoder
    raise SearchfitError("Give a SentenceEncoder, an SbertLearner or a SentenceTransformer first.")


def _stock_modules(network: nn.Sequential) -> Iterator[nn.Module]:
    """A network here is linear layers, each followed by an activation or by scaling to unit length."""
    for linear, after in zip(network[::2], network[1::2], strict=True):
        unit = isinstance(after, UnitLength)
        yield Dense(
            linear.in_features,
            linear.out_features,
            activation_function=nn.Identity() if unit else after,
            init_weight=linear.weight.data,
            init_bias=linear.bias.data,
        )
        if unit:
            yield Normalize()
