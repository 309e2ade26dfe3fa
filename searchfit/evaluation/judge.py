"""Which passages a judge reads, and the small judge: two models that training never consulted."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from searchfit.evaluation.metrics import Qrels, Run
from searchfit_core.files import model_identity
from searchfit_core.models.cached_encoder import Encoder, Reranker
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.system import BASE

JUDGED_DEPTH = 5
TOP_GRADE = 100
BI_ENCODER_WEIGHT = 2.0
# A passage of the default size and its query about fill this.
JUDGED_TOKENS = 512
# About as many characters as a small bi-encoder reads.
WINDOW = 1100

ENGLISH_JUDGE = "cross-encoder/ms-marco-MiniLM-L6-v2"
MULTILINGUAL_JUDGE = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
# The first that is not the base joins that cross-encoder.
BI_ENCODERS = {
    ENGLISH_JUDGE: ("sentence-transformers/all-MiniLM-L6-v2", "ibm-granite/granite-embedding-30m-english"),
    MULTILINGUAL_JUDGE: ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",),
}


def judge_for(named: str | None, language: str | None) -> str:
    """The cross-encoder that was named, or else the default for the corpus's language."""
    return named or (ENGLISH_JUDGE if language in (None, "en") else MULTILINGUAL_JUDGE)


def load_judge(name: str, cache: Path, device: str) -> Reranker:
    """The cross-encoder. `run` loads it first to check it, so the last one is kept."""
    return _cross_encoder(name, model_identity(name), cache, device)


@lru_cache(maxsize=1)
def _cross_encoder(name: str, _identity: str, cache: Path, device: str) -> Reranker:
    return Reranker(name, "--judge", cache, device, JUDGED_TOKENS)


class Judge(Protocol):
    names: list[str]

    def grade(self, queries: Mapping[str, str], runs: Iterable[Run]) -> Qrels:
        """Grade every document that any run ranks near the top. A query that is left out is no evidence."""


class SmallJudge:
    """A cross-encoder and, beside a default one, a bi-encoder.

    The small default cross-encoders favour lexical matches, and a bi-encoder favours the untuned base. Their
    sum errs less than either.
    """

    def __init__(self, name: str, search: LocalSearch) -> None:
        self._search, base = search, search.encoder(BASE)
        self._cross_encoder = load_judge(name, base.cache, base.device)
        known = (Encoder(one, base.cache, base.device) for one in BI_ENCODERS.get(name, ()))
        self._bi_encoder = next((one for one in known if one.weights != base.weights), None)
        self.names = [name, self._bi_encoder.name] if self._bi_encoder else [name]

    def grade(self, queries: Mapping[str, str], runs: Iterable[Run]) -> Qrels:
        """From 0 for a query's worst hit to TOP_GRADE for its best."""
        table = pooled_passages(queries, runs, self._search)
        grades: Qrels = {query: {} for query in queries}
        if table.empty:  # Only keywords answer an identifier, and they may find nothing.
            return grades
        texts = [queries[query] for query in table["query"]]
        passages = [self._search.collection.texts[row] for row in table["row"]]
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


def pooled_passages(queries: Mapping[str, str], runs: Iterable[Run], search: LocalSearch) -> pd.DataFrame:
    """For each query and top hit, the passage that matches best by vectors and the one by keywords."""
    pooled = {(query, key) for run in runs for query in run for key in islice(run[query], JUDGED_DEPTH)}
    vectors = dict(
        zip(queries, search.encoder(BASE).for_search(list(queries.values()), "query"), strict=True)
    )
    collection, passages = search.collection, search.vectors(BASE)
    matched = []
    for query, key in sorted(pooled):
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
