"""The passage of a document that a keyword search found it by."""

from collections import Counter
from collections.abc import Sequence

from searchfit_core.corpus.words import words


def most_alike(query: str, passages: Sequence[str]) -> str:
    """The first of those with the most of the query's words. A word counts less the more passages have it."""
    wanted = set(words(query))
    shared = [wanted.intersection(words(passage)) for passage in passages]
    spread = Counter(word for found in shared for word in found)
    scores = [sum(1 / spread[word] for word in sorted(found)) for found in shared]
    return passages[scores.index(max(scores))] if passages else ""
