"""How toxic each query is."""

import re
from collections.abc import Sequence

import torch

from searchfit_core.errors import SearchfitError
from searchfit_core.models.checkpoints import Checkpoint
from searchfit_core.models.classifiers import Classifier
from sqg.filters.detoxify_models import ToxicityCheckpoint

# A classifier may also have labels such as "neutral", "non-toxic" or "female".
TOXIC_LABEL = re.compile(
    r"(?!no[nt]?[-_ ]?(toxic|hate|offens)).*(toxic|obscen|threat|insult|attack|hate|explicit|offens)", re.I
)
MAX_TOKENS = 128


def check_toxicity_model(name: str) -> None:
    """Raise if the model is unknown or does not score toxicity."""
    _toxic_outputs(ToxicityCheckpoint(name))


class ToxicityScorer:
    def __init__(self, name: str, device: str) -> None:
        checkpoint = ToxicityCheckpoint(name)
        self._outputs = _toxic_outputs(checkpoint)
        config = checkpoint.config
        self._exclusive = config.problem_type != "multi_label_classification" and config.num_labels > 1
        self._classifier = Classifier(checkpoint, device, MAX_TOKENS)

    def __call__(self, queries: Sequence[str]) -> list[list[tuple[float, float]]]:
        """For each query, one row to store: the highest and the sum of its labels' probabilities."""
        return [[(max(labels), sum(labels))] for labels in self.probabilities(queries).tolist()]

    def probabilities(self, queries: Sequence[str]) -> torch.Tensor:
        """A row for each query and a column for each toxic label."""
        logits = self._classifier.logits(queries)
        if not logits.isfinite().all():
            raise SearchfitError(
                "The toxicity model gave scores that are not numbers. Check --toxicity-model."
            )
        return (logits.softmax(1) if self._exclusive else logits.sigmoid())[:, self._outputs]


def _toxic_outputs(checkpoint: Checkpoint) -> list[int]:
    labels = checkpoint.config.id2label
    outputs = getattr(checkpoint.config, "toxic_outputs", None) or [
        index for index, label in labels.items() if TOXIC_LABEL.match(label)
    ]
    if not outputs:
        raise SearchfitError(
            f"'{checkpoint.name}' does not score toxicity: its labels are {', '.join(labels.values()):.200}. "
            "Give --toxicity-model a classifier such as unitary/toxic-bert."
        )
    return outputs
