"""Counting what a reader passes over, so that nothing goes in silence."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from searchfit_core.logs import summarised

EXAMPLES = 3


@dataclass(frozen=True)
class Counted:
    """How often something happened, and the first few places where it did."""

    reason: str
    count: int
    examples: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.count} ({self.reason}), such as {'; '.join(self.examples)}"


class Tally:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, where: str) -> None:
        self._counts[reason] += 1
        if self._counts[reason] <= EXAMPLES:
            self._examples[reason].append(where)

    def counted(self) -> tuple[Counted, ...]:
        return tuple(Counted(why, count, tuple(self._examples[why])) for why, count in self._counts.items())

    def __str__(self) -> str:
        """Sentences to put in an error, each after a space."""
        return "".join(f" Skipped {item}." for item in self.counted())

    def log(self) -> None:
        for item in self.counted():
            summarised.warning("Skipped %s", item)
