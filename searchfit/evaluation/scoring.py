"""Putting a set of queries to every search system, and scoring what each finds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from finetune.training.expansion import load_expansion
from finetune.training.record import Training
from searchfit.evaluation.defaults import candidates
from searchfit.evaluation.metrics import Run, compare, per_query, summarise
from searchfit.evaluation.query_sets import QuerySet, choose_pool
from searchfit.report.data import Metrics, Pool
from searchfit_core.corpus.sampling import POOL_PASSAGES
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import Pairs
from searchfit_core.search.decision import Comparison
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import (
    CURRENT,
    DEPTH,
    EQUAL_WEIGHT,
    LIVE,
    SearchBackend,
    SearchSystem,
)

if TYPE_CHECKING:
    from deploy.query.existing import Existing
    from searchfit_core.models.cached_encoder import Encoder


@dataclass(frozen=True)
class Trial:
    """One set of queries, put to named systems as they are served, and scored by nDCG at `depth`."""

    measure: str
    asked: QuerySet
    backend: SearchBackend
    systems: Mapping[str, SearchSystem]
    answered: Mapping[str, Run] = field(default_factory=dict)
    """The hits of searches that `backend` does not run, such as that of the model which is live."""
    depth: int = 10
    _scores: dict[str, pd.Series] = field(default_factory=dict, init=False, compare=False)

    @property
    def names(self) -> list[str]:
        return [*self.answered, *self.systems]

    def with_floors(self, floors: Mapping[str, float | None]) -> "Trial":
        return replace(self, systems={name: one.with_floors(floors) for name, one in self.systems.items()})

    def on(self, asked: QuerySet) -> "Trial":
        """The trial with other grades, for some or all of its queries."""
        answered = {name: {key: run[key] for key in asked.queries} for name, run in self.answered.items()}
        return replace(self, asked=asked, answered=answered)

    def hits(self, name: str) -> Run:
        queries, hidden = self.asked.queries, self.asked.hidden
        if (run := self.answered.get(name)) is None:
            found = self.backend.search(self.systems[name], list(queries.values()))
            run = {key: ranking.scores for key, ranking in zip(queries, found, strict=True)}
        return {
            query: {key: score for key, score in hits.items() if key not in hidden[query]}
            if hidden.get(query)
            else hits
            for query, hits in run.items()
        }

    def score(self, name: str) -> pd.Series:
        """A system's nDCG for each query."""
        if name not in self._scores:
            self._scored_hits(name)
        return self._scores[name]

    def scores(self, names: Iterable[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self.score(name) for name in names})

    def compare(self, baseline: str, system: str) -> Comparison:
        return compare(self.measure, self.score(baseline), self.score(system), self.asked.weights)

    def metrics(self) -> Metrics:
        asked = self.asked
        return {name: summarise(self._scored_hits(name), asked.qrels, asked.weights) for name in self.names}

    def _scored_hits(self, name: str) -> Run:
        hits = self.hits(name)
        self._scores[name] = per_query(hits, self.asked.qrels, "ndcg", self.depth).rename(name)
        return hits


@dataclass
class Testbed:
    """A run's corpus, models and candidate systems, to which any set of queries can be put.

    With `existing`, the cluster answers the application's query and the live search. The models run here, so
    nothing is uploaded. All search the documents that the run has and the application's filters let through.
    """

    pairs: Pairs
    training: Training
    load: Callable[[str], "Encoder"]
    cache: Path
    existing: "Existing | None" = None
    sets: Sequence[QuerySet] = ()
    """A corpus of more than `pool_passages` is searched through a pool that is chosen for these."""
    pool_passages: int | None = None

    def __post_init__(self) -> None:
        self.corpus = Collection(self.pairs.passages, self.pairs.language)
        self.baselines = self.existing.names if self.existing else []
        self.user_query = CURRENT in self.baselines
        self.expansion = load_expansion(self.pairs, self.training)
        self.candidates = candidates(self.user_query, self.expansion is not None)

    @property
    def collection(self) -> Collection:
        return self._searched[0]

    @property
    def pool(self) -> Pool | None:
        return self._searched[1]

    @cached_property
    def search(self) -> LocalSearch:
        cluster = self.existing.current if self.existing else None
        return LocalSearch(self.collection, self.load, cluster, expansion=self.expansion)

    def trial(self, measure: str, asked: QuerySet, depth: int = 10) -> Trial:
        """Beside the application's query, BM25 and its equal hybrids are scored too, for reference."""
        plain = candidates(user_query=False)
        references = {name: one for name, one in plain.items() if one.model_weight in (0, EQUAL_WEIGHT)}
        answered = {}
        if self.existing and (live := self.existing.live):
            found = live.search(live.plan.system, list(asked.queries.values()))
            hits = (self.collection.among(ranking.scores) for ranking in found)
            answered[LIVE] = dict(zip(asked.queries, hits, strict=True))
        return Trial(measure, asked, self.search, self.candidates | references, answered, depth)

    @cached_property
    def _searched(self) -> tuple[Collection, Pool | None]:
        most = self.pool_passages or POOL_PASSAGES
        if len(self.corpus.passages) <= most:
            return Collection(self._visible(self.corpus.passages), self.pairs.language), None
        keywords, sets = replace(self.corpus, cache=self.cache), []
        for asked in filter(None, self.sets):
            texts = list(asked.queries.values())
            # Behind a narrow filter, the cluster's hits may be the only ones that compete.
            theirs = self.existing.rankings(texts) if self.existing else []
            sets.append((asked, [*theirs, *keywords.by_keywords(texts, DEPTH)]))
        passages, pool = choose_pool(self.corpus, sets, self.pairs.asked_passages()["doc_id"], most)
        return keywords.part(self._visible(passages)), pool

    def _visible(self, passages: pd.DataFrame) -> pd.DataFrame:
        if not self.existing:
            return passages
        visible = self.existing.visible(passages["doc_id"].unique().tolist())
        if not visible:
            raise SearchfitError("The filters of --current-query let none of this run's documents through.")
        return passages[passages["doc_id"].isin(visible)]
