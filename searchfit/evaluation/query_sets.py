"""The queries that a model is judged on, none of which trained it, and a large corpus's pool for them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest

import numpy as np
import pandas as pd
import py3langid

from finetune.training import holdout
from finetune.training.record import Training
from searchfit.evaluation.metrics import Qrels
from searchfit.report.data import Pool
from searchfit_core.corpus.words import words
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.pairs import GENERATED, Pairs
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import codes_in

REAL, HELD_OUT_REAL = "real queries", "held-out real queries"
SYNTHETIC, QUESTIONS = "held-out queries", "held-out generated queries"
CUT_FROM_THE_TEXT = ("title", "sentence", "keywords")
MOST_CODES = 100
# A query is foreign if another language is likelier by this much, in nats. Few keyword queries ever are.
FOREIGN = 10.0
# nDCG@10 needs this many competitors, so a query with real judgments gets them even from a full pool.
FEWEST_CANDIDATES = 10

Rankings = Sequence[Iterable[str]]
"""The documents that searches of the whole corpus rank first for a set's queries."""


@dataclass(frozen=True)
class QuerySet:
    """Queries by id, with their grades and what they are, such as "real queries"."""

    origin: str
    queries: dict[str, str]
    qrels: Qrels
    real_grades: bool = False
    hidden: Mapping[str, Iterable[str]] = field(default_factory=dict)
    """For a query, the documents that are taken out of its hits, such as the one it was written for."""
    weights: Mapping[str, float] = field(default_factory=dict)
    """How often each query is asked. Without any, all count the same."""

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def is_real(self) -> bool:
        """Whether the queries are users' own."""
        return self.origin in (REAL, HELD_OUT_REAL)

    def first(self, count: int) -> "QuerySet":
        return self.only(islice(self.queries, count))

    def only(self, keys: Iterable[str]) -> "QuerySet":
        queries = {key: self.queries[key] for key in keys}
        return replace(self, queries=queries, qrels={key: self.qrels[key] for key in queries})

    def sample(self, count: int) -> "QuerySet":
        """Frequent queries are likelier to be drawn, and a rare one stands for those that were not.

        This is priority sampling (Duffield, Lund and Thorup), so weighted sums stay unbiased.
        """
        if len(self) <= count or not self.weights:
            return self.first(count)
        weights = pd.Series(self.weights)[list(self.queries)]
        priorities = (weights / np.random.default_rng(0).uniform(size=len(self))).nlargest(count + 1)
        drawn = weights[priorities.index[:count]].clip(lower=priorities.iloc[count])
        return replace(self.only(drawn.index), weights=drawn.to_dict())

    def weighted_by(self, counts: Mapping[str, float]) -> "QuerySet":
        """`counts` says how often each text was asked. Any other was asked once."""
        if not counts:
            return self
        return replace(self, weights={key: counts.get(text, 1) for key, text in self.queries.items()})


def answered_by(origin: str, answers: Mapping[str, Sequence[str]]) -> QuerySet:
    """From each query's text and its relevant documents, in an order that is as good as random."""
    queries = {str(number): text for number, text in enumerate(sorted(answers, key=fingerprint))}
    qrels: Qrels = {key: dict.fromkeys(answers[text], 1) for key, text in queries.items()}
    return QuerySet(origin, queries, qrels, real_grades=origin == HELD_OUT_REAL)


def held_out(pairs: Pairs, training: Training, origin: str = SYNTHETIC) -> QuerySet:
    """Each query of a held-out document, answered by the documents that it was written for."""
    _, rows = holdout.split(holdout.with_documents(pairs, training.toxic_cutoff), training.held_out)
    rows = rows[~rows["query"].isin(training.held_out_queries)]
    if origin == QUESTIONS:
        rows = rows[~rows["kind"].isin(CUT_FROM_THE_TEXT)]
    return answered_by(origin, rows.groupby("query")["doc_id"].agg(list).to_dict())


def sound_questions(pairs: Pairs, training: Training, are_good: bool) -> QuerySet:
    """The held-out queries that are like users': none cut from the text, and none in another language.

    A generator's count only if they `are_good`, since nonsense is no evidence.
    """
    if not are_good and (pairs.queries["kind"] == GENERATED).any():
        return QuerySet(QUESTIONS, {}, {})
    asked = held_out(pairs, training, QUESTIONS)
    return asked.only(key for key, text in asked.queries.items() if not _is_foreign(text, pairs.language))


def _is_foreign(text: str, language: str | None) -> bool:
    likelihoods = dict(py3langid.rank(text))
    return language in likelihoods and max(likelihoods.values()) - likelihoods[language] > FOREIGN


