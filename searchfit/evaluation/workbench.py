"""An evaluation's queries and grades as request bodies for OpenSearch's Search Relevance Workbench."""

import math
import re
from typing import Any

from searchfit.evaluation.trials import Trial
from searchfit_core.files import fingerprint

REFUSED = re.compile(r'["\\<>]')
"""The Workbench takes no query with one of these."""
MOST_QUERIES = 1000
"""The Workbench refuses a larger query set, unless the cluster's settings allow it."""


def workbench_bodies(trial: Trial, model_labelled: bool) -> dict[str, dict[str, Any]]:
    """By file name. Ratings run from 0 to 1, and the document that a query was written for has 1."""
    allowed = {text: key for key, text in trial.queries.items() if not REFUSED.search(text)}
    sample = set(sorted(allowed, key=fingerprint)[:MOST_QUERIES])
    top = max((grade for grades in trial.qrels.values() for grade in grades.values()), default=0) or 1
    ratings = {
        text: {doc: _rating(grade / top) for doc, grade in trial.qrels[key].items()}
        | dict.fromkeys(trial.hidden.get(key, ()), 1.0)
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
