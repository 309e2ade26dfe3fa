"""The place of the user's words in a search body."""

import re
from typing import Any

SEARCH_TEXT = "%SearchText%"
TRIAL_TEXT = "1"
"""To see whether a body works at all. Fields of any type take it."""
Query = dict[str, Any]

_QUERY_STRING_SYNTAX = re.compile(r'[-+=&|!(){}\[\]^"~*?:\\/]|\b(?:AND|OR|NOT)\b')


def has_text(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and SEARCH_TEXT in value


def filled(value: Any, text: str) -> Any:
    """A copy with `text` in place of the placeholder. It goes into strings, so it never becomes JSON."""
    if isinstance(value, dict):
        return {
            key: filled(inner, _literal(text) if key == "query_string" else text)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [filled(item, text) for item in value]
    return value.replace(SEARCH_TEXT, text) if isinstance(value, str) else value


def _literal(text: str) -> str:
    """For `query_string`, which has no way to escape < and >."""
    return _QUERY_STRING_SYNTAX.sub(r"\\\g<0>", re.sub("[<>]", " ", text))
