"""How toxic each query is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import torch

from searchfit_core.errors import SearchfitError
from searchfit_core.models.checkpoints import Checkpoint
from searchfit_core.models.classifiers import Classifier
from sqg.filters.detoxify_models import ToxicityCheckpoint

# A classifier may also have labels such as "neutral", "non-toxic" or "female".
TOXIC_LABEL = re.compile(
    r"(?!no[nt]?[-_ ]?(toxic|hate|offens)).*(toxic|obscen|threat|insult|attack|hate|explicit|offens)", re.I
)
INSULT_LABEL = re.compile(r"insult|attack|hate", re.I)
MAX_TOKENS = 128


class Scores(NamedTuple):
    """The highest and the sum of a query's toxic labels, and the highest of those aimed at someone.

    If the model has no label for insults, any toxicity may be one, and `insult` equals `max`.
    """

    max: float
    sum: float
    insult: float
    threat: float


def check_toxicity_model(name: str) -> None:
    """Raise if the model is unknown or does not score toxicity."""
    _toxic_outputs(ToxicityCheckpoint(name))


class ToxicityScorer:
    def __init__(self, name: str, device: str) -> None:
        checkpoint = ToxicityCheckpoint(name)
        self._outputs = _toxic_outputs(checkpoint)
        config = checkpoint.config
        names = [config.id2label[output].lower() for output in self._outputs]
        self._insults = [column for column, name in enumerate(names) if INSULT_LABEL.search(name)]
        self._threats = [column for column, name in enumerate(names) if "threat" in name]
        self._exclusive = config.problem_type != "multi_label_classification" and config.num_labels > 1
        self._classifier = Classifier(checkpoint, device, MAX_TOKENS)

    def __call__(self, queries: Sequence[str]) -> list[list[Scores]]:
        """For each query, one row to store."""
        return [[self._summarise(labels)] for labels in self.probabilities(queries).tolist()]

    def _summarise(self, labels: list[float]) -> Scores:
        insult = max((labels[column] for column in self._insults), default=max(labels))
        threat = max((labels[column] for column in self._threats), default=0.0)
        return Scores(max(labels), sum(labels), insult, threat)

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
