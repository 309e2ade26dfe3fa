"""The evaluate stage for a retrieval model."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from searchfit.evaluation import query_sets
from searchfit.evaluation.bench import Bench
from searchfit.evaluation.choice import recommendation
from searchfit.evaluation.deployed import as_deployed, with_a_model
from searchfit.evaluation.examples import extremes
from searchfit.evaluation.floor import with_floors
from searchfit.evaluation.metrics import summarise
from searchfit.evaluation.result import Evaluation, Finding, Systems
from searchfit.evaluation.settings import EvaluateSettings
from searchfit.evaluation.systems import UNTUNED_HYBRID, WEIGHTS
from searchfit.evaluation.trials import Trial
from searchfit.evaluation.verdict import FEWEST_QUERIES
from searchfit.evaluation.with_labels import by_labels
from searchfit.evaluation.without_labels import by_judge, judged_sets
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.system import TUNED, SearchSystem

logger = logging.getLogger(__name__)

LISTED_FIRST = ("bm25", "base", "tuned", "base+bm25", "tuned+bm25")
OWN_PASSAGE = "nDCG@10 for finding the passage that a held-out query was written for"


def evaluate_model(
    bench: Bench, real: Judgments | None, log: Sequence[str], settings: EvaluateSettings
) -> Evaluation:
    """`real` judgments decide if there are any, then held-out real pairs if they can, and then the judge."""
    warnings = query_sets.check_judgments(real, bench.pairs.passages["doc_id"]) if real else []
    synthetic = query_sets.held_out_judgments(bench.pairs, bench.training)
    held_out = bench.training.held_out_queries
    labels = real or (query_sets.numbered(held_out) if held_out else None)
    judged = {} if real else judged_sets(bench, log, settings.judge_queries)
    bench = replace(bench, real=[labels] if labels else [], synthetic=[*judged.values(), synthetic])
    if bench.pool:
        logger.info(bench.pool.in_words())
    own = bench.trial(OWN_PASSAGE, synthetic) if synthetic.queries else None
    labelled = (
        by_labels(bench, labels, "real queries" if real else "held-out real queries") if labels else None
    )
    if labelled and (real or labelled.verdict != "same"):
        found, reported = labelled, labelled.trial
    else:
        checks = [one for one in (own, labelled and labelled.trial) if one]
        found = by_judge(bench, judged, checks, settings, has_log=bool(log))
        reported = with_floors(checks[0], found.floors) if checks else found.trial
    own = with_floors(own, found.floors) if own else None
    warnings += found.warnings
    if len(found.trial.queries) < FEWEST_QUERIES:
        warnings.append(f"Fewer than {FEWEST_QUERIES} queries cannot show a change either way.")
    for warning in warnings:
        logger.warning(warning)
    found = with_a_model(bench, found)
    return as_deployed(_evaluation(bench, found, reported, own, warnings), bench, found, reported)


def _evaluation(
    bench: Bench, found: Finding, reported: Trial, own: Trial | None, warnings: list[str]
) -> Evaluation:
    trial, weight = found.trial, found.recommended.neural_weight
    if not 0 < weight < 1:
        weight = min(bench.default_system(TUNED).neural_weight, max(one for one in WEIGHTS if one < 1))

    def named(system: SearchSystem) -> SearchSystem:
        """Every report has base+bm25 and tuned+bm25, with no weight in their names."""
        plain = UNTUNED_HYBRID, SearchSystem.hybrid(TUNED, weight)
        return next((one for one in plain if one.weights == system.weights), system)

    def metrics(of: Trial) -> Systems:
        return {system.name: summarise(of.hits(system), of.qrels) for system in systems}

    best, by_name = named(found.recommended), {one.name: one for one in map(named, bench.candidates.values())}
    systems = [by_name.pop(name) for name in LISTED_FIRST] + list(by_name.values())
    comparison = trial.compare(UNTUNED_HYBRID, best)
    wins, losses = extremes(replace(trial, floors={}), bench.collection.documents)
    return Evaluation(
        verdict=found.verdict,
        judged_by=found.judged_by,
        basis=f"{found.basis} {bench.pool.in_words()}" if bench.pool else found.basis,
        recommendation=recommendation(best, UNTUNED_HYBRID, comparison, bench.training.base),
        base=bench.training.base,
        evidence=found.evidence,
        systems=metrics(reported),
        recommended=best.name,
        baseline=UNTUNED_HYBRID.name,
        comparison=comparison,
        weights={system.name: system.weights for system in systems},
        scores=trial.scores(systems).mean().round(4).to_dict(),
        synthetic_systems=metrics(own) if own else {},
        neural_weight=weight,
        wins=wins,
        losses=losses,
        warnings=warnings,
        floors=found.floors,
        pool=bench.pool,
    )
