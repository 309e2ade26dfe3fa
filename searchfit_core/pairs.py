"""Queries with their passages: what generation makes and training reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

PASSAGE_COLUMNS = ["id", "doc_id", "title", "text"]
QUERY_COLUMNS = ["query", "passage_id", "kind", "toxicity", "probability", "dropped"]
NEGATIVE_COLUMNS = ["query", "passage_id"]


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

    @property
    def language(self) -> str | None:
        """The corpus's language code, where generation found one."""
        return self.manifest.get("corpus_language")

    def asked_passages(self) -> pd.DataFrame:
        """The passages that a query or a negative names. In a large corpus they are few."""
        named = pd.concat([self.queries["passage_id"], self.negatives["passage_id"]])
        return self.passages[self.passages["id"].isin(named.unique())]

    def sampled_passages(self) -> pd.DataFrame:
        """The passages to encode and judge on: all, or those of the documents that a time budget allowed."""
        if not self.manifest.get("sampled"):
            return self.passages
        asked = self.asked_passages()["doc_id"]
        return self.passages[self.passages["doc_id"].isin(asked)].reset_index(drop=True)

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
