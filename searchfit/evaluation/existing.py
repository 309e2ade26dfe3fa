"""The candidates against the search that a cluster has now, on the same queries and documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from searchfit.evaluation.bench import Bench
from searchfit.evaluation.metrics import Run
from searchfit.evaluation.systems import Runs
from searchfit.evaluation.trials import Trial
from searchfit_core.errors import SearchfitError
from searchfit_core.existing_search import EXACT, ExistingSearch
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.ranking import Collection, Hits
from searchfit_core.search.system import SearchSystem


@dataclass(frozen=True)
class ClusterBench(Bench):
    """The cluster runs what it has, and the application's query is every candidate's keyword part.

    The models run here, so nothing is uploaded. All search the documents that the run has and that the
    application's filters let through.
    """

    existing: ExistingSearch
    _answers: dict[str, dict[str, Hits]] = field(default_factory=dict, init=False)

    @cached_property
    def corpus(self) -> Collection:
        return Collection(self.pairs.passages, self.pairs.language)

    def rankings(self, judgments: Judgments) -> list[Hits]:
        """The cluster's hits compete too. Behind a narrow filter, they may be the only ones that do."""
        theirs = [hits for run in self._rank(judgments.queries).values() for hits in run.values()]
        return [*theirs, *super().rankings(judgments)]

    def visible(self, passages: pd.DataFrame) -> pd.DataFrame:
        visible = self.existing.visible(passages["doc_id"].unique().tolist())
        if not visible:
            raise SearchfitError("The filters of --current-query let none of this run's documents through.")
        return passages[passages["doc_id"].isin(visible)]

    @property
    def baselines(self) -> list[SearchSystem]:
        return [SearchSystem.alone(name) for name in self.existing.names]

    def known_codes(self) -> Mapping[str, Sequence[str]]:
        return self.existing.codes()

    def trial(self, measure: str, judgments: Judgments) -> Trial:
        trial = super().trial(measure, judgments)
        found = {name: self._shared(run) for name, run in self._rank(judgments.queries).items()}
        exact = found.pop(EXACT, {})
        lifted = {
            model: {key: _with_first(hits, exact.get(key, {})) for key, hits in trial.runs[model].items()}
            for model in self.models
        }
        return replace(trial, runs=Runs(trial.runs | lifted | found))

    def _rank(self, queries: Mapping[str, str]) -> dict[str, Run]:
        """Each search's hits. The cluster is asked each text once."""
        if new := {text: text for text in queries.values() if text not in self._answers}:
            runs = self.existing.rank(new)
            self._answers.update({text: {name: run[text] for name, run in runs.items()} for text in new})
        names = next(iter(self._answers.values()), ())
        return {name: {key: self._answers[text][name] for key, text in queries.items()} for name in names}

    def _shared(self, run: Run) -> Run:
        known = self.collection.rows
        return {query: {key: hits[key] for key in hits if key in known} for query, hits in run.items()}


def _with_first(hits: Hits, first: Hits) -> Hits:
    return first | {key: score for key, score in hits.items() if key not in first}
