"""Evaluating a run's search systems, into a report."""

import logging
from dataclasses import asdict, replace
from pathlib import Path

from searchfit.evaluation.advice import basis, recommendation
from searchfit.evaluation.defaults import default_system
from searchfit.evaluation.examples import describe_queries, extremes, workbench_bodies
from searchfit.evaluation.floors import cosines
from searchfit.evaluation.frequent import guards, most_changed
from searchfit.evaluation.gate import IN_WORDS, loss, loss_in_words
from searchfit.evaluation.measuring import Given, Judges, measure
from searchfit.evaluation.metrics import interval, per_query
from searchfit.evaluation.query_sets import check_judgments, code_queries
from searchfit.evaluation.scoring import Testbed, Trial
from searchfit.evaluation.selection import select
from searchfit.report.data import Identifiers, Report
from searchfit_core.files import write_json
from searchfit_core.search.decision import FEWEST_QUERIES, Standing
from searchfit_core.search.system import BASE, BM25, TUNED, WEIGHTS, Model, SearchSystem

logger = logging.getLogger(__name__)

CODE_FIRST = "share of identifier queries with their document first"
CODES_SHOWN = 3


def evaluate_systems(bed: Testbed, given: Given, judges: Judges, workbench: Path, decided: Path) -> Report:
    """Score every system and choose one. The queries and grades that decided are written to the paths."""
    warnings = check_judgments(given.judged, bed.pairs.passages["doc_id"]) if given.judged else []
    results = measure(bed, given, judges)
    bed, found, floors = results.bed, select(results), cosines(results.floors)
    trial, best = results.deciding, found.system.name
    first = results.measurements[0] if results.measurements else None
    graded_by = first.graded_by if first and first.is_evidence else None
    by_people = bool(first and first.graded_by == "people")
    warnings += results.warnings
    if (given.judged or given.log) and not graded_by:
        warnings.append(f"Fewer than {FEWEST_QUERIES} queries cannot show a change either way.")
    for warning in warnings:
        logger.warning(warning)
    shown = first.given if first else trial.asked
    for name, body in workbench_bodies(shown, not by_people).items():
        write_json(workbench / name, body)
    write_json(decided, asdict(shown if graded_by else shown.first(0)) | {"graded_by": graded_by})

    asked = code_queries(bed.collection.documents, bed.existing.codes() if bed.existing else {})
    codes = bed.trial(CODE_FIRST, asked, depth=1).with_floors(floors) if asked else None
    wins, losses = extremes(trial, found.baseline, best, bed.collection.documents) if first else ([], [])
    own = (
        (results.own_passage.with_floors(floors) if first else trial).metrics() if results.own_passage else {}
    )
    people = (one.trial.on(one.given) for one in results.measurements if one.graded_by == "people")
    report = Report(
        verdict=found.verdict,
        model_verdict=found.model_verdict,
        judged_by="real" if by_people else "synthetic",
        graded_by=graded_by,
        basis=basis(results),
        base=bed.training.base,
        evidence=found.evidence,
        recommended=best,
        recommendation=recommendation(found),
        baseline=found.baseline,
        comparison=found.comparison,
        more_judgments=found.more_judgments,
        definitions=dict(trial.systems),
        weights={name: system.weights for name, system in trial.systems.items()},
        neural_weight=_hybrid_weight(bed, found.system),
        systems=next((one.metrics() for one in people), own) or trial.metrics(),
        scores={name: interval(trial.score(name), trial.asked.weights)["mean"] for name in trial.names},
        synthetic_systems=own,
        identifiers=_identifiers(codes, [*bed.baselines, BM25, best]) if codes else None,
        floors=results.floors,
        pool=bed.pool,
        wins=wins,
        losses=losses,
        warnings=warnings,
        queries=describe_queries(bed.pairs, bed.training.toxic_cutoff),
    )
    if results.frequent:
        changed = most_changed(
            results.frequent, results.guarded, bed.baselines[0], best, bed.collection.documents
        )
        report = replace(report, frequent=changed)
    return _against_existing(report, bed, [trial, codes] if codes else [trial], results.guarded)


def _against_existing(report: Report, bed: Testbed, trials: list[Trial], guarded: Trial | None) -> Report:
    """The report with what the gate reads of the cluster's searches. The first trial is the deciding one."""
    if not bed.existing:
        return report
    best, identities = report.system(), bed.existing.identities
    standings = {
        name: Standing(
            identity=identities.get(name),
            comparison=trials[0].compare(name, best.name),
            comparisons={
                one: [
                    *(trial.compare(name, one) for trial in trials),
                    *(guards(guarded, name, one) if guarded else ()),
                ]
                for one in bed.candidates
            },
        )
        for name in bed.baselines
    }
    if report.comparison and report.baseline in standings:
        standings[report.baseline]["comparison"] = report.comparison
    report = replace(
        report, existing=standings, candidate=best.name, current_queries=bed.existing.current_queries
    )
    losses = {name: lost for name in identities if (lost := loss(report, best, name))}
    if not losses:
        return report
    baseline = max(losses, key=report.scores.__getitem__)
    advice = f"Keep {IN_WORDS[baseline]}: the best new search is worse. {loss_in_words(losses[baseline])}"
    return replace(
        report,
        verdict="worse",
        recommended=baseline,
        recommendation=advice,
        baseline=baseline,
        comparison=standings[baseline]["comparison"] if report.graded_by else None,
        more_judgments=None,
    )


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
