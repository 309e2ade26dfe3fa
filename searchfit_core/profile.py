"""A corpus's language and the length of its passages, which choose models, stemmers and weights."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

import pandas as pd
import py3langid

LANGUAGE_SAMPLE, LENGTH_SAMPLE = 200, 40_000
LONG_WORDS = 100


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
    def of(cls, texts: pd.Series) -> "CorpusProfile":
        """Measure passages that are spread evenly over the corpus."""
        openings = (text[:500] for text in texts.iloc[:: max(1, len(texts) // LANGUAGE_SAMPLE)])
        languages = Counter(py3langid.classify(opening)[0] for opening in openings)
        lengths = (len(text.split()) for text in texts.iloc[:: len(texts) // LENGTH_SAMPLE + 1])
        return cls(languages.most_common(1)[0][0], float(median(lengths)))

    @property
    def has_long_passages(self) -> bool:
        """Whether they are more like abstracts and articles than like product names and questions."""
        return self.median_words >= LONG_WORDS
