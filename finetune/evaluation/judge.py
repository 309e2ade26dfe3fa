"""Judgments for held-out queries, from a cross-encoder that the training never consulted.

A query's own passage is left out. It shares the query's wording, so any trained model finds it; what
tells models apart on real queries is which other documents they put first.
"""

from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np
import pandas as pd

from finetune.evaluation.metrics import Qrels, Run, per_query
from finetune.evaluation.systems import Runs
from finetune.retrieval.reranker import Reranker

JUDGED_DEPTH = 5
TOP_GRADE = 100


def without_own(runs: Runs, own: Qrels) -> Runs:
    """The hits for the queries in `own`, less the documents that those queries were written for."""

    def others(run: Run) -> Run:
        return {query: {key: run[query][key] for key in run[query] if key not in own[query]} for query in own}

    return Runs({name: others(run) for name, run in runs.items()})


def grade(
    judge: Reranker, queries: Mapping[str, str], documents: Mapping[str, str], runs: Iterable[Run]
) -> Qrels:
    """Grade every document that any run ranks near the top, from 0 for a query's worst to TOP_GRADE."""
    pooled = sorted(
        {(query, key) for run in runs for query in run for key in islice(run[query], JUDGED_DEPTH)}
    )
    logits = judge.logits("Judging results", [(queries[query], documents[key]) for query, key in pooled])
    table = pd.DataFrame(pooled, columns=["query", "document"]).assign(logit=logits)
    grades: dict[str, dict[str, int]] = {query: {} for query in queries}
    for query, pool in table.groupby("query"):
        scaled = (pool["logit"] - pool["logit"].min()) / (np.ptp(pool["logit"]) or 1)
        grades[query] = dict(
            zip(pool["document"], (TOP_GRADE * scaled).round().astype(int).tolist(), strict=True)
        )
    return grades


def judged_score(run: Run, grades: Qrels) -> pd.Series:
    return per_query(run, grades, "ndcg", JUDGED_DEPTH)
