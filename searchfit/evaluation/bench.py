"""A run's corpus, models and candidate systems, to which any set of queries can be put."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from finetune.training.record import Training
from finetune.training.settings import DEEPER_BASE, ENGLISH_BASE
from searchfit.evaluation.pool import Pool, Rivals, choose_pool
from searchfit.evaluation.systems import Runs, candidates
from searchfit.evaluation.trials import Trial
from searchfit_core.corpus.sampling import POOL_PASSAGES
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.pairs import Pairs
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.ranking import DEPTH, Collection, Hits
from searchfit_core.search.stored_keywords import StoredCollection, StoredKeywords
from searchfit_core.search.system import BASE, EQUAL_WEIGHT, SearchSystem

# The `Encoder.weights` of the bases that have default weights of their own, so that a copy gets them too.
KNOWN_BASES = {
    "d3c1f0919dd333bb9806efbf0eaa8a3fc03e3fab365177a0b08f18df95b22ac0": ENGLISH_BASE,
    "d70d2f4ff6433508d13538b981adf868700cce67a12db0b135692242f0e7c955": DEEPER_BASE,
}


@dataclass(frozen=True)
class Bench:
    """Searches one corpus with every retriever.

    Attributes:
        models: The hub name or folder of the base, the tuned model and its gentler variants, in that order.
        real: The sets of queries with real judgments that will be asked, and `synthetic` the others.
        most: A corpus of more passages than this is searched through a pool that is chosen for those sets.
    """

    pairs: Pairs
    training: Training
    models: Mapping[str, str]
    cache: Path
    device: str
    _: KW_ONLY
    real: Sequence[Judgments] = ()
    synthetic: Sequence[Judgments] = ()
    most: int = POOL_PASSAGES

    @cached_property
    def corpus(self) -> Collection:
        """All that may be searched."""
        return Collection(self.pairs.passages, self.pairs.language)

    @cached_property
    def collection(self) -> Collection:
        """What is searched."""
        if not self._pooled:
            return Collection(self.visible(self.corpus.passages), self.pairs.language)
        return StoredCollection(self.visible(self._pooled[0]), self._keywords)

    @property
    def pool(self) -> Pool | None:
        return self._pooled[1] if self._pooled else None

    @cached_property
    def _keywords(self) -> StoredKeywords:
        return StoredKeywords(self.corpus, self.cache)

    @cached_property
    def _pooled(self) -> tuple[pd.DataFrame, Pool] | None:
        if len(self.corpus.passages) <= self.most:
            return None
        sets = [
            Rivals(one, self.rankings(one), real)
            for real, group in ((True, self.real), (False, self.synthetic))
            for one in group
            if one.queries
        ]
        return choose_pool(self.corpus, sets, self.pairs.asked_passages()["doc_id"], self.most)

    def rankings(self, judgments: Judgments) -> list[Hits]:
        """What competes for these queries in the whole corpus."""
        return self._keywords.search(list(judgments.queries.values()), DEPTH)

    def visible(self, passages: pd.DataFrame) -> pd.DataFrame:
        return passages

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
        base = KNOWN_BASES.get(self.encoders[BASE].weights, self.training.base)
        if base not in (ENGLISH_BASE, DEEPER_BASE):
            weight = EQUAL_WEIGHT if model == BASE else 0.6
        elif not self.pairs.profile.has_long_passages:
            weight = 1.0
        elif base == DEEPER_BASE:
            weight = 0.7 if model == BASE else 0.85
        else:
            weight = 0.6 if model == BASE else 0.85 if self.training.held_out_queries else 0.7
        return SearchSystem.weighted(model, weight)
