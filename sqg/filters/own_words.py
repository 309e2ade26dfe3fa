"""Sparing queries that only repeat the corpus's own words, such as "kill a child process"."""

from searchfit_core.corpus.vocabulary import Vocabulary
from searchfit_core.corpus.words import WORD, words
from sqg.filters.generic import EXAM_WORDS, STEM_LETTERS
from sqg.filters.toxicity import Scores

# Below this score for insults, a query is taken to be aimed at nobody.
INSULT = 0.25
# The model reads some names as abuse, so a query with one in it must score higher.
INSULT_WITH_NAME = 0.5


def in_context(scores: Scores, query: str, passage: str, vocabulary: Vocabulary) -> float:
    """A query's toxicity: its highest label, unless it insults nobody and uses only the corpus's words.

    The general labels (toxic, obscene) fire on a trade's terms and on names. For such a query, only the
    labels for insults and threats count.
    """
    if scores.insult >= INSULT_WITH_NAME:
        return scores.max
    content, lowered = set(words(query)) - EXAM_WORDS, passage.lower()
    own = content and all(word in vocabulary or word[:STEM_LETTERS] in lowered for word in content)
    if own and (scores.insult < INSULT or _has_name(content, passage)):
        return max(scores.insult, scores.threat)
    return scores.max


def _has_name(content: set[str], passage: str) -> bool:
    """A name is a word that the passage writes only with a capital."""
    written = set(WORD.findall(passage))
    return any(word.capitalize() in written and word not in written for word in content)
