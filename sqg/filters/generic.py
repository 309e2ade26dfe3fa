"""Queries that say nothing about their passage."""

import pandas as pd

from searchfit_core.corpus.vocabulary import STOP_WORDS, Vocabulary
from searchfit_core.corpus.words import words

# What an exam question says about any text. Such a word does not tie a question to its passage.
EXAM_WORDS = STOP_WORDS["en"] | frozenset(
    """according answer article author authors based best called conclusion describe described describes
    discussed document example false first following given idea information kind last likely made main mainly
    many may mean mentioned much name new one paper paragraph part passage point probably problem purpose
    question reason research result results second sentence source statement story study subject summary term
    text thing title topic true two type types use used word would writer written""".split()  # noqa: SIM905
)
# Words match on their first letters, which stands in for stemming in any language.
STEM_LETTERS = 5
MOST_DOCUMENTS = 5


def drop_reasons(queries: pd.DataFrame, passages: pd.DataFrame, vocabulary: Vocabulary) -> pd.Series:
    """For each query (with its passage's `row`): "generic", "shared" or "".

    A generic question has no telling word of its passage. A shared query, such as a line of boilerplate,
    belongs to many different documents.
    """
    texts = passages["text"].tolist()
    generic = [
        kind == "question" and not names_something(query, texts[row], vocabulary)
        for query, kind, row in zip(queries["query"], queries["kind"], queries["row"], strict=True)
    ]
    rows = queries["row"].to_numpy(int)
    owners = pd.DataFrame({column: pd.factorize(passages[column])[0][rows] for column in ("doc_id", "text")})
    shared = owners.groupby(queries["query"].str.lower()).transform("nunique").min(axis=1) > MOST_DOCUMENTS
    reasons = pd.Series("", index=queries.index, dtype=str)
    return reasons.mask(shared, "shared").mask(pd.Series(generic, dtype=bool), "generic")


def names_something(question: str, passage: str, vocabulary: Vocabulary) -> bool:
    passage = passage.lower()
    return any(
        word not in EXAM_WORDS and vocabulary.is_telling(word) and word[:STEM_LETTERS] in passage
        for word in words(question)
    )
