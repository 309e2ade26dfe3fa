"""A run's corpus, models and candidate systems, to which any set of queries can be put."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from finetune.evaluation.systems import Runs, candidates
from finetune.evaluation.trials import Trial
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import Collection
from finetune.training.record import Training
from finetune.training.settings import ENGLISH_BASE
from searchfit_core.pairs import Pairs
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search_system import BASE, EQUAL_WEIGHT, SearchSystem

SHORT_DOCUMENT_WORDS = 100


@dataclass(frozen=True)
class Bench:
    """Searches one corpus with every retriever.

    Attributes:
        models: The hub name or folder of the base, the tuned model and its gentler variants, in that order.
        whole: Search every passage, even if a time budget left queries for only some.
    """

    pairs: Pairs
    training: Training
    models: Mapping[str, str]
    whole: bool
    cache: Path
    device: str

    @cached_property
    def collection(self) -> Collection:
        passages = self.pairs.passages if self.whole else self.pairs.sampled_passages()
        return Collection(passages, self.pairs.language)

    @cached_property
    def encoders(self) -> dict[str, Encoder]:
        return {name: Encoder(model, self.cache, self.device) for name, model in self.models.items()}

    @cached_property
    def candidates(self) -> dict[str, SearchSystem]:
        return {system.name: system for system in candidates(self.models)}

    @property
    def baselines(self) -> list[SearchSystem]:
        """Searches that are scored beside the candidates, and cannot be deployed."""
        return []

    def known_codes(self) -> Mapping[str, Sequence[str]]:
        """Identifiers besides those in the text, each with its documents."""
        return {}

    def trial(self, measure: str, judgments: Judgments) -> Trial:
        runs = Runs.search(judgments.queries, self.collection, self.encoders)
        return Trial(measure, judgments.queries, judgments.qrels, runs)

    def default_system(self, model: str) -> SearchSystem:
        """The model at the weight that did best in our benchmarks. Only clear evidence moves it from there.

        BM25 adds most to a weak base, and to long documents, whose details one vector cannot hold.
        """
        if self.training.base != ENGLISH_BASE:
            weight = EQUAL_WEIGHT if model == BASE else 0.6
        elif median(len(text.split()) for text in self.collection.texts) < SHORT_DOCUMENT_WORDS:
            weight = 1.0
        else:
            weight = 0.85 if self.training.held_out_queries and model != BASE else 0.6
        return SearchSystem.weighted(model, weight)
