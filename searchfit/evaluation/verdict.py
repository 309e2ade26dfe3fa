"""Better, same or worse."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from searchfit.evaluation.metrics import Interval

Verdict = Literal["better", "same", "worse"]

FEWEST_QUERIES = 10
LARGEST_DOUBT = 0.025


@dataclass(frozen=True)
class Evidence:
    """One paired comparison of the tuned model with its base."""

    measure: str
    count: int
    base: float
    tuned: float
    change: Interval

    @classmethod
    def of(cls, measure: str, base: pd.Series, tuned: pd.Series) -> "Evidence":
        return cls(
            measure, len(base), round(base.mean(), 4), round(tuned.mean(), 4), Interval.of(tuned - base)
        )

    def verdict(self) -> Verdict:
        if self.count < FEWEST_QUERIES:
            return "same"
        return "better" if self.change.low > 0 else "worse" if self.change.high < 0 else "same"


def verdict_without_labels(judged: Evidence, *checks: Evidence) -> Verdict:
    """The judge decides, and the checks can count only against a model.

    Training raises them even when it harms real search, so a rise proves nothing. But a model that has
    clearly lost on one is never better, and is worse unless the judge's gain outweighs the loss.
    """
    lost = sum(check.change.mean for check in checks if check.verdict() == "worse")
    if not lost:
        return judged.verdict()
    return "same" if judged.change.mean + lost > 0 else "worse"


def does_no_harm(judged: Evidence, *checks: Evidence) -> bool:
    """Whether the judge rules out any loss but a slight one, and the checks do not overrule it."""
    narrow = judged.count >= FEWEST_QUERIES and judged.change.low > -LARGEST_DOUBT
    return narrow and verdict_without_labels(judged, *checks) != "worse"
