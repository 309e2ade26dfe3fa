"""The queries that gained and lost most."""

from collections.abc import Mapping
from itertools import islice
from textwrap import shorten
from typing import Any

import pandas as pd

from searchfit.evaluation.trials import Trial
from searchfit_core.search.ranking import Hits
from searchfit_core.search.system import BASE, TUNED, SearchSystem

QUERIES_SHOWN = 5
HITS_SHOWN = 5
OPENING = 200


def opening(text: str) -> str:
    """The start of a text, cut between words where it has spaces."""
    cut = shorten(text[: 2 * OPENING], OPENING, placeholder=" …")
    return cut if len(cut) > OPENING // 2 else text[:OPENING]


def extremes(trial: Trial, documents: Mapping[str, str]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The wins and the losses, each with the hits of the base and of the tuned model."""
    base, tuned = SearchSystem.alone(BASE), SearchSystem.alone(TUNED)
    before, after, change = trial.hits(base), trial.hits(tuned), trial.score(tuned) - trial.score(base)

    def shown(query: str, hits: Hits) -> list[dict[str, Any]]:
        return [
            {"id": key, "text": opening(documents[key]), "grade": trial.qrels[query].get(key)}
            for key in islice(hits, HITS_SHOWN)
        ]

    def described(changes: pd.Series) -> list[dict[str, Any]]:
        return [
            {
                "query": trial.queries[query],
                "change": round(value, 4),
                "before": shown(query, before[query]),
                "after": shown(query, after[query]),
            }
            for query, value in changes.items()
        ]

    wins, losses = change[change > 0].nlargest(QUERIES_SHOWN), change[change < 0].nsmallest(QUERIES_SHOWN)
    return described(wins), described(losses)
