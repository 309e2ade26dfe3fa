"""Evaluating a run's search systems, into a report."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from searchfit.evaluation.defaults import default_system
from searchfit.evaluation.examples import describe_queries, extremes, workbench_bodies
from searchfit.evaluation.gate import IN_WORDS, loss, loss_in_words
from searchfit.evaluation.judge import judge_for
from searchfit.evaluation.metrics import per_query
from searchfit.evaluation.query_sets import (
    HELD_OUT_REAL,
    REAL,
    QuerySet,
    answered_by,
    check_judgments,
    code_queries,
    held_out,
    pool_in_words,
)
from searchfit.evaluation.scoring import Testbed, Trial
from searchfit.evaluation.selection import cosines, select, sets_to_judge
from searchfit.report.data import Identifiers, Report
from searchfit.settings import EvaluateSettings
from searchfit_core.files import write_json
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.decision import FEWEST_QUERIES, Comparison, Standing, verdict_of
from searchfit_core.search.system import (
    BASE,
    BM25,
    CURRENT,
    EQUAL_WEIGHT,
    TUNED,
    WEIGHTS,
    Model,
    SearchSystem,
)

logger = logging.getLogger(__name__)

UNTUNED_HYBRID = SearchSystem.weighted(BASE, EQUAL_WEIGHT).name
"""What a user can have for nothing, and so what the recommended system is compared with."""
OWN_PASSAGE = "nDCG@10 for finding the passage that a held-out query was written for"
CODE_FIRST = "share of identifier queries with their document first"
CODES_SHOWN = 3


def evaluate_systems(
    bed: Testbed, judged: Judgments | None, log: Sequence[str], settings: EvaluateSettings, workbench: Path
) -> Report:
    """Score every system and choose one. The queries and grades that decided are written to `workbench`."""
    pairs, training, warnings = bed.pairs, bed.training, []
    if judged:
        warnings = check_judgments(judged, pairs.passages["doc_id"])
        labels, unjudged = QuerySet(REAL, judged.queries, judged.qrels, real_grades=True), []
    else:
        labels = answered_by(HELD_OUT_REAL, training.held_out_queries)
        unjudged = sets_to_judge(pairs, training, log, settings.judge_queries)
    synthetic = held_out(pairs, training)
    bed = replace(bed, sets=[labels, *unjudged, synthetic])
    if bed.pool:
        logger.info(pool_in_words(bed.pool))
    own = bed.trial(OWN_PASSAGE, synthetic) if synthetic else None
    found, reported = select(bed, labels, unjudged, own, judge_for(settings.judge, pairs.language))
    trial, best, floors = found.trial, found.recommended, cosines(found.floors)
    warnings += found.warnings
    if len(trial.asked) < FEWEST_QUERIES:
        warnings.append(f"Fewer than {FEWEST_QUERIES} queries cannot show a change either way.")
    for warning in warnings:
        logger.warning(warning)
    for name, body in workbench_bodies(trial.asked, found.judged_by != "real").items():
        write_json(workbench / name, body)

    asked = code_queries(bed.collection.documents, bed.existing.codes() if bed.existing else {})
    codes = bed.trial(CODE_FIRST, asked, depth=1).with_floors(floors) if asked else None
    comparison = trial.compare(UNTUNED_HYBRID, best)
    wins, losses = extremes(trial.with_floors({}), bed.collection.documents)
    report = Report(
        verdict=found.verdict,
        model_verdict=found.verdict,
        graded_by="people" if found.judged_by == "real" else "small judge",
        judged_by=found.judged_by,
        basis=f"{found.basis} {pool_in_words(bed.pool)}" if bed.pool else found.basis,
        base=training.base,
        evidence=found.evidence,
        recommended=best,
        recommendation=_advice(trial.systems[best], comparison, training.base),
        baseline=UNTUNED_HYBRID,
        comparison=comparison,
        definitions=dict(trial.systems),
        weights={name: system.weights for name, system in trial.systems.items()},
        neural_weight=_hybrid_weight(bed, trial.systems[best]),
        systems=reported.metrics(),
        scores=trial.scores(trial.names).mean().round(4).to_dict(),
        synthetic_systems=own.with_floors(floors).metrics() if own else {},
        identifiers=_identifiers(codes, [*bed.baselines, BM25, best]) if codes else None,
        floors=found.floors,
        pool=bed.pool,
        wins=wins,
        losses=losses,
        warnings=warnings,
        queries=describe_queries(pairs, training.toxic_cutoff),
    )
    return _against_existing(report, bed, [trial, codes] if codes else [trial])


def _against_existing(report: Report, bed: Testbed, trials: list[Trial]) -> Report:
    """The report with the cluster's searches as its baselines. The first trial is the deciding one."""
    if not bed.existing:
        return report
    best, identities = report.system(), bed.existing.identities
    standings = {
        name: Standing(
            identity=identities.get(name),
            comparison=trials[0].compare(name, best.name),
            comparisons={one: [trial.compare(name, one) for trial in trials] for one in bed.candidates},
        )
        for name in bed.baselines
    }
    report = replace(
        report, existing=standings, candidate=best.name, current_queries=bed.existing.current_queries
    )
    if losses := {name: lost for name in identities if (lost := loss(report, best, name))}:
        baseline = max(losses, key=report.scores.__getitem__)
        advice = f"Keep {IN_WORDS[baseline]}: the best new search is worse. {loss_in_words(losses[baseline])}"
        report = replace(report, recommended=baseline)
    elif CURRENT in standings:
        baseline, advice = CURRENT, _advice(best, standings[CURRENT]["comparison"], report.base)
    else:
        return report
    comparison = standings[baseline]["comparison"]
    return replace(report, baseline=baseline, comparison=comparison, recommendation=advice)


