"""The queries that gained and lost most."""

from collections.abc import Mapping
from itertools import islice
from textwrap import shorten
from typing import Any

import pandas as pd

from finetune.evaluation.metrics import Qrels
from finetune.evaluation.systems import Runs
from finetune.retrieval.ranking import Hits
from searchfit_core.search_system import BASE, TUNED

QUERIES_SHOWN = 5
HITS_SHOWN = 5
OPENING = 200


def opening(text: str) -> str:
    """The start of a text, cut between words where it has spaces."""
    cut = shorten(text[: 2 * OPENING], OPENING, placeholder=" …")
    return cut if len(cut) > OPENING // 2 else text[:OPENING]


def extremes(
    change: pd.Series, runs: Runs, queries: Mapping[str, str], qrels: Qrels, documents: Mapping[str, str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The wins and the losses, each with the hits of the base and of the tuned model."""

    def shown(query: str, hits: Hits) -> list[dict[str, Any]]:
        return [
            {"id": key, "text": opening(documents[key]), "grade": qrels[query].get(key)}
            for key in islice(hits, HITS_SHOWN)
        ]

    def described(changes: pd.Series) -> list[dict[str, Any]]:
        return [
            {
                "query": queries[query],
                "change": round(value, 4),
                "before": shown(query, runs[BASE][query]),
                "after": shown(query, runs[TUNED][query]),
            }
            for query, value in changes.items()
        ]

    wins, losses = change[change > 0].nlargest(QUERIES_SHOWN), change[change < 0].nsmallest(QUERIES_SHOWN)
    return described(wins), described(losses)
