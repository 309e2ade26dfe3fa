"""Grades from a click log that says where each result was shown."""

from collections.abc import Sequence

import pandas as pd

from searchfit_core.logs import logger
from searchfit_core.readers import names
from searchfit_core.readers.grades import count_in
from searchfit_core.readers.rows import Row

# With fewer impressions than this, a position's click rate is mostly chance.
FEWEST_IMPRESSIONS = 200
PRIOR_IMPRESSIONS = 10

Click = tuple[str, str, float, Row]  # The query, the document, its clicks, and the row that says so.


def clicks_over_expected(clicks: Sequence[Click]) -> dict[tuple[str, str], float] | None:
    """Each pair's clicks over what an average result gets in the same positions. None if the log cannot say.

    People click what is on top, whatever it is, so a click further down counts for more. Each pair is given
    one more average impression, so that a single click on a rare one does not outweigh all others.
    """
    log = pd.DataFrame(
        [
            (query, key, count, row.text(*names.POSITION), count_in(row.text(*names.SHOWN)))
            for query, key, count, row in clicks
        ],
        columns=["query", "document", "clicks", "position", "shown"],
    )
    log["shown"] = log["shown"].fillna(1).clip(lower=log["clicks"])
    total = log["shown"].sum()
    if total < FEWEST_IMPRESSIONS or log["position"].nunique() < 2 or log["clicks"].sum() in (0, total):
        return None
    mean = log["clicks"].sum() / total
    at = log.groupby("position")[["clicks", "shown"]].transform("sum")
    rate = (at["clicks"] + PRIOR_IMPRESSIONS * mean) / (at["shown"] + PRIOR_IMPRESSIONS)
    pairs = (
        log.assign(expected=rate * log["shown"]).groupby(["query", "document"])[["clicks", "expected"]].sum()
    )
    logger.info("Grading %d impressions by clicks over those expected at their positions.", total)
    grades = (pairs["clicks"] / (pairs["expected"] + mean)).round(4)
    return dict(zip(grades.index, grades.tolist(), strict=True))
