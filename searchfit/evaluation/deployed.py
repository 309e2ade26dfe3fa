"""The search as it would be deployed: its hits for identifiers, and what it replaces."""

from dataclasses import replace

from searchfit.evaluation import identifiers
from searchfit.evaluation.bench import Bench
from searchfit.evaluation.choice import in_words
from searchfit.evaluation.existing import ClusterBench
from searchfit.evaluation.floor import with_floors
from searchfit.evaluation.metrics import summarise
from searchfit.evaluation.result import Evaluation, Finding
from searchfit.evaluation.standing import IN_WORDS, standing
from searchfit.evaluation.trials import Trial
from searchfit.evaluation.workbench import workbench_bodies
from searchfit_core.existing_search import CURRENT
from searchfit_core.search.system import BASE, BM25, SearchSystem


def with_a_model(bench: Bench, found: Finding) -> Finding:
    """Beside an application's query, keywords alone are no change, so the best other system stands in."""
    if found.recommended.model or SearchSystem.alone(CURRENT) not in bench.baselines:
        return found
    trusted = bench.models if found.judged_by == "real" else [BASE]
    scores = found.trial.scores(one for one in bench.candidates.values() if one.model in trusted)
    return replace(found, recommended=bench.candidates[str(scores.mean().idxmax())])


def as_deployed(result: Evaluation, bench: Bench, found: Finding, reported: Trial) -> Evaluation:
    best = SearchSystem(result.recommended, result.weights[result.recommended])
    if codes := identifiers.identifier_trial(bench):
        codes = with_floors(codes, found.floors)
    systems = [*bench.baselines, SearchSystem.alone(BM25), best]
    result = replace(result, identifiers=identifiers.summary(codes, systems, best.model or BASE))
    result = replace(result, workbench=workbench_bodies(found.trial, found.judged_by != "real"))
    if not isinstance(bench, ClusterBench):
        return result
    deciding = [trial for trial in (found.trial, codes) if trial]
    return _against_existing(result, bench, best, deciding, reported)


def _against_existing(
    result: Evaluation, bench: ClusterBench, best: SearchSystem, deciding: list[Trial], reported: Trial
) -> Evaluation:
    siblings = [one for one in bench.candidates.values() if one.model in (None, best.model or BASE)]
    identities = bench.existing.identities
    standings = {
        one.name: standing(one, identities.get(one.name), best, siblings, deciding, result.judged_by)
        for one in bench.baselines
    }
    metrics = {one.name: summarise(reported.hits(one), reported.qrels) for one in bench.baselines}
    result = replace(
        result,
        existing=standings,
        candidate=best.name,
        systems=metrics | result.systems,
        scores=deciding[0].scores(bench.baselines).mean().round(4).to_dict() | result.scores,
    )
    losses = {name: loss for name, one in standings.items() if (loss := one.losses[str(best.neural_weight)])}
    if losses:
        kept = max(losses, key=result.scores.__getitem__)
        advice = f"Keep {IN_WORDS[kept]}: the best new search is worse. {losses[kept]}"
        return replace(
            result,
            recommended=kept,
            baseline=kept,
            comparison=standings[kept].comparison,
            recommendation=advice,
        )
    if CURRENT not in standings:
        return result
    change = standings[CURRENT].comparison
    doubt = "" if change.verdict() == "better" else ", which is no clear gain"
    advice = (
        f"Deploy {in_words(best, result.base, 'your query')}. It scores {change.tuned:.3f} against "
        f"{change.base:.3f} for {IN_WORDS[CURRENT]}{doubt}."
    )
    return replace(result, baseline=CURRENT, comparison=change, recommendation=advice)
