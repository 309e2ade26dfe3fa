"""The guard of the most frequent searches, which a better mean over all queries must not be bought with."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

from searchfit.evaluation.examples import shown_hits
from searchfit.evaluation.gate import FREQUENT
from searchfit.evaluation.metrics import compare
from searchfit.evaluation.query_sets import REAL, QuerySet, answered_by
from searchfit.evaluation.scoring import Trial
from searchfit_core.search.decision import Comparison, verdict_of

GUARDED, GUARDED_ALONE, SHOWN, PAGE = 30, 10, 10, 10
RUINED = 0.6
"""The nDCG that one search must lose to count by itself. Its only good hit falls from first to fifth."""
BEYOND_CHANCE = 0.2
"""A mean loss that counts even where the searches are too few for an interval to show it."""


def most_frequent(counts: Mapping[str, float]) -> QuerySet:
    """With no grades. A search that was made once is not frequent, however short the log."""
    top = [text for text, count in Counter(counts).most_common(GUARDED) if count > 1]
    return answered_by(REAL, dict.fromkeys(top, ())).weighted_by(counts)


def guards(graded: Trial, baseline: str, system: str) -> list[Comparison]:
    """For the gate: each of the very first that the system ruins, and all together if clearly worse."""
    before, after, asked = graded.score(baseline), graded.score(system), graded.asked
    first = sorted(asked.queries, key=lambda key: -asked.weights.get(key, 1))[:GUARDED_ALONE]
    ruined = [key for key in first if before[key] - after[key] > RUINED]
    measure = f"nDCG@{graded.depth}"
    found = [
        compare(f"{measure} on '{asked.queries[key]}', one of {FREQUENT}", before[[key]], after[[key]])
        for key in ruined
    ]
    together = compare(f"{measure} on {FREQUENT}", before, after, asked.weights)
    if verdict_of(together) == "worse" or together["change"]["mean"] <= -BEYOND_CHANCE:
        found.append(together)
    return found


def most_changed(
    trial: Trial, graded: Trial | None, baseline: str, system: str, documents: Mapping[str, str]
) -> list[dict[str, Any]]:
    """The searches of which the system replaces most of the first page. That takes no grades."""
    before, after, asked = trial.hits(baseline), trial.hits(system), trial.asked
    keys = {text: key for key, text in graded.asked.queries.items()} if graded else {}
    rows: list[dict[str, Any]] = []
    for key, text in asked.queries.items():
        old, new = (list(islice(run[key], PAGE)) for run in (before, after))
        change, grades = None, {}
        if graded and (own := keys.get(text)):
            change = round(graded.score(system)[own] - graded.score(baseline)[own], 4)
            grades = graded.asked.qrels[own]
        if old != new:
            rows.append(
                {
                    "query": text,
                    "count": round(asked.weights.get(key, 1)),
                    "replaced": round(len(set(old) - set(new)) / len(old), 2) if old else 0,
                    "change": change,
                    "before": shown_hits(before[key], grades, documents),
                    "after": shown_hits(after[key], grades, documents),
                }
            )
    return sorted(rows, key=lambda row: (-row["replaced"], -row["count"]))[:SHOWN]
