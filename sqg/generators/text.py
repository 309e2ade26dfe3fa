"""Queries drawn from a passage's own text. They need no model, and work in any language."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import regex

from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.corpus.words import WORD, words
from searchfit_core.files import fingerprint
from searchfit_core.pairs import Query
from sqg.generators.settings import GenerateSettings

# A full stop ends a sentence only before a space, and not after an initial. A lone line break may be
# wrapping, so it ends one only before a list item.
SENTENCE_END = regex.compile(
    r"(?<=[\p{STerm}][\"'”’)]?)(?<!\b\p{L}\.)\s+|(?<=[。！？])|\n\s*\n|\n\s*[-*•]\s", regex.V1
)
TITLE_WORDS = 32
SENTENCE_WORDS = 20
SHORTEST_SENTENCE = 5
KEYWORDS = (3, 6)
MAX_CHARACTERS = 300


@dataclass(frozen=True)
class TextQueries:
    """Draws titles, sentences and keyword sets. A passage's draw depends on its content, not its place."""

    vocabulary: Vocabulary
    settings: GenerateSettings
    seed: int

    def __call__(self, passages: Sequence[tuple[str, str]]) -> list[list[Query]]:
        """The queries of each (title, text)."""
        return [self._draw(title, text) for title, text in passages]

    def _draw(self, title: str, text: str) -> list[Query]:
        rng = random.Random(fingerprint(self.seed, text))
        drawn = {
            "title": [_opening(title, TITLE_WORDS)],
            "sentence": _sentences(title, text, self.settings.sentences_per_passage, rng),
            "keywords": self._keyword_sets(text, rng),
        }
        return [
            Query(" ".join(query.split())[:MAX_CHARACTERS], kind)
            for kind, queries in drawn.items()
            if kind in self.settings.text_queries
            for query in queries
            if query
        ]

    def _keyword_sets(self, text: str, rng: random.Random) -> list[str]:
        """A few words, drawn by tf-idf without replacement, in the order of the passage."""
        counts = Counter(words(text))
        telling = [word for word in counts if self.vocabulary.is_telling(word) and not word.isdigit()]
        weights = {word: counts[word] * self.vocabulary.rarity(word) for word in telling or counts}
        sets = []
        for _ in range(self.settings.keyword_sets_per_passage):
            size = min(rng.randint(*KEYWORDS), max(2, math.ceil(len(weights) * 2 / 3)))
            # Squared weights keep a passage's many incidental words from outvoting its subject.
            chosen = sorted(weights, key=lambda word: rng.expovariate(weights[word] ** 2))[:size]
            sets.append(" ".join(word for word in weights if word in chosen))
        return sets


def _sentences(title: str, text: str, count: int, rng: random.Random) -> list[str]:
    """Whole sentences where there are some, and otherwise a part of the text, never all of it."""
    body = text.removeprefix(title).strip().removeprefix(title)
    sentences = [part for part in SENTENCE_END.split(body) if len(words(part)) >= SHORTEST_SENTENCE]
    if len(sentences) > 1 or (sentences and title):
        return [_opening(one, SENTENCE_WORDS) for one in rng.sample(sentences, min(count, len(sentences)))]
    spans = list(WORD.finditer(body))
    if len(spans) < SHORTEST_SENTENCE:
        return []
    length = min(SENTENCE_WORDS, math.ceil(len(spans) * 2 / 3))
    starts = rng.sample(range(len(spans) - length + 1), min(count, len(spans) // length))
    return [body[spans[start].start() : spans[start + length - 1].end()] for start in starts]


def _opening(text: str, limit: int) -> str:
    """The text up to the end of its `limit`-th word."""
    spans = list(islice(WORD.finditer(text), limit + 1))
    return text[: spans[limit - 1].end()] if len(spans) > limit else text.strip()
