"""Asking an endpoint for queries: what one request holds, and what its reply gives each passage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from searchfit_core.corpus.words import words
from searchfit_core.redaction import without_keys
from sqg.generators.chat import Cost, Reply, estimate_tokens
from sqg.generators.prompts import CHAT_LIST, CHAT_LISTS, around_passage, numbered_parts, queries_in
from sqg.generators.settings import GenerateSettings

# The server's tokenizer is unknown, so --generator-tokens is applied in characters.
CHARACTERS_PER_TOKEN = 5
# With its reply, a request fits the 4,096 tokens that local servers often allow.
REQUEST_PASSAGES, REQUEST_TOKENS = 6, 2000
USUAL_QUERY_TOKENS = 10
# What a chat template adds to a request.
TEMPLATE_TOKENS = 10
# Words match on their first letters, which stands in for stemming in any language.
STEM_LETTERS = 4

Request = tuple[str, ...]
"""Passages that are asked about together. All are of one document, so that it can steer no other's."""


class QueryPrompts:
    """Asks once for all of a passage's queries, since not every server offers several replies."""

    def __init__(self, settings: GenerateSettings, language: str, examples: Sequence[str]) -> None:
        self._settings, self._count = settings, settings.queries_per_passage
        # A name or a code does not show its language, and a model then answers in English.
        hint = "" if language == "en" else f" (probably '{language}')"
        self._one, self._several = (
            around_passage(template, settings, self._count, examples, f"the document's language{hint}")
            for template in (CHAT_LIST, CHAT_LISTS)
        )

    def requests(self, passages: Sequence[str]) -> Iterator[Request]:
        """One document's passages, in order. The user's own --prompt has room for one at a time."""
        most = 1 if self._settings.prompt else REQUEST_PASSAGES
        group: list[str] = []
        for passage in passages:
            tokens = sum(estimate_tokens(self._shown(one)) for one in (*group, passage))
            if group and (len(group) == most or tokens > REQUEST_TOKENS):
                yield tuple(group)
                group = []
            group.append(passage)
        if group:
            yield tuple(group)

    def prompt(self, request: Request) -> str:
        if len(request) == 1:
            return self._shown(request[0]).join(self._one)
        numbered = (f"[{number}] {self._shown(passage)}" for number, passage in enumerate(request, 1))
        return "\n\n".join(numbered).join(self._several)

    def reply_tokens(self, request: Request) -> int:
        """The most that the reply may take."""
        return len(request) * self._count * self._settings.query_tokens

    def cost(self, requests: Sequence[Request]) -> Cost:
        passages = sum(map(len, requests))
        prompts = sum(estimate_tokens(self.prompt(request)) + TEMPLATE_TOKENS for request in requests)
        return Cost(passages, len(requests), prompts + passages * self._count * USUAL_QUERY_TOKENS)

    def read(self, request: Request, reply: Reply) -> dict[str, list[str]]:
        """The queries of each passage. Those that a reply was cut short before are left out."""
        if len(request) == 1:
            found = {0: _queries(reply.text)}
        elif parts := numbered_parts(reply.text, len(request)):
            found = {position: _queries(part) for position, part in parts.items()}
        else:  # The model ignored the numbers, and its queries were still paid for.
            queries, found = _queries(reply.text), {}
            for query, position in zip(queries, best_fits(queries, request, self._count), strict=True):
                found.setdefault(position, []).append(query)
        return {
            passage: found.get(position, [])[: self._count]
            for position, passage in enumerate(request)
            if reply.whole or found.get(position)
        }

    def _shown(self, passage: str) -> str:
        return passage[: self._settings.generator_tokens * CHARACTERS_PER_TOKEN]


def _queries(text: str) -> list[str]:
    return [query for query in dict.fromkeys(queries_in(text)) if without_keys(query) == query]


def best_fits(queries: Sequence[str], passages: Sequence[str], most: int) -> list[int]:
    """For each query, the passage with room that has most of its words, rare ones above all."""
    if len(passages) == 1:
        return [0] * len(queries)
    holders = defaultdict(list)
    for number, passage in enumerate(passages):
        for stem in _stems(passage):
            holders[stem].append(number)
    taken: Counter[int] = Counter()
    chosen: dict[str, int] = {}
    for query in dict.fromkeys(queries):
        scores = [0.0] * len(passages)
        for stem in sorted(_stems(query)):
            for number in holders[stem]:
                scores[number] += 1 / len(holders[stem])
        chosen[query] = max(range(len(passages)), key=lambda number: (taken[number] < most, scores[number]))
        taken[chosen[query]] += 1
    return [chosen[query] for query in queries]


def _stems(text: str) -> set[str]:
    return {word[:STEM_LETTERS] for word in words(text)}
