"""What a cluster serves today, as evaluation sees it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

CURRENT, LIVE = "current", "live"
"""The application's own query, and the search of a model that was deployed earlier."""
EXACT = "exact"
"""The documents whose code is the whole text, which every deployed query puts first."""


class ExistingSearch(Protocol):
    @property
    def names(self) -> list[str]:
        """Those of CURRENT and LIVE that there are."""

    @property
    def identities(self) -> dict[str, str]:
        """A fingerprint of each that a new search must match, which its own earlier deployment is not."""

    def rank(self, queries: Mapping[str, str]) -> dict[str, dict[str, dict[str, float]]]:
        """Each one's hits by query id. With CURRENT come EXACT and, as BM25, the new query's keyword part."""

    def visible(self, ids: Sequence[str]) -> set[str]:
        """Those of these documents that the index has and the application's filters let through."""

    def codes(self) -> dict[str, list[str]]:
        """Some values of the index's identifier fields, each with the documents that have it."""
