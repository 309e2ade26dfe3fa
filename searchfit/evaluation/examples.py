"""The queries that a report shows or hands on: wins and losses, samples, and the Workbench's files."""

import math
import re
from collections.abc import Mapping
from itertools import islice
from textwrap import shorten
from typing import Any

import pandas as pd

from searchfit.evaluation.query_sets import QuerySet
from searchfit.evaluation.scoring import Trial
from searchfit_core.files import fingerprint
from searchfit_core.pairs import SPARE, Pairs
from searchfit_core.search.system import Hits

QUERIES_SHOWN, HITS_SHOWN, OPENING = 5, 5, 200
SAMPLES, DROPPED_SHOWN, PASSAGES_SHOWN = 4, 25, 50
WORKBENCH_REFUSES = re.compile(r'["\\<>]')
WORKBENCH_QUERIES = 1000
"""The Workbench refuses a larger query set, unless the cluster's settings allow it."""


def opening(text: str) -> str:
    """The start of a text, cut between words where it has spaces."""
    cut = shorten(text[: 2 * OPENING], OPENING, placeholder=" …")
    return cut if len(cut) > OPENING // 2 else text[:OPENING]


def shown_hits(hits: Hits, grades: Mapping[str, float], documents: Mapping[str, str]) -> list[dict[str, Any]]:
    return [
        {"id": key, "text": opening(documents[key]), "grade": grades.get(key)}
        for key in islice(hits, HITS_SHOWN)
    ]


def extremes(
    trial: Trial, baseline: str, system: str, documents: Mapping[str, str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The wins and the losses, each with the hits of both systems."""
    before, after = trial.hits(baseline), trial.hits(system)
    change = trial.score(system) - trial.score(baseline)

    def described(changes: pd.Series) -> list[dict[str, Any]]:
        return [
            {
                "query": trial.asked.queries[query],
                "change": round(value, 4),
                "before": shown_hits(before[query], trial.asked.qrels[query], documents),
                "after": shown_hits(after[query], trial.asked.qrels[query], documents),
            }
            for query, value in changes.items()
        ]

    wins, losses = change[change > 0].nlargest(QUERIES_SHOWN), change[change < 0].nsmallest(QUERIES_SHOWN)
    return described(wins), described(losses)


def describe_queries(pairs: Pairs, toxic_cutoff: float | None) -> dict[str, Any]:
    """Samples of each kind of query, and what the filters dropped."""
    queries = pairs.queries.assign(reason=pairs.drop_reasons(toxic_cutoff))
    kept, dropped = queries[queries["reason"] == ""], queries[~queries["reason"].isin(["", SPARE])]
    texts = pairs.asked_passages().set_index("id")["text"]
    emptied = texts.index.intersection(pairs.without_queries(toxic_cutoff), sort=False).tolist()

    def listed(rows: pd.DataFrame) -> list[dict[str, Any]]:
        return [
            {
                "query": row.query,
                "passage": opening(texts[row.passage_id]),
                "toxicity": None if pd.isna(row.toxicity) else round(row.toxicity, 3),
            }
            for row in rows.itertuples()
        ]

    return {
        "toxic_cutoff": toxic_cutoff,
        "kept": {
            kind: {
                "count": len(rows),
                "examples": listed(rows.sample(min(SAMPLES, len(rows)), random_state=0)),
            }
            for kind, rows in kept.groupby("kind")
        },
        "dropped": {
            reason: {
                "count": len(rows),
                "examples": listed(rows.sort_values("toxicity", kind="stable")[:DROPPED_SHOWN]),
            }
            for reason, rows in dropped.groupby("reason")
        },
        "passages_that_lost_every_query": {"count": len(emptied), "ids": emptied[:PASSAGES_SHOWN]},
    }


def workbench_bodies(asked: QuerySet, model_labelled: bool) -> dict[str, dict[str, Any]]:
    """Queries and grades as request bodies for the Search Relevance Workbench, by file name.

    Ratings run from 0 to 1, and the document that a query was written for has 1.
    """
    allowed = {text: key for key, text in asked.queries.items() if not WORKBENCH_REFUSES.search(text)}
    sample = set(sorted(allowed, key=fingerprint)[:WORKBENCH_QUERIES])
    top = max((grade for grades in asked.qrels.values() for grade in grades.values()), default=0) or 1
    ratings = {
        text: {doc: _rating(grade / top) for doc, grade in asked.qrels[key].items()}
        | dict.fromkeys(asked.hidden.get(key, ()), 1.0)
        for text, key in allowed.items()
        if text in sample
    }
    return {
        "query-set.json": {
            "name": "searchfit queries",
            "description": "The queries that searchfit judged its model on.",
            "sampling": "manual",
            "querySetQueries": [{"queryText": text} for text in ratings],
        },
        "judgments.json": {
            "name": f"searchfit {'model-labelled' if model_labelled else 'real'} judgments",
            "type": "IMPORT_JUDGMENT",
            "judgmentRatings": [
                {
                    "query": text,
                    "ratings": [{"docId": doc, "rating": f"{one:.6f}"} for doc, one in grades.items()],
                }
                for text, grades in ratings.items()
            ],
        },
    }


def _rating(gain: float) -> float:
    """The rating to which the Workbench's nDCG gives this gain, which it takes to be 2^rating - 1."""
    return math.log2(1 + max(gain, 0))
