"""Queries that say nothing about their passage."""

import re

import pandas as pd

from searchfit_core.corpus.vocabulary import STOP_WORDS
from searchfit_core.corpus.words import words
from searchfit_core.pairs import GENERATED

# What an exam question says about any text.
EXAM_WORDS = STOP_WORDS["en"] | frozenset(
    """according answer article author authors based best called conclusion describe described describes
    discussed document example false first following given idea information kind last likely made main mainly
    many may mean mentioned much name new one paper paragraph part passage point probably problem purpose
    question reason research result results second sentence source statement story study subject summary term
    text thing title topic true two type types use used word would writer written""".split()  # noqa: SIM905
)
THE_TEXT = re.compile(r"\b(the|this) (text|passage|paragraph|article|author|writer|story|following)\b", re.I)
MOST_DOCUMENTS = 5


def drop_reasons(queries: pd.DataFrame, passages: pd.DataFrame) -> pd.Series:
    """For each query (with its passage's `row`): "generic", "shared" or "".

    A generic question could be asked of any text. A shared query is boilerplate that was cut from the text of
    many documents. A generated query is never that: "garden hose" rightly belongs to many products.
    """
    generated = queries["kind"] == GENERATED
    cut = queries[~generated]
    rows = cut["row"].to_numpy(int)
    owners = pd.DataFrame(
        {column: pd.factorize(passages[column])[0][rows] for column in ("doc_id", "text")}, index=cut.index
    )
    shared = owners.groupby(cut["query"].str.lower()).transform("nunique").min(axis=1) > MOST_DOCUMENTS
    reasons = pd.Series("", index=queries.index, dtype=str)
    reasons[cut.index[shared]] = "shared"
    return reasons.mask(generated & queries["query"].map(is_generic).astype(bool), "generic")


def is_generic(question: str) -> bool:
    """Whether it refers to "the text" and names no subject. It need share no word with its passage."""
    return bool(THE_TEXT.search(question)) and EXAM_WORDS.issuperset(words(question))
