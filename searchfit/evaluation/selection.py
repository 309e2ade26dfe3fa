"""Choosing the system to recommend, and the verdicts on it and on the tuned model."""

from dataclasses import dataclass, replace

from searchfit.evaluation.defaults import default_systems
from searchfit.evaluation.estimate import Estimate
from searchfit.evaluation.measuring import Measurement, Results
from searchfit.evaluation.scoring import Testbed
from searchfit_core.search.decision import FEWEST_QUERIES, Comparison, Verdict, verdict_of
from searchfit_core.search.system import BASE, BM25, CURRENT, EQUAL_WEIGHT, TUNED, SearchSystem

UNTUNED_HYBRID = SearchSystem.weighted(BASE, EQUAL_WEIGHT).name
FREE = (UNTUNED_HYBRID, BASE, BM25)
"""The searches that a user can have without searchfit."""
MODEL_COST = 0.003
"""What a model must add to keywords alone to be worth serving."""
HARM = 0.02
"""A clear fall of this size in a check shows a harmful model."""


@dataclass(frozen=True)
class Selection:
    """`comparison` is None where nothing could be measured. `evidence` is on the tuned model alone."""

    system: SearchSystem
    baseline: str
    comparison: Comparison | None
    more_judgments: int | None
    model_verdict: Verdict
    evidence: list[Comparison]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.comparison) if self.comparison else "same"


def select(results: Results) -> Selection:
    bed, telling = results.bed, [one for one in results.measurements if one.is_evidence]
    estimate = estimate_from(bed, telling)
    model_verdict, evidence = _judge_model(results)
    # The application's query alone is no change, so it is never the new system.
    allowed = [name for name, one in bed.candidates.items() if one.model or not bed.user_query]
    best = estimate.best(allowed)
    if model_verdict == "worse":
        # A floor can silence a useless model, whose systems then score as keywords do.
        safe = estimate.best(name for name in allowed if bed.candidates[name].model != TUNED)
        best = best if telling and estimate.change(safe, best)["low"] > 0 else safe
    if not telling:
        return Selection(
            bed.candidates[best],
            CURRENT if bed.user_query else UNTUNED_HYBRID,
            None,
            None,
            model_verdict,
            evidence,
        )
    if not bed.user_query and estimate.change(BM25, best)["mean"] < MODEL_COST:
        best = BM25
    baseline = CURRENT if bed.user_query else _best_free(estimate, best)
    comparison = telling[0].trial.compare(baseline, best)
    comparison["change"] = estimate.change(baseline, best)
    more = None
    if verdict_of(comparison) == "same" and best != baseline:
        have = len(telling[0].trial.asked) if telling[0].graded_by == "people" else 0
        more = max(FEWEST_QUERIES, round(estimate.queries_to_settle(baseline, best) - have, -1))
    return Selection(bed.candidates[best], baseline, comparison, more, model_verdict, evidence)


def estimate_from(bed: Testbed, measurements: list[Measurement]) -> Estimate:
    systems: dict[str, SearchSystem | None] = dict(bed.candidates)
    if measurements:
        trial = measurements[0].trial
        systems = {name: trial.systems.get(name) for name in trial.names}
    return Estimate(systems, default_systems(bed), [one.evidence(bed) for one in measurements])


def _best_free(estimate: Estimate, system: str) -> str:
    """The best free search that `system` does not clearly beat, or else the best of them all."""
    unbeaten = [name for name in FREE if estimate.change(name, system)["low"] <= 0]
    return estimate.best(unbeaten or FREE)


def _judge_model(results: Results) -> tuple[Verdict, list[Comparison]]:
    """The tuned model against its base, with no floors. If evidence leaves it open, a check can fail it."""
    bed = results.bed
    bare = [replace(one, trial=one.trial.with_floors({})) for one in results.measurements]
    measured = [one.trial.compare(BASE, TUNED) for one in bare]
    trials = results.own_passage, results.consensus
    own, agreed = (one.compare(BASE, TUNED) if one else None for one in trials)
    evidence = [*measured, *filter(None, (agreed, own))]
    if telling := [one for one in bare if one.is_evidence]:
        change = (
            estimate_from(bed, telling).change(BASE, TUNED)
            if telling[0].error or telling[0].estimated
            else measured[0]["change"]
        )
        if change["low"] > 0 or change["high"] < 0:
            return "better" if change["low"] > 0 else "worse", evidence
        if telling[0].graded_by == "people" and change["mean"] >= 0:
            return "same", evidence
    # Good queries rightly move a model away from what untrained methods and the small judge would find.
    harmful = any(map(_falls, [own] if bed.expansion else [*measured, own]))
    if results.consensus and not bed.expansion:
        # The base has most of the votes, so a sound model may trail it. A harmful one trails BM25 too.
        harmful |= _falls(agreed) and _falls(results.consensus.compare(BM25, TUNED))
    return "worse" if harmful else "same", evidence


def _falls(check: Comparison | None) -> bool:
    return check is not None and verdict_of(check) == "worse" and check["change"]["mean"] <= -HARM
