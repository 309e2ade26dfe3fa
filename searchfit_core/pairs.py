"""Queries with their passages, which generation makes and training reads, and the profile of their corpus."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

import pandas as pd
import py3langid

LANGUAGE_SAMPLE, LENGTH_SAMPLE = 200, 40_000
LONG_WORDS = 100
# Calls, assignments and the ends of statements. Source code has 0.16 to 0.56 of them a word, a manual with
# many examples 0.03, and prose none.
_SYNTAX, SYNTAX_PER_WORD = re.compile(r"\w\(|\s[-+*/|&!=<>:]?=\s|[;{]$|->|::", re.MULTILINE), 0.1
GENERATED = "question"
"""The kind of every query that a generator wrote."""
SPARE = "spare"
"""Why a text query is left out when training has enough of them."""
PASSAGE_COLUMNS = ["id", "doc_id", "title", "text"]
QUERY_COLUMNS = ["query", "passage_id", "kind", "toxicity", "probability", "dropped"]
NEGATIVE_COLUMNS = ["query", "passage_id"]


@dataclass(frozen=True)
class CorpusProfile:
    """What is measured once about a corpus, and stored with its pairs.

    Attributes:
        language: The ISO 639 code of the commonest language.
        median_words: The number of words in the median passage.
    """

    language: str
    median_words: float

    @classmethod
    def of(cls, texts: pd.Series, language: str | None = None) -> "CorpusProfile":
        """Measure passages that are spread evenly over the corpus, whose language may be known already."""
        if not language:
            openings = (text[:500] for text in texts.iloc[:: max(1, len(texts) // LANGUAGE_SAMPLE)])
            language = Counter(py3langid.classify(opening)[0] for opening in openings).most_common(1)[0][0]
        lengths = (len(text.split()) for text in texts.iloc[:: len(texts) // LENGTH_SAMPLE + 1])
        return cls(language, float(median(lengths)))

    @property
    def has_long_passages(self) -> bool:
        """Whether they are more like abstracts and articles than like product names and questions."""
        return self.median_words >= LONG_WORDS


class Query(NamedTuple):
    """A query as a generator gives it."""

    query: str
    kind: str = GENERATED
    probability: float = float("nan")


@dataclass(frozen=True)
class Pairs:
    """A whole corpus and the queries written for it.

    Attributes:
        passages: One row a passage, with or without queries. `text` is all that is embedded, and begins
            with `title` where there is one; `title` is "" otherwise. `doc_id` names the source document.
        queries: One row a query, dropped ones included. `toxicity` and `probability` are NaN where
            nothing gave them. `dropped` names the filter that removed the query, or is "". Toxicity
            never sets it, so that the cutoff can change later.
        manifest: How they were made. `toxic_cutoff` is None when the filter was off.
        negatives: Hard negatives that the source gave: a query, and a passage that it must not find.
    """

    passages: pd.DataFrame
    queries: pd.DataFrame
    manifest: dict[str, Any] = field(default_factory=dict)
    negatives: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=NEGATIVE_COLUMNS, dtype=str))

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Pairs":
        """A corpus with no queries, its texts numbered from 0."""
        rows = [(str(number), str(number), "", text) for number, text in enumerate(texts)]
        return cls(pd.DataFrame(rows, columns=PASSAGE_COLUMNS), pd.DataFrame(columns=QUERY_COLUMNS))

    @cached_property
    def profile(self) -> CorpusProfile:
        """The profile in the manifest. What a table or an older archive does not record is measured."""
        language, words = self.manifest.get("corpus_language"), self.manifest.get("median_words")
        if language and words is not None:
            return CorpusProfile(language, words)
        return CorpusProfile.of(self.passages["text"], language)

    @property
    def language(self) -> str:
        return self.profile.language

    @cached_property
    def is_source_code(self) -> bool:
        """Whether most passages are. People describe what code does in other words than it holds."""
        texts = self.passages["text"].iloc[:: max(1, len(self.passages) // LANGUAGE_SAMPLE)]
        return (
            median(len(_SYNTAX.findall(text)) > SYNTAX_PER_WORD * len(text.split()) for text in texts) > 0.5
        )

    def with_profile(self, profile: CorpusProfile) -> "Pairs":
        """These pairs, with the profile recorded in their manifest."""
        recorded = {"corpus_language": profile.language, "median_words": profile.median_words}
        return replace(self, manifest=self.manifest | recorded)

    def asked_passages(self) -> pd.DataFrame:
        """The passages that a query or a negative names. In a large corpus they are few."""
        named = pd.concat([self.queries["passage_id"], self.negatives["passage_id"]])
        return self.passages[self.passages["id"].isin(named.unique())]

    def cutoff(self, toxic_cutoff: float | None = None) -> float | None:
        """This cutoff or else the recorded one. None if the queries were never scored."""
        recorded = self.manifest.get("toxic_cutoff")
        return recorded if toxic_cutoff is None or recorded is None else toxic_cutoff

    def drop_reasons(self, toxic_cutoff: float | None = None) -> pd.Series:
        """Why each query is left out ("" if it is kept), at this cutoff or else the recorded one."""
        cutoff = self.cutoff(toxic_cutoff)
        if cutoff is None:
            return self.queries["dropped"]
        return self.queries["dropped"].mask(self.queries["toxicity"] > cutoff, "toxic")

    def kept(self, toxic_cutoff: float | None = None) -> pd.DataFrame:
        """The queries that pass every filter."""
        return self.queries[self.drop_reasons(toxic_cutoff) == ""]

    def without_queries(self, toxic_cutoff: float | None = None) -> pd.Series:
        """The ids of the passages that have no query left, not even a spare one."""
        left = self.queries["passage_id"][self.drop_reasons(toxic_cutoff).isin(["", SPARE])]
        return self.passages["id"][~self.passages["id"].isin(left.unique())]
