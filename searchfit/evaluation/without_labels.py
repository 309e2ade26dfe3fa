"""The verdict and the choice of a system, from a judge's grades."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from finetune.training import holdout
from searchfit.evaluation import query_sets
from searchfit.evaluation.bench import Bench
from searchfit.evaluation.choice import choose_as_served
from searchfit.evaluation.consensus import consensus_trial
from searchfit.evaluation.floor import calibrate_all, with_floors
from searchfit.evaluation.judge import JUDGED_DEPTH, Judge, judge_for
from searchfit.evaluation.result import Finding
from searchfit.evaluation.settings import EvaluateSettings
from searchfit.evaluation.trials import Trial
from searchfit.evaluation.verdict import does_no_harm, verdict_without_labels
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.system import BASE, TUNED

REAL, QUESTIONS, CUT = "real queries", "held-out questions", "held-out queries cut from the text"
ENOUGH_QUERIES = 30
# The judge overrates keywords by up to about this much, so a larger share for them must win by more.
KEYWORD_BIAS = 0.05


def by_judge(
    bench: Bench,
    sets: Mapping[str, Judgments],
    checks: Sequence[Trial],
    settings: EvaluateSettings,
    *,
    has_log: bool,
) -> Finding:
    """The most telling set of queries decides. Every other trial can count only against a model."""
    if not sets:
        raise SearchfitError(
            "No query could be held out, so there is nothing to judge the model by. That takes at least "
            f"{holdout.FEWEST_DOCUMENTS} different documents. Add documents, or pass --queries."
        )
    name = judge_for(settings, bench.pairs.language)
    judge = Judge(name, bench.encoders[BASE], bench.cache, bench.device)
    trial, *others = (_graded(bench, judge, kind, asked) for kind, asked in sets.items())
    trials = [trial, consensus_trial(trial, bench.collection, bench.encoders[BASE]), *checks, *others]
    evidence = {model: [one.evidence(model) for one in trials] for model in bench.models if model != BASE}
    verdict, warnings = verdict_without_labels(*evidence[TUNED]), []
    if verdict == "better" and next(iter(sets)) == CUT:
        verdict = "same"
        warnings.append(
            "Queries that copy the documents' words flatter any tuned model, so they cannot show that it is "
            "better. Pass --queries, or let a --generator write questions."
        )
    default = bench.default_system(
        next((model for model in evidence if does_no_harm(*evidence[model])), BASE)
    )
    floors = calibrate_all(bench, [trial, *checks[:1]])
    unfloored, trial = trial, with_floors(trial, floors)
    rivals = [one for one in bench.candidates.values() if one.model in (None, default.model)]
    handicaps = [KEYWORD_BIAS * (one.neural_weight < default.neural_weight) for one in rivals]
    served, bare = (one.scores(rivals) - handicaps for one in (trial, unfloored))
    best = choose_as_served(served, bare, default.name)
    counts = " and ".join(f"{len(asked.queries)} {kind}" for kind, asked in sets.items())
    basis = (
        f"It rests on no real judgments: {' and '.join(judge.names)} graded the results of {counts}. "
        f"Pass {'--qrels too' if has_log else '--queries, with --qrels if you can,'} for stronger evidence."
    )
    return Finding(
        trial, evidence[TUNED], verdict, bench.candidates[best], "synthetic", basis, floors, warnings
    )


def judged_sets(bench: Bench, log: Sequence[str], most: int) -> dict[str, Judgments]:
    """The most telling set first. A synthetic query's judgments name the documents it was written for."""
    pairs, training = bench.pairs, bench.training
    unseen = holdout.split_log(log)[1] if training.used_log else log
    sets = {
        REAL: query_sets.numbered(dict.fromkeys([*unseen, *training.held_out_queries], ())),
        QUESTIONS: query_sets.held_out_judgments(pairs, training, only_questions=True),
    }
    if all(len(one.queries) < ENOUGH_QUERIES for one in sets.values()):
        synthetic = query_sets.held_out_judgments(pairs, training)
        sets |= {CUT: synthetic} if len(synthetic.queries) > len(sets[QUESTIONS].queries) else {}
    ordered = sorted(sets, key=lambda kind: -min(len(sets[kind].queries), ENOUGH_QUERIES))
    return {kind: query_sets.first(sets[kind], most) for kind in ordered if sets[kind].queries}


def _graded(bench: Bench, judge: Judge, kind: str, asked: Judgments) -> Trial:
    """A query's own document is left out: it shares the query's wording, so any trained model finds it."""
    trial = bench.trial(f"nDCG@{JUDGED_DEPTH} on {kind}, graded by the judge", asked)
    trial = replace(trial, hidden=asked.qrels, depth=JUDGED_DEPTH)
    runs = map(trial.hits, [*bench.candidates.values(), *bench.baselines])
    return replace(trial, qrels=judge.grade(asked.queries, runs, bench.collection))
