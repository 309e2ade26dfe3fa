"""The candidates against the search that a cluster has now, on the same queries and documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from finetune.evaluation.bench import Bench
from finetune.evaluation.metrics import Run
from finetune.evaluation.serving import as_served
from finetune.evaluation.systems import Runs
from finetune.evaluation.trials import Trial
from finetune.retrieval.ranking import Collection, Hits
from searchfit_core.errors import SearchfitError
from searchfit_core.existing_search import CURRENT, EXACT, ExistingSearch
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search_system import SearchSystem


@dataclass(frozen=True)
class ClusterBench(Bench):
    """The cluster runs what it has, and the application's query is every candidate's keyword part.

    The models run here, so nothing is uploaded. All search the documents that the run has and that the
    application's filters let through.
    """

    existing: ExistingSearch

    @cached_property
    def collection(self) -> Collection:
        passages = self.pairs.passages
        visible = self.existing.visible(passages["doc_id"].unique().tolist())
        if not visible:
            raise SearchfitError("The filters of --current-query let none of this run's documents through.")
        return Collection(passages[passages["doc_id"].isin(visible)], self.pairs.language)

    @property
    def baselines(self) -> list[SearchSystem]:
        return [SearchSystem.alone(name) for name in self.existing.names]

    def known_codes(self) -> Mapping[str, Sequence[str]]:
        return self.existing.codes()

    def trial(self, measure: str, judgments: Judgments) -> Trial:
        trial = super().trial(measure, judgments)
        found = {name: self._shared(run) for name, run in self.existing.rank(judgments.queries).items()}
        exact = found.pop(EXACT, {})
        lifted = {
            model: {key: _with_first(hits, exact.get(key, {})) for key, hits in trial.runs[model].items()}
            for model in self.models
        }
        trial = replace(trial, runs=Runs(trial.runs | lifted | found))
        return as_served(trial) if CURRENT in found else trial

    def _shared(self, run: Run) -> Run:
        known = self.collection.rows
        return {query: {key: hits[key] for key in hits if key in known} for query, hits in run.items()}


def _with_first(hits: Hits, first: Hits) -> Hits:
    return first | {key: score for key, score in hits.items() if key not in first}
