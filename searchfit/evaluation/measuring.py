"""Which queries are put to the systems, who grades their hits, and how far each result can be trusted."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from finetune.training.holdout import FEWEST_DOCUMENTS
from searchfit.evaluation.checks import OWN_PASSAGE, agreement
from searchfit.evaluation.defaults import MODELS
from searchfit.evaluation.estimate import Evidence
from searchfit.evaluation.floors import cosines, find_floors
from searchfit.evaluation.frequent import most_frequent
from searchfit.evaluation.judge import JUDGED_DEPTH, Judge, SmallJudge, judge_for
from searchfit.evaluation.language_judge import NoGrades
from searchfit.evaluation.query_sets import (
    HELD_OUT_REAL,
    REAL,
    QuerySet,
    answered_by,
    held_out,
    pool_in_words,
    sound_questions,
    unseen_real,
)
from searchfit.evaluation.scoring import Testbed, Trial
from searchfit.evaluation.unjudged import completed
from searchfit.report.data import Floor, GradedBy
from searchfit_core.corpus.documents import own_documents
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.decision import FEWEST_QUERIES
from searchfit_core.search.local import LocalSearch

logger = logging.getLogger(__name__)

ERRORS: dict[tuple[GradedBy, bool], float] = {
    ("people", True): 0.0,
    ("people", False): 0.8,
    ("language model", True): 0.79,
    ("language model", False): 1.58,
    ("small judge", True): 1.5,
    ("small judge", False): math.inf,
}
"""`Evidence.error`, by what graded the hits and by whether the queries are users' own."""
# A pool has all of BM25's wrong hits and only some of a model's, which flatters a model by about this much.
POOL_BIAS = 0.02
ENOUGH_JUDGED = 100
"""With so many judged queries, a language model's grades would change nothing."""
ENOUGH_REAL = 30
"""With fewer real queries, generated ones are judged too."""
CHECKED_QUERIES = 200


@dataclass(frozen=True)
class Given:
    """What the user gave. `graded` has people's grades for the first hits of some searches."""

    judged: Judgments | None = None
    log: Sequence[str] = ()
    counts: Mapping[str, float] = field(default_factory=dict)
    graded: QuerySet | None = None


@dataclass(frozen=True)
class Judges:
    """`small` is a cross-encoder that the user named. `most` bounds the queries of each set."""

    most: int
    small: str | None = None
    language: Callable[[LocalSearch], Judge] | None = None


@dataclass(frozen=True)
class Measurement:
    """A set of graded queries. `trial` has the systems as they are served, with their floors."""

    trial: Trial
    graded_by: GradedBy
    given: QuerySet
    """The set with no estimated grades."""
    graders: str = ""
    estimated: Mapping[str, float] = field(default_factory=dict)
    """For each system, the share of its hits whose grades were estimated."""

    @property
    def error(self) -> float:
        return ERRORS[self.graded_by, self.trial.asked.is_real]

    @property
    def is_evidence(self) -> bool:
        """Otherwise it can only show harm."""
        return math.isfinite(self.error) and len(self.trial.asked) >= FEWEST_QUERIES

    def evidence(self, bed: Testbed) -> Evidence:
        scores, bias = self.trial.scores(self.trial.names), POOL_BIAS if bed.pool else 0
        return Evidence(scores, self.trial.asked.weights, self.error, bias, self.estimated)


@dataclass(frozen=True)
class Results:
    """All that was measured, the most telling first. The checks have no floors."""

    bed: Testbed
    measurements: list[Measurement]
    own_passage: Trial | None
    consensus: Trial | None
    floors: dict[str, Floor]
    warnings: list[str]
    frequent: Trial | None = None
    """The most frequent searches, with no grades, if a cluster has a search to compare them on."""
    guarded: Trial | None = None
    """Those of them that could be graded."""

    @property
    def deciding(self) -> Trial:
        """The trial that the report's scores come from, as served. With no measurement, it is a check."""
        trials = [*(one.trial for one in self.measurements), self.own_passage, self.consensus]
        first = next(filter(None, trials))
        return first if self.measurements else first.with_floors(cosines(self.floors))


