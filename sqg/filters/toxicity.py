"""How toxic each query is, by a transformers classifier or one of Detoxify's checkpoints."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from searchfit_core.cache import cached_folder
from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.corpus.words import WORD, words
from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.models.checkpoints import Checkpoint, Classifier, cache_root
from sqg.filters.generic import EXAM_WORDS

# A classifier may also have labels such as "neutral", "non-toxic" or "female".
TOXIC_LABEL = re.compile(
    r"(?!no[nt]?[-_ ]?(toxic|hate|offens)).*(toxic|obscen|threat|insult|attack|hate|explicit|offens)", re.I
)
INSULT_LABEL = re.compile(r"insult|attack|hate", re.I)
MAX_TOKENS = 128
# Words match on their first letters, which stands in for stemming in any language.
STEM_LETTERS = 5

# Below this score for insults, a query is taken to be aimed at nobody.
INSULT = 0.25
# The model reads some names as abuse, so a query with one in it must score higher.
INSULT_WITH_NAME = 0.5

DETOXIFY_NAMES = ("original", "unbiased", "multilingual", "original-small", "unbiased-small")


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


def in_context(scores: Scores, query: str, passage: str, vocabulary: Vocabulary) -> float:
    """A query's toxicity: its highest label, unless it insults nobody and uses only the corpus's words.

    The general labels (toxic, obscene) fire on a trade's terms and on names. For such a query, only the
    labels for insults and threats count.
    """
    if scores.insult >= INSULT_WITH_NAME:
        return scores.max
    content, lowered = set(words(query)) - EXAM_WORDS, passage.lower()
    own = content and all(word in vocabulary or word[:STEM_LETTERS] in lowered for word in content)
    if own and (scores.insult < INSULT or _has_name(content, passage)):
        return max(scores.insult, scores.threat)
    return scores.max


def _has_name(content: set[str], passage: str) -> bool:
    """A name is a word that the passage writes only with a capital."""
    written = set(WORD.findall(passage))
    return any(word.capitalize() in written and word not in written for word in content)


class ToxicityCheckpoint(Checkpoint):
    """Also opens Detoxify's named checkpoints and .ckpt files, as ordinary transformers folders."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "--toxicity-model")

    def source(self) -> str:
        if self.name in DETOXIFY_NAMES or self.name.endswith(".ckpt"):
            return str(cached_folder(cache_root() / f"detoxify-{self.identity}", self._unpack))
        return self.name

    def _unpack(self, folder: Path) -> None:
        detoxify = import_extra("detoxify", "detoxify")
        try:
            loaded = detoxify.Detoxify(
                **{"model_type" if self.name in DETOXIFY_NAMES else "checkpoint": self.name}
            )
        except Exception as error:  # A damaged pickle may raise anything.
            raise SearchfitError(
                f"Detoxify cannot load '{self.name}': {first_line(error)}. Check --toxicity-model; "
                "unitary/toxic-bert comes from the hub instead."
            ) from error
        config = loaded.model.config
        config.problem_type = "multi_label_classification"
        # Some checkpoints have further outputs, for the identities that a text mentions.
        config.toxic_outputs = list(range(len(loaded.class_names)))
        config.id2label = config.id2label | dict(enumerate(loaded.class_names))
        loaded.model.save_pretrained(folder)
        loaded.tokenizer.save_pretrained(folder)
