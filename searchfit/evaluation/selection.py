"""Every rule that gives the verdict, sets the floors and chooses the system to recommend."""

import random
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from finetune.training import holdout
from finetune.training.record import Training
from searchfit.evaluation.defaults import MODELS, default_system
from searchfit.evaluation.judge import AGREED, JUDGED_DEPTH, Judge, consensus
from searchfit.evaluation.metrics import compare, interval
from searchfit.evaluation.query_sets import CUT, QUESTIONS, REAL, QuerySet, answered_by, held_out
from searchfit.evaluation.scoring import Testbed, Trial
from searchfit.report.data import Floor
from searchfit_core.corpus.documents import own_documents
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import uses_cosine
from searchfit_core.pairs import Pairs
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.decision import FEWEST_QUERIES, Comparison, JudgedBy, Verdict, verdict_of
from searchfit_core.search.system import BASE, TUNED, Model, SearchSystem

ENOUGH_QUERIES = 30
LARGEST_DOUBT = 0.025
# A pool has all of BM25's wrong hits and only some of a model's, which flatters a model by about this much.
POOL_BIAS = 0.02
# The judge overrates keywords by up to about this much, so a larger share for them must win by more.
KEYWORD_BIAS = 0.05

NONSENSE_QUERIES, PAGE = 100, 10
SILENCED_SHARES = (0.9, 0.8, 0.65, 0.5, 0.25)
"""The shares of nonsense that a floor leaves with no hit, in the order in which they are tried."""
MOST_FLOOR_COST = 0.005


@dataclass(frozen=True)
class Selection:
    """What one kind of evidence shows. `trial` has the queries and grades that decided, and the floors."""

    trial: Trial
    evidence: list[Comparison]
    verdict: Verdict
    recommended: str
    judged_by: JudgedBy
    basis: str
    floors: dict[str, Floor]
    warnings: list[str] = field(default_factory=list)


def select(
    bed: Testbed, labels: QuerySet | None, unjudged: Sequence[QuerySet], own: Trial | None, judge: str
) -> tuple[Selection, Trial]:
    """The user's judgments decide if there are any, then held-out real pairs if they can, and then the judge.

    `own` finds each held-out query's passage. The trial that is returned has the best grades not of a judge.
    """
    labelled = by_labels(bed, labels) if labels else None
    if labelled and (labelled.trial.asked.origin == REAL or labelled.verdict != "same"):
        found, reported = labelled, labelled.trial
    else:
        checks = [one for one in (own, labelled and labelled.trial) if one]
        found = by_judge(bed, unjudged, checks, judge)
        reported = checks[0].with_floors(cosines(found.floors)) if checks else found.trial
    if bed.user_query and not bed.candidates[found.recommended].model:
        # The application's query alone is no change, so the best other system stands in.
        trusted = MODELS if found.judged_by == "real" else [BASE]
        scores = found.trial.scores(name for name, one in bed.candidates.items() if one.model in trusted)
        found = replace(found, recommended=str(scores.mean().idxmax()))
    return found, reported


def by_labels(bed: Testbed, asked: QuerySet) -> Selection:
    own = own_documents(Judgments(asked.queries, asked.qrels), bed.collection.documents)
    asked = replace(asked, hidden={query: [key] for query, key in own.items()})
    unfloored = bed.trial(f"nDCG@10 on {asked.origin}", asked)
    floors = _floors(bed, [unfloored])
    trial = unfloored.with_floors(cosines(floors))
    safe, tuned = default_system(bed, BASE), default_system(bed, TUNED)
    gain = trial.compare(safe.name, tuned.name)
    preferred = [tuned, safe] if does_no_harm(gain) and gain["change"]["mean"] > 0 else [safe]
    handicaps = {
        name: POOL_BIAS if bed.pool and one.model_weight > preferred[0].model_weight else 0
        for name, one in bed.candidates.items()
    }
    best = _choose_as_served(trial, unfloored, handicaps, preferred)
    evidence = unfloored.compare(BASE, TUNED)
    basis = f"It rests on {len(asked)} {asked.origin} and their judgments."
    return Selection(trial, [evidence], verdict_of(evidence), best, "real", basis, floors)


def by_judge(bed: Testbed, sets: Sequence[QuerySet], checks: Sequence[Trial], name: str) -> Selection:
    """The first set of queries decides. Every other trial can count only against a model."""
    if not sets:
        raise SearchfitError(
            "No query could be held out, so there is nothing to judge the model by. That takes at least "
            f"{holdout.FEWEST_DOCUMENTS} different documents. Add documents, or pass --queries."
        )
    judge = Judge(name, bed.search)
    unfloored, *others = (_graded(bed, judge, asked) for asked in sets)
    agreed = bed.trial(
        "nDCG@10 against the results that three untrained methods agree on",
        replace(unfloored.asked, qrels=consensus(unfloored.asked, bed.search)),
        AGREED,
    )
    evidence = [one.compare(BASE, TUNED) for one in (unfloored, agreed, *checks, *others)]
    verdict, warnings = verdict_without_labels(*evidence), []
    if verdict == "better" and sets[0].origin == CUT:
        verdict = "same"
        warnings.append(
            "Queries that copy the documents' words flatter any tuned model, so they cannot show that it is "
            "better. Pass --queries, or let a --generator write questions."
        )
    default = default_system(bed, TUNED if does_no_harm(*evidence) else BASE)
    floors = _floors(bed, [unfloored, *checks[:1]])
    trial = unfloored.with_floors(cosines(floors))
    handicaps = {
        name: KEYWORD_BIAS if one.model_weight < default.model_weight else 0
        for name, one in bed.candidates.items()
        if one.model in (None, default.model)
    }
    best = _choose_as_served(trial, unfloored, handicaps, [default])
    counts = " and ".join(f"{len(asked)} {asked.origin}" for asked in sets)
    wanted = (
        "--qrels too" if any(one.origin == REAL for one in sets) else "--queries, with --qrels if you can,"
    )
    basis = (
        f"It rests on no real judgments: {' and '.join(judge.names)} graded the results of {counts}. "
        f"Pass {wanted} for stronger evidence."
    )
    return Selection(trial, evidence, verdict, best, "synthetic", basis, floors, warnings)


