"""Keeping the document that a code names in first place, with no help from the application."""

from collections.abc import Sequence

from deploy.query.clauses import any_of
from deploy.query.text import SEARCH_TEXT, Query
from searchfit_core.search.identifiers import SHORTEST, SHORTEST_IN_CAPITALS

# `is_identifier`, by character codes because a cluster may forbid regular expressions.
_RULE = (
    "String t = params.text.trim(); boolean code = false, capitals = true; "
    "for (int i = 0; i < t.length(); i++) { int c = t.charAt(i); "
    "if (c < 33 || c > 126) { return false; } "
    "code |= c >= 48 && c <= 57 || c == 95; capitals &= c >= 65 && c <= 90; } "
    f"return code && t.length() >= {SHORTEST} || capitals && t.length() >= {SHORTEST_IN_CAPITALS};"
)
IS_IDENTIFIER: Query = {"script": {"script": {"source": _RULE, "params": {"text": SEARCH_TEXT}}}}
"""Matches every document if the search text looks like an identifier, and otherwise none."""

# Far above any score of that side of the search, and in the ratio of the two sides' usual ranges.
KEYWORD_BOOST, NEURAL_BOOST = 10_000, 100


def exact_match(fields: Sequence[str], boost: int) -> list[Query]:
    """A clause, if there are fields for one, that lifts the documents whose code is the whole text."""
    terms = [{"term": {field: {"value": SEARCH_TEXT, "case_insensitive": True}}} for field in fields]
    return [{"constant_score": {"filter": any_of(terms), "boost": boost}}] if terms else []
