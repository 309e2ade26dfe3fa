"""Estimated grades for unjudged hits, where people judged or clicked only what some searches found."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from searchfit.evaluation.metrics import Qrels, Run
from searchfit.evaluation.scoring import Trial
from searchfit_core.search.system import BASE, BM25, CURRENT, LIVE

FIRST, PAGE, FAR = 5, 10, 30
FULLY_JUDGED = 0.9
"""A search with this share of its first hits judged was probably put before the raters."""
FEWEST = 10


def completed(trial: Trial) -> tuple[Trial, dict[str, float]] | None:
    """The trial with an estimate for each unjudged hit, and the share of each system's hits that got one.

    To count such hits as irrelevant would favour the searches that the raters saw. None if the judgments
    show no sign of that, since their gaps are then unfair to no system.
    """
    qrels = trial.asked.qrels
    for name in (CURRENT, LIVE, BM25, BASE):
        other = trial.hits(BM25 if name == BASE else BASE)
        if name in trial.names and _ends_with_the_page(run := trial.hits(name), other, qrels):
            qrels = {
                query: dict.fromkeys(islice(run[query], PAGE), 0.0) | own if own else own
                for query, own in qrels.items()
            }
            break
    if sum(grade <= 0 for own in qrels.values() for grade in own.values()) < FEWEST:
        return None
    ranks = _ranks(trial)
    grades = pd.Series([qrels[query].get(key, np.nan) for query, key in ranks.index], ranks.index, float)
    judged, relevant = grades.notna(), grades > 0
    covered = pd.Series({name: judged[ranks[name] <= FIRST].mean() for name in ranks})
    fewer = min(relevant.sum(), (judged & ~relevant).sum())
    if not covered.min() < FULLY_JUDGED <= covered.max() or fewer < FEWEST:
        return None
    # Some queries have many answers and some one. A judged hit's own grade is left out of this count.
    answers = relevant.groupby(level="query").transform("sum") - relevant
    features = (-np.log(ranks)).assign(answers=np.log1p(answers), alone=answers == 0)
    model = LogisticRegression(max_iter=1000).fit(features[judged], relevant[judged])
    estimates = model.predict_proba(features[~judged])[:, 1] * grades[relevant].mean()
    filled = {query: dict(own) for query, own in qrels.items()}
    for (query, key), grade in zip(ranks.index[~judged], estimates.round(3).tolist(), strict=True):
        filled[query][key] = grade
    return trial.on(replace(trial.asked, qrels=filled)), (1 - covered.dropna()).to_dict()


def _ends_with_the_page(run: Run, other: Run, qrels: Qrels) -> bool:
    """Whether relevant documents fill a search's first page and all but stop there, as clicks on it do.

    With complete judgments, about as many lie beyond the page as on its lower part. If they are on the
    page of an `other` kind of search too, the queries are merely easy.
    """
    lower = beyond = shared = total = 0
    for query, grades in qrels.items():
        page, relevant = list(islice(run[query], PAGE)), {key for key, grade in grades.items() if grade > 0}
        lower += len(relevant.intersection(page[3:]))
        beyond += len(relevant.difference(page))
        shared += len(relevant.intersection(islice(other[query], PAGE)))
        total += len(relevant)
    return lower >= FEWEST * max(1, beyond) and shared < FULLY_JUDGED * total


def _ranks(trial: Trial) -> pd.DataFrame:
    """Each system's rank for each query and document that any shows. A query with no grades stays a tie."""
    places = {
        name: {
            (query, key): place
            for query, hits in trial.hits(name).items()
            if trial.asked.qrels[query]
            for place, key in enumerate(islice(hits, FAR), 1)
        }
        for name in trial.names
    }
    shown = sorted({pair for own in places.values() for pair, place in own.items() if place <= trial.depth})
    columns = {name: [own.get(pair, FAR) for pair in shown] for name, own in places.items()}
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(shown, names=["query", "document"]))