def measure(bed: Testbed, given: Given, judges: Judges) -> Results:
    """People's grades come first, then a judge's on users' queries, and then a judge's on generated ones."""
    labelled = _labelled(bed, given)
    known = {text for one in labelled if one.origin == REAL for text in one.queries.values()}
    log = unseen_real(bed.training, [text for text in given.log if text not in known], given.counts)
    log, questions = log.sample(judges.most), sound_questions(bed.pairs, bed.training, bool(bed.expansion))
    own = (questions if len(questions) >= FEWEST_QUERIES else held_out(bed.pairs, bed.training)).first(
        CHECKED_QUERIES
    )
    if not (labelled or log or own):
        raise SearchfitError(
            "No query could be held out, so there is nothing to judge the model by. That takes at least "
            f"{FEWEST_DOCUMENTS} different documents. Add documents, or pass --queries."
        )
    questions = questions.first(judges.most if judges.language else 0)
    asked_most = most_frequent(given.counts if bed.baselines else {})
    bed = replace(bed, sets=[*labelled, log, questions, own, asked_most])
    if bed.pool:
        logger.info(pool_in_words(bed.pool))
    found = [_by_people(bed, asked, asked is given.graded) for asked in labelled]
    own_passage = bed.trial(OWN_PASSAGE, own) if own else None
    unlabelled = log if len(log) >= FEWEST_QUERIES or not own else own
    consensus = agreement(bed, unlabelled.first(CHECKED_QUERIES)) if unlabelled else None
    judged = sum(len(one.trial.asked) for one in found if one.is_evidence)
    # The consensus has ten results however loosely related, which are just what a floor should drop.
    checks = [] if judged >= ENOUGH_REAL else [one for one in (own_passage, consensus) if one][:1]
    floors = find_floors(bed, [*(one.trial for one in found), *checks])
    found = [replace(one, trial=one.trial.with_floors(cosines(floors))) for one in found]

    warnings, sets = [], [log] if len(log) >= ENOUGH_REAL else [log, questions]
    by_model: list[Measurement] = []
    judge: Judge | None = None
    if judges.language and judged < ENOUGH_JUDGED:
        try:
            judge = judges.language(bed.search)
            by_model = [
                by_judge(bed, judge, "language model", asked, floors)
                for asked in sets
                if len(asked) >= FEWEST_QUERIES
            ]
        except NoGrades as error:
            warnings.append(str(error))
    found += [one for one in by_model if one.is_evidence]
    # The small judge is slow, and on generated queries it can only tell whether a search is much worse.
    if not (any(one.is_evidence for one in found) or given.judged) and (
        judges.small or bed.baselines or len(log) >= FEWEST_QUERIES
    ):
        judge = SmallJudge(judge_for(judges.small, bed.pairs.language), bed.search)
        found.insert(0, by_judge(bed, judge, "small judge", unlabelled.first(judges.most), floors))
    found.sort(key=lambda one: one.error if one.is_evidence else math.inf)
    frequent = bed.trial("", asked_most).with_floors(cosines(floors)) if asked_most else None
    guarded = _guarded(bed, asked_most, found, judge, floors)
    return Results(bed, found, own_passage, consensus, floors, warnings, frequent, guarded)


def _guarded(
    bed: Testbed,
    frequent: QuerySet,
    found: Sequence[Measurement],
    judge: Judge | None,
    floors: Mapping[str, Floor],
) -> Trial | None:
    """The frequent searches, graded by whatever graded the queries that decide."""
    if not (frequent and found):
        return None
    if found[0].graded_by == "people":
        trial, texts = found[0].trial, set(frequent.queries.values())
        keys = [key for key, text in trial.asked.queries.items() if text in texts]
        return trial.on(trial.asked.only(keys)) if keys else None
    with suppress(NoGrades):
        if judge and (trial := by_judge(bed, judge, found[0].graded_by, frequent, floors).trial).asked:
            return trial
    return None


def _labelled(bed: Testbed, given: Given) -> list[QuerySet]:
    """The sets with people's grades. Judgments take the place of the real pairs that were held out."""
    judged, sets = given.judged, []
    if judged:
        queries = judged.queries | judged.unanswered
        qrels = {
            key: dict.fromkeys(judged.irrelevant.get(key, ()), 0.0) | judged.qrels.get(key, {})
            for key in queries
        }
        sets.append(QuerySet(REAL, queries, qrels, real_grades=True).weighted_by(given.counts))
    if given.graded:
        sets.append(given.graded)
    if not judged and bed.training.held_out_queries:
        sets.append(answered_by(HELD_OUT_REAL, bed.training.held_out_queries))
    return sets


def _by_people(bed: Testbed, asked: QuerySet, is_sample: bool) -> Measurement:
    own = own_documents(Judgments(asked.queries, asked.qrels), bed.collection.documents)
    asked = replace(asked, hidden={**asked.hidden, **{query: [key] for query, key in own.items()}})
    depth = JUDGED_DEPTH if is_sample else 10
    found = by_people(bed.trial(f"nDCG@{depth} on {asked.origin}", asked, depth), is_sample=is_sample)
    return replace(found, graders="the review page") if is_sample else found


def by_people(trial: Trial, *, is_sample: bool = False) -> Measurement:
    """A query with nothing relevant counts if another system may have found something, or in a sample."""
    asked = trial.asked
    if not is_sample:
        asked = asked.only(key for key, grades in asked.qrels.items() if any(grades.values()))
    trial, estimated = completed(trial) or (trial.on(asked), {})
    return Measurement(trial, "people", asked, estimated=estimated)


def by_judge(
    bed: Testbed, judge: Judge, kind: GradedBy, asked: QuerySet, floors: Mapping[str, Floor]
) -> Measurement:
    """A generated query's own document is left out: it would favour whatever was made from such queries."""
    asked = replace(asked, hidden=asked.qrels)
    measure = f"nDCG@{JUDGED_DEPTH} on {asked.origin}, graded by the judge"
    bare = bed.trial(measure, asked, JUDGED_DEPTH)
    served = bare.with_floors(cosines(floors))
    qrels = judge.grade(asked.queries, [*map(served.hits, served.names), *map(bare.hits, MODELS)])
    graded = replace(asked.only(qrels), qrels=qrels)
    return Measurement(served.on(graded), kind, graded, " and ".join(judge.names))