def _identifiers(codes: Trial, shown: list[str]) -> Identifiers:
    """The last of the systems that are `shown` is the recommended one."""
    alone = SearchSystem((Model(codes.systems[shown[-1]].model or BASE),), codes_first=False)
    hits = replace(codes, systems={alone.name: alone}).hits(alone.name)
    return Identifiers(
        count=len(codes.asked),
        examples=list(codes.asked.queries.values())[:CODES_SHOWN],
        first=codes.scores(shown).mean().round(4).to_dict(),
        model_alone=round(per_query(hits, codes.asked.qrels, "ndcg", 1).mean(), 4),
    )


def _hybrid_weight(bed: Testbed, best: SearchSystem) -> float:
    """The model's share in the recommended system if that is a hybrid, and else in the tuned model's."""
    if 0 < best.model_weight < 1:
        return best.model_weight
    return min(default_system(bed, TUNED).model_weight, max(one for one in WEIGHTS if one < 1))


def _advice(system: SearchSystem, comparison: Comparison, base: str) -> str:
    advice = f"Deploy {_in_words(system, base)}."
    if system.name == comparison["baseline"]:
        return f"{advice} Nothing that was tried is clearly better."
    scores = f"It scores {comparison['tuned']:.3f} against {comparison['base']:.3f}"
    if comparison["baseline"] == CURRENT:
        doubt = "" if verdict_of(comparison) == "better" else ", which is no clear gain"
        return f"{advice} {scores} for {IN_WORDS[CURRENT]}{doubt}."
    doubt = ", which is within the noise" if verdict_of(comparison) == "same" else ""
    if comparison["change"]["mean"] < 0:
        doubt += ". That is too little evidence to leave the weights that did best in searchfit's benchmarks"
    return f"{advice} {scores} for the untuned model with BM25 at equal weights{doubt}."


def _in_words(system: SearchSystem, base: str) -> str:
    names = {BASE: f"the untuned base model ({base})", TUNED: "the tuned model", BM25: "BM25"}
    parts = {(names | {CURRENT: "your query"}).get(name, name): one for name, one in system.weights.items()}
    if len(parts) == 1:
        return f"{next(iter(parts))} alone"
    return "hybrid search: " + ", and ".join(f"{name} at {weight:.0%}" for name, weight in parts.items())