def unseen_real(training: Training, log: Sequence[str], counts: Mapping[str, float]) -> QuerySet:
    """Users' queries that did not train the model, with no grades."""
    unseen = holdout.split_log(log)[1] if training.used_log else log
    return answered_by(REAL, dict.fromkeys([*unseen, *training.held_out_queries], ())).weighted_by(counts)


def code_queries(documents: Mapping[str, str], known: Mapping[str, Sequence[str]]) -> QuerySet:
    """The `known` codes, and then those in the text that only one document has. They need no labels."""
    codes = {code: owners for code, keys in known.items() if (owners := [k for k in keys if k in documents])}
    owners_of = defaultdict(set)
    spelling: dict[str, str] = {}
    for key, text in documents.items():
        for token in codes_in(text):
            owners_of[plain := " ".join(words(token))].add(key)
            spelling[plain] = min(token, spelling.get(plain, token))
    found = {spelling[plain]: list(keys) for plain, keys in owners_of.items() if len(keys) == 1}
    texts = list(dict.fromkeys([*sorted(codes, key=fingerprint), *sorted(found, key=fingerprint)]))
    return answered_by("codes", {text: codes.get(text) or found[text] for text in texts[:MOST_CODES]})


def check_judgments(judgments: Judgments, doc_ids: pd.Series) -> list[str]:
    """Refuse judgments that are about some other corpus, and describe a partial mismatch."""
    relevant = {key for grades in judgments.qrels.values() for key, grade in grades.items() if grade > 0}
    missing = sorted(relevant - set(doc_ids[doc_ids.isin(relevant)]))
    if len(missing) == len(relevant):
        raise SearchfitError(
            "No relevant document in --qrels is in the corpus. "
            f"The judgments name ids such as {missing[:3]}, and "
            f"the corpus has ids such as {doc_ids[:3].tolist()}. Choose the matching field with --id-field."
        )
    if not missing:
        return []
    return [
        f"{len(missing)} of {len(relevant)} relevant documents are not in the corpus, such as {missing[:3]}."
    ]


def pool_in_words(pool: Pool) -> str:
    judged, candidates, others = pool["judged"], pool["candidates"], pool["others"]
    return (
        f"The systems searched a pool of {judged + candidates + others:,} of the {pool['corpus']:,} "
        f"documents: {judged:,} that the queries are about, {candidates:,} that compete with them by "
        f"keywords in the whole corpus, and a sample of {others:,} others. A pool can flatter a model "
        "against keywords."
    )


def choose_pool(
    corpus: Collection, sets: Sequence[tuple[QuerySet, Rankings]], encoded: pd.Series, most: int
) -> tuple[pd.DataFrame, Pool]:
    """The whole documents that stand for a large corpus, so that the rest need not be encoded.

    Half of `most` passages go to candidates, in equal shares for each set of queries, and half to a sample
    of the rest. The sample begins with the documents in `encoded`, whose vectors cost nothing more.
    """
    judged = corpus.marks({key for asked, _ in sets for grades in asked.qrels.values() for key in grades})
    ranked = corpus.marks({key for _, rankings in sets for ranking in rankings for key in ranking}) & ~judged
    sizes = dict(zip(corpus.names(np.flatnonzero(ranked)), corpus.sizes[ranked].tolist(), strict=True))
    candidates = corpus.marks({key for one in sets for key in _best(*one, sizes, most // 2 // len(sets))})
    chosen, room = judged | candidates, most // 2
    for allowed in (corpus.marks(encoded), np.ones(len(corpus), bool)):
        if room > 0 and len(others := np.flatnonzero(allowed & ~chosen)):
            others = np.random.default_rng(0).permutation(others)
            others = others[np.cumsum(corpus.sizes[others]) <= room]
            chosen[others], room = True, room - corpus.sizes[others].sum()
    counts = [int(marks.sum()) for marks in (judged, candidates, chosen & ~judged & ~candidates)]
    pool = Pool(corpus=len(corpus), judged=counts[0], candidates=counts[1], others=counts[2])
    return corpus.passages_of(chosen), pool


def _best(asked: QuerySet, rankings: Rankings, sizes: Mapping[str, int], room: int) -> set[str]:
    """Every query's first candidate, then every query's second, and so on, up to `room` passages."""
    taken: set[str] = set()
    for rank, keys in enumerate(zip_longest(*rankings)):
        for key in keys:
            if room <= 0 and not (asked.real_grades and rank < FEWEST_CANDIDATES):
                return taken
            if key in sizes and key not in taken:
                taken.add(key)
                room -= sizes[key]
    return taken
