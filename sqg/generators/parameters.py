"""Settling on request parameters that a chat server accepts, from the errors that it gives."""

import re
from typing import Any

Parameters = dict[str, Any]

EFFORT = "reasoning_effort"
# A model that cannot stop reasoning is asked for the least that it allows.
NEXT_EFFORT = {"none": "minimal", "minimal": "low"}
# Parameters that we can do without, and how an error names each.
OPTIONAL = {
    "temperature": "temperature",
    "top_p": "top_?p",
    "seed": "seed",
    EFFORT: "reasoning_?effort|reasoning|think|thinking",
}


def after_refusal(sent: Parameters, error: str, guess: bool) -> Parameters | None:
    """What to send next, or None if the parameters are not at fault.

    With `guess`, an error that names none is blamed on those that fewest servers know.
    """
    if "max_tokens" in sent and re.search(
        r"max_completion_tokens|support.*max_tokens|max_tokens.*support", error
    ):
        return _without(sent, "max_tokens") | {"max_completion_tokens": sent["max_tokens"]}
    for name, pattern in OPTIONAL.items():
        if name in sent and re.search(rf"\b({pattern})\b", error, re.I):
            if name == EFFORT and sent[name] in NEXT_EFFORT:
                return sent | {name: NEXT_EFFORT[sent[name]]}
            return _without(sent, name)
    return next((_without(sent, name) for name in (EFFORT, "seed") if guess and name in sent), None)


def with_limit(parameters: Parameters, tokens: int) -> Parameters:
    """The reply's length limit, under whichever name the server takes."""
    return parameters | {"max_tokens" if "max_tokens" in parameters else "max_completion_tokens": tokens}


def _without(parameters: Parameters, name: str) -> Parameters:
    return {key: value for key, value in parameters.items() if key != name}
