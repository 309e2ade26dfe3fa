"""An evaluation's queries and grades as request bodies for OpenSearch's Search Relevance Workbench."""

import re
from typing import Any

from finetune.evaluation.trials import Trial

REFUSED = re.compile(r'["\\<>]')
"""The Workbench takes no query with one of these."""


def workbench_bodies(trial: Trial, model_labelled: bool) -> dict[str, dict[str, Any]]:
    """By file name. Grades run from 0 to 1, and the document that a query was written for has 1."""
    top = max((grade for grades in trial.qrels.values() for grade in grades.values()), default=0) or 1
    ratings = {
        text: {doc: grade / top for doc, grade in trial.qrels[key].items()}
        | dict.fromkeys(trial.hidden.get(key, ()), 1.0)
        for key, text in trial.queries.items()
        if not REFUSED.search(text)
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
                    "ratings": [{"docId": doc, "rating": f"{one:.3f}"} for doc, one in grades.items()],
                }
                for text, grades in ratings.items()
            ],
        },
    }