def sets_to_judge(pairs: Pairs, training: Training, log: Sequence[str], most: int) -> list[QuerySet]:
    """The most telling set first. A synthetic query's grades name the documents it was written for."""
    unseen = holdout.split_log(log)[1] if training.used_log else log
    real = answered_by(REAL, dict.fromkeys([*unseen, *training.held_out_queries], ()))
    questions, cut = (held_out(pairs, training, origin) for origin in (QUESTIONS, CUT))
    sets = [real, questions]
    if max(map(len, sets)) < ENOUGH_QUERIES and len(cut) > len(questions):
        sets.append(cut)
    sets.sort(key=lambda asked: -min(len(asked), ENOUGH_QUERIES))
    return [asked.first(most) for asked in sets if asked]


def verdict_without_labels(judged: Comparison, *checks: Comparison) -> Verdict:
    """The judge decides, and the checks can count only against a model.

    Training raises them even when it harms real search, so a rise proves nothing. But a model that has
    clearly lost on one is never better, and is worse unless the judge's gain outweighs the loss.
    """
    lost = sum(check["change"]["mean"] for check in checks if verdict_of(check) == "worse")
    if not lost:
        return verdict_of(judged)
    return "same" if judged["change"]["mean"] + lost > 0 else "worse"


def does_no_harm(judged: Comparison, *checks: Comparison) -> bool:
    """Whether the judge rules out any loss but a slight one, and the checks do not overrule it."""
    narrow = judged["count"] >= FEWEST_QUERIES and judged["change"]["low"] > -LARGEST_DOUBT
    return narrow and verdict_without_labels(judged, *checks) != "worse"


def choose(scores: pd.DataFrame, *preferred: str) -> str:
    """The first of `preferred` that no system clearly beats, or else the best.

    `scores` has a column for each system and a row for each query. The top score among many is biased
    upwards, which is why it does not simply win.
    """
    return next(_unbeaten(scores, preferred), str(scores.mean().idxmax()))


def _choose_as_served(
    served: Trial, unfloored: Trial, handicaps: Mapping[str, float], preferred: Sequence[SearchSystem]
) -> str:
    """Choose among the systems in `handicaps`. One stays preferred only if it is unbeaten without floors too.

    A floor can silence a useless model, whose system then scores as keywords do and would never be beaten.
    """
    scores, bare = (trial.scores(handicaps) - list(handicaps.values()) for trial in (served, unfloored))
    return choose(scores, *_unbeaten(bare, (one.name for one in preferred)))


def _unbeaten(scores: pd.DataFrame, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if all(verdict_of(compare("", scores[name], scores[other])) != "better" for other in scores):
            yield name


def _graded(bed: Testbed, judge: Judge, asked: QuerySet) -> Trial:
    """A query's own document is left out: it shares the query's wording, so any trained model finds it."""
    asked = replace(asked, hidden=asked.qrels)
    trial = bed.trial(f"nDCG@{JUDGED_DEPTH} on {asked.origin}, graded by the judge", asked, JUDGED_DEPTH)
    return replace(
        trial, asked=replace(asked, qrels=judge.grade(asked.queries, map(trial.hits, trial.names)))
    )


def cosines(floors: Mapping[str, Floor]) -> dict[str, float | None]:
    return {model: floor["cosine"] for model, floor in floors.items()}


def _floors(bed: Testbed, trials: Sequence[Trial]) -> dict[str, Floor]:
    """Each model's floor, for its default weight and for any that clearly beats that on the first trial."""
    floors = {}
    for model in MODELS:
        if uses_cosine(bed.search.encoder(model).model):
            default = default_system(bed, model).name
            scores = trials[0].scores(name for name, one in bed.candidates.items() if one.model == model)
            floors[model] = calibrate_floor(model, [default, choose(scores, default)], trials)
    return floors


def calibrate_floor(model: str, systems: Sequence[str], trials: Sequence[Trial]) -> Floor:
    """The highest floor that silences nonsense and costs these systems of the model little in any trial."""
    found = trials[0].backend.search(SearchSystem((Model(model),)), _nonsense(2 * NONSENSE_QUERIES), PAGE)
    fitting, checking = np.split(np.array([list(ranking.scores.values()) for ranking in found]), 2)
    for share in SILENCED_SHARES:
        cosine = round(float(np.quantile(fitting[:, 0], share)), 4)
        floored = [(trial, trial.with_floors({model: cosine})) for trial in trials]
        changes = [
            (before.measure, interval(after.score(name) - before.score(name)))
            for before, after in floored
            for name in systems
        ]
        measure, change = min(changes, key=lambda item: item[1]["mean"])
        if affordable := change["mean"] >= -MOST_FLOOR_COST:
            break
    hits = (checking >= cosine).sum(axis=1)
    return Floor(
        cosine=cosine if affordable else None,
        measure=measure,
        change=change,
        silenced=float((hits == 0).mean()),
        nonsense_hits=float(hits.mean()),
    )


def _nonsense(count: int) -> list[str]:
    """One to three words of random letters."""
    rng = random.Random(0)

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 10)))

    return [" ".join(word() for _ in range(rng.randint(1, 3))) for _ in range(count)]
