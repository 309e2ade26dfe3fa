"""What each kind of model is asked, and the tokens that ask it."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchfit_core.errors import SearchfitError
from searchfit_core.readers.queries import read_queries
from sqg.generation.settings import GenerateSettings

PASSAGE = "{passage}"
INSTRUCTION = "{examples}Generate a question that is answered by this passage: {passage}"
CHAT_ONE = "{examples}Read this text and write one question about it, in {language}.\n\nText: {passage}"
# The start of a local chat model's reply, which spares it a preamble.
REPLY_OPENING = "Question:"
CHAT_LIST = (
    "Text: {passage}\n\n{examples}Write {count} different search queries that this text answers, in "
    "{language}. Each must name its subject, and make sense to someone who has not seen the text. "
    "Reply with the queries only, one on each line."
)
SHOWN_EXAMPLES = 8
EXAMPLE_CHARACTERS = 200


def around_passage(default: str, settings: GenerateSettings, count: int) -> tuple[str, str]:
    """The prompt's text before and after the passage, with its other fields filled in."""
    template = settings.prompt or default
    if settings.example_queries and "{examples}" not in template:
        raise SearchfitError(
            f"The prompt for '{settings.generator}' has no place for --example-queries. Use a chat model or "
            "a --prompt with {examples}, or teach a generator your queries with `searchfit train-generator`."
        )
    if settings.language and "{language}" not in template:
        raise SearchfitError(
            f"The prompt for '{settings.generator}' has no place for --language. "
            "Use a chat model, or a --prompt with {language}."
        )
    values = {
        "count": str(count),
        "language": settings.language or "the same language",
        "examples": _examples(settings.example_queries) if settings.example_queries else "",
    }
    before, after = (
        re.sub(r"\{(count|language|examples)\}", lambda field: values[field[1]], part)
        for part in template.split(PASSAGE)
    )
    return before, after


def _examples(path: Path) -> str:
    queries = [" ".join(query.split())[:EXAMPLE_CHARACTERS] for query in read_queries(path)]
    shown = random.Random(0).sample(queries, min(SHOWN_EXAMPLES, len(queries)))
    return "Imitate the style and length of these real queries:\n" + "\n".join(shown) + "\n\n"


@dataclass(frozen=True)
class Prompt:
    """Token ids around a passage. The passage is cut to fit, so the end of the prompt never falls off."""

    tokenizer: Any
    before: list[int]
    after: list[int]
    passage_tokens: int

    @classmethod
    def build(cls, tokenizer: Any, before: str, after: str, passage_tokens: int, room: int) -> "Prompt":
        """`room` is how many tokens the whole prompt may take."""
        head, tail = tokenizer([before.rstrip(" "), after], add_special_tokens=False)["input_ids"]
        if room - len(head) - len(tail) < 1:
            raise SearchfitError(
                f"The prompt leaves no room for a passage in the model's {room} tokens. "
                "Shorten --prompt, --example-queries or --query-tokens."
            )
        return cls(tokenizer, head, tail, min(passage_tokens, room - len(head) - len(tail)))

    def encode(self, passages: Sequence[str]) -> list[list[int]]:
        """A passage that spells out one of the model's special tokens is still read as plain text."""
        encoded = self.tokenizer(
            list(passages), add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return [self.before + ids[: self.passage_tokens] + self.after for ids in encoded["input_ids"]]
