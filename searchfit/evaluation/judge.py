"""Grades for search results without labels, from models that the training never consulted."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from searchfit.evaluation.metrics import Qrels, Run
from searchfit.evaluation.settings import ENGLISH_JUDGE, EvaluateSettings
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.models.reranker import Reranker
from searchfit_core.search.ranking import Collection

JUDGED_DEPTH = 5
TOP_GRADE = 100
BI_ENCODER_WEIGHT = 2.0
# A passage of the default size and its query about fill this.
JUDGED_TOKENS = 512
# About as many characters as a small bi-encoder reads.
WINDOW = 1100

MULTILINGUAL_JUDGE = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
# The first that is not the base joins that cross-encoder.
BI_ENCODERS = {
    ENGLISH_JUDGE: ("sentence-transformers/all-MiniLM-L6-v2", "ibm-granite/granite-embedding-30m-english"),
    MULTILINGUAL_JUDGE: ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",),
}


def judge_for(settings: EvaluateSettings, language: str | None) -> str:
    """The cross-encoder that was named, or else the default for the corpus's language."""
    return settings.judge or (ENGLISH_JUDGE if language in (None, "en") else MULTILINGUAL_JUDGE)


class Judge:
    """A cross-encoder and, beside a default one, a bi-encoder.

    The small default cross-encoders favour lexical matches, and a bi-encoder favours the untuned base. Their
    sum errs less than either.
    """

    def __init__(self, name: str, base: Encoder, cache: Path, device: str) -> None:
        self._base = base
        self._cross_encoder = Reranker(name, "--judge", cache, device, JUDGED_TOKENS)
        known = (Encoder(one, cache, device) for one in BI_ENCODERS.get(name, ()))
        self._bi_encoder = next((one for one in known if one.weights != base.weights), None)
        self.names = [name, self._bi_encoder.name] if self._bi_encoder else [name]

    def grade(self, queries: Mapping[str, str], runs: Iterable[Run], collection: Collection) -> Qrels:
        """Grade every document that any run ranks near the top, from 0 for a query's worst to TOP_GRADE."""
        pooled = {(query, key) for run in runs for query in run for key in islice(run[query], JUDGED_DEPTH)}
        grades: dict[str, dict[str, int]] = {query: {} for query in queries}
        if not pooled:  # Only keywords answer an identifier, and they may find nothing.
            return grades
        table = _matched_passages(sorted(pooled), queries, collection, self._base)
        texts = [queries[query] for query in table["query"]]
        passages = [collection.texts[row] for row in table["row"]]
        logits = self._cross_encoder.logits("Judging results", list(zip(texts, passages, strict=True)))
        table["score"] = _standardised(logits, table["query"])
        if self._bi_encoder:
            cosines = _best_cosines(self._bi_encoder, texts, passages)
            table["score"] += BI_ENCODER_WEIGHT * _standardised(cosines, table["query"])
        for query, pool in table.groupby("query"):
            scores = pool.groupby("document")["score"].max()
            scaled = TOP_GRADE * (scores - scores.min()) / (np.ptp(scores) or 1)
            grades[query] = scaled.round().astype(int).to_dict()
        return grades


def _matched_passages(
    pooled: list[tuple[str, str]], queries: Mapping[str, str], collection: Collection, base: Encoder
) -> pd.DataFrame:
    """For each query and document, the passage that matches best by vectors and the one by keywords."""
    vectors = dict(zip(queries, base.for_search(list(queries.values()), "query"), strict=True))
    passages = collection.vectors(base)
    matched = []
    for query, key in pooled:
        rows = collection.rows[key]
        best = {int((passages[rows] @ vectors[query]).argmax())}
        if len(rows) > 1:
            keywords = collection.passage_keywords
            best.add(int(keywords.scores(keywords.terms([queries[query]]))[0, rows].argmax()))
        matched += [(query, key, rows[one]) for one in sorted(best)]
    return pd.DataFrame(matched, columns=["query", "document", "row"])


def _best_cosines(model: Encoder, queries: list[str], passages: list[str]) -> np.ndarray:
    """Each query's cosine with the nearest of the equal parts that its passage is read in."""
    counts = [math.ceil(len(text) / WINDOW) or 1 for text in passages]
    parts = [
        text[len(text) * part // count : len(text) * (part + 1) // count]
        for text, count in zip(passages, counts, strict=True)
        for part in range(count)
    ]
    asked = model.for_search(queries, "query").repeat(counts, axis=0)
    return np.maximum.reduceat(
        np.vecdot(asked, model.for_search(parts, "document")), np.cumsum(counts) - counts
    )


def _standardised(scores: np.ndarray, queries: pd.Series) -> pd.Series:
    groups = pd.Series(scores).groupby(queries)
    return (scores - groups.transform("mean")) / (groups.transform("std", ddof=0) + 1e-6)
