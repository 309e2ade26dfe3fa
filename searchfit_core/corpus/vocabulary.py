"""How much each word tells about a passage."""

import math
from collections import Counter
from collections.abc import Sequence

from bm25s import stopwords

from searchfit_core.corpus.words import words

STOP_WORDS = {
    "en": frozenset(stopwords.STOPWORDS_EN_PLUS),
    "de": frozenset(stopwords.STOPWORDS_GERMAN),
    "es": frozenset(stopwords.STOPWORDS_SPANISH),
    "fr": frozenset(stopwords.STOPWORDS_FRENCH),
    "it": frozenset(stopwords.STOPWORDS_ITALIAN),
    "nl": frozenset(stopwords.STOPWORDS_DUTCH),
    "no": frozenset(stopwords.STOPWORDS_NORWEGIAN),
    "pt": frozenset(stopwords.STOPWORDS_PORTUGUESE),
    "ru": frozenset(stopwords.STOPWORDS_RUSSIAN),
    "sv": frozenset(stopwords.STOPWORDS_SWEDISH),
    "zh": frozenset(stopwords.STOPWORDS_CHINESE),
}

COUNTED_PASSAGES = 20_000
# In fewer passages than this, being in most of them says little about a word.
ENOUGH_PASSAGES = 50


class Vocabulary:
    """How rare each word is in a corpus, counted over a bounded share of it."""

    def __init__(self, texts: Sequence[str], language: str) -> None:
        counted = texts[:: math.ceil(len(texts) / COUNTED_PASSAGES)]
        self._total = len(counted)
        self._passages_with = Counter(word for text in counted for word in set(words(text)))
        self._stop_words = STOP_WORDS.get(language, frozenset())

    def __contains__(self, word: str) -> bool:
        return word in self._passages_with

    def rarity(self, word: str) -> float:
        """Inverse document frequency. Always positive."""
        return math.log(1 + self._total / (1 + self._passages_with[word]))

    def is_telling(self, word: str) -> bool:
        """Whether the word could set one passage apart from the others."""
        everywhere = self._passages_with[word] > max(self._total / 2, ENOUGH_PASSAGES)
        lone_letter = len(word) == 1 and word.isascii()
        return not (everywhere or lone_letter or word in self._stop_words)
