"""Scoring systems as they would be served."""

from collections.abc import Mapping
from dataclasses import replace

from finetune.evaluation.metrics import Run
from finetune.evaluation.systems import Runs
from finetune.evaluation.trials import Trial
from finetune.retrieval.served import served
from searchfit_core.existing_search import CURRENT, LIVE
from searchfit_core.search_system import SearchSystem


class ServedRuns(Runs):
    def __init__(
        self, runs: Mapping[str, Run], queries: Mapping[str, str], floor: float | None = None
    ) -> None:
        super().__init__(runs)
        self._queries, self._floor = queries, floor

    def of(self, system: SearchSystem) -> Run:
        if system.name in (CURRENT, LIVE):
            return self[system.name]
        return {
            key: served(system, text, {name: run[key] for name, run in self.items()}, self._floor)
            for key, text in self._queries.items()
        }


def as_served(trial: Trial, floor: float | None = None) -> Trial:
    return replace(trial, runs=ServedRuns(trial.runs, trial.queries, floor))
