"""Telling a product code, part number or error code from words.

An embedding model puts TN-200 beside TN-300, so such a text is searched by keywords alone.
`deploy.query.parts` has the same rule in Painless.
"""

import re

SHORTEST, SHORTEST_IN_CAPITALS = 3, 5
_IDENTIFIER = re.compile(rf"(?=.*[0-9_])[!-~]{{{SHORTEST},}}|[A-Z]{{{SHORTEST_IN_CAPITALS},}}")
SHORTEST_IN_TEXT = 5
_QUANTITY_OR_WORD = re.compile(r"[\d.,/$%-]+[a-z]*|[A-Z]+")
_PUNCTUATION = "\"'()[]{}<>.,;:!?/"


def is_identifier(text: str) -> bool:
    """One ASCII word that has a digit or an underscore, or that is all capitals."""
    return _IDENTIFIER.fullmatch(text.strip(" \t\r\n")) is not None


def codes_in(text: str) -> set[str]:
    """The identifiers in running text, less those that may be a quantity or a word in capitals."""
    tokens = {token.strip(_PUNCTUATION) for token in text.split()}
    return {
        token
        for token in tokens
        if len(token) >= SHORTEST_IN_TEXT and is_identifier(token) and not _QUANTITY_OR_WORD.fullmatch(token)
    }
