"""Telling a product code, part number or error code from words.

An embedding model puts TN-200 beside TN-300, so such a text is searched by keywords alone.
`deploy.query.identifiers` has the same rule in Painless.
"""

import re

SHORTEST, SHORTEST_IN_CAPITALS = 3, 5
_IDENTIFIER = re.compile(rf"(?=.*[0-9_])[!-~]{{{SHORTEST},}}|[A-Z]{{{SHORTEST_IN_CAPITALS},}}")


def is_identifier(text: str) -> bool:
    """One ASCII word that has a digit or an underscore, or that is all capitals."""
    return _IDENTIFIER.fullmatch(text.strip(" \t\r\n")) is not None
