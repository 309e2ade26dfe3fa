"""The result of a trial on live traffic, from the searches and events that User Behavior Insights records."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import pandas as pd

from searchfit.evaluation.metrics import around, interval
from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.inputs import Source, read_rows, source_name
from searchfit_core.search.decision import Comparison

SIDE, OLD, NEW = "query_attributes.side", "old", "new"
NO_INTEREST = ("impression", "view", "page_view", "search", "on_search")


@dataclass(frozen=True)
class Traffic:
    searches: dict[str, int]
    """On each side, as `users` is."""
    users: dict[str, int]
    comparisons: list[Comparison]
    """For each action, the share of searches that led to it."""


def read_traffic(queries: Source, events: Source) -> Traffic:
    """One user's searches are alike, so each interval counts users and not searches."""
    users: dict[str, tuple[str, str]] = {}
    for row in read_rows(queries):
        if (side := row.text(SIDE).lower()) in (OLD, NEW) and (key := row.id("query_id")):
            users[key] = side, row.id("client_id") or key
    searches = Counter(users.values())
    sides = Counter(side for side, _ in searches)
    if len(sides) < len((OLD, NEW)):
        raise SearchfitError(
            f"{source_name(queries)} does not have searches of both sides. Give each a query_id, and "
            f"'{OLD}' or '{NEW}' as its {SIDE}."
        )
    acted = defaultdict(set)
    for row in read_rows(events):
        if (key := row.id("query_id")) in users and (action := row.text(names.ACTION).lower()):
            acted[action].add(key)
    if not (actions := sorted(acted.keys() - {*NO_INTEREST})):
        raise SearchfitError(
            f"No click or other action in {source_name(events)} has the query_id of a search."
        )
    return Traffic(
        searches=dict(Counter(side for side, _ in users.values())),
        users=dict(sides),
        comparisons=[_compared(one, searches, Counter(users[key] for key in acted[one])) for one in actions],
    )


def _compared(action: str, searches: Counter[tuple[str, str]], acted: Counter[tuple[str, str]]) -> Comparison:
    means, margins = [], []
    for side in (OLD, NEW):
        counts = {user: count for (own, user), count in searches.items() if own == side}
        found = interval(
            pd.Series({user: acted[side, user] / count for user, count in counts.items()}), counts
        )
        means.append(found["mean"])
        # Where all of a side's users did alike, their spread is 0, which few users cannot prove.
        margins.append(max(found["high"] - found["mean"], found["mean"] - found["low"], 3 / len(counts)))
    return Comparison(
        baseline=OLD,
        system=NEW,
        measure=f"share of searches with {action}",
        count=searches.total(),
        base=means[0],
        tuned=means[1],
        change=around(means[1] - means[0], math.hypot(*margins)),
    )
