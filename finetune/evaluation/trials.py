"""Putting queries to the search systems: real ones with their judgments, or held-out ones with a judge."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd
import torch

from finetune.evaluation import judge
from finetune.evaluation.metrics import Qrels, Run, per_query
from finetune.evaluation.systems import WEIGHTS, Runs
from finetune.evaluation.verdict import Evidence
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.fusion import Fusion
from finetune.retrieval.keywords import KeywordIndex
from finetune.retrieval.ranking import DEPTH, Collection
from finetune.retrieval.reranker import Reranker
from finetune.training import holdout
from finetune.training.record import Training
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.pairs import Pairs
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search_system import BASE, TUNED, SearchSystem

AGREED = 10


@dataclass(frozen=True)
class Trial:
    """Queries, what the systems found for them, and how a run of hits is scored."""

    measure: str
    queries: Mapping[str, str]
    qrels: Qrels
    runs: Runs
    scorer: Callable[[Run, Qrels], pd.Series] = per_query

    def score(self, run: Run) -> pd.Series:
        return self.scorer(run, self.qrels)

    def evidence(self) -> Evidence:
        return Evidence.of(self.measure, self.score(self.runs[BASE]), self.score(self.runs[TUNED]))


def held_out_judgments(pairs: Pairs, training: Training) -> Judgments:
    """Each held-out query, answered by the documents that it was written for. Questions come first."""
    _, held_out = holdout.split(holdout.with_documents(pairs, training.toxic_cutoff), training.held_out)
    owners = held_out.groupby("query")["doc_id"].agg(list)
    drawn = held_out["kind"].isin(["title", "sentence", "keywords"]).groupby(held_out["query"]).all()
    texts = sorted(owners.index, key=lambda text: (drawn[text], fingerprint(text)))
    queries = {str(number): text for number, text in enumerate(texts)}
    return Judgments(queries, {key: dict.fromkeys(owners[text], 1) for key, text in queries.items()})


def judged_trial(held_out: Trial, collection: Collection, reranker: Reranker, most: int) -> Trial:
    """The first held-out queries again, with the other documents that they find graded by the judge."""
    queries = dict(list(held_out.queries.items())[:most])
    runs = judge.without_own(held_out.runs, {key: held_out.qrels[key] for key in queries})
    pooled = [runs[BASE], runs[TUNED], *(runs.of(SearchSystem.hybrid(TUNED, weight)) for weight in WEIGHTS)]
    grades = judge.grade(reranker, queries, collection.documents, pooled)
    measure = f"nDCG@{judge.JUDGED_DEPTH} of the other documents found, graded by the judge"
    return Trial(measure, queries, grades, runs, judge.judged_score)


def consensus_trial(judged: Trial, own: Qrels, collection: Collection, base: Encoder) -> Trial:
    """The judged queries again, answered by the ten other documents that untrained methods agree on."""
    texts = list(judged.queries.values())
    vectors = torch.from_numpy(base.for_search(texts, "query"))
    keywords = KeywordIndex(collection.texts, collection.language)
    fused = Fusion(base.for_search(collection.texts, "document"), keywords)
    ranked = collection.by_passages(
        len(texts), lambda rows: fused.scores(texts[rows], vectors[rows]).numpy(), DEPTH
    )
    qrels = {
        query: dict.fromkeys([key for key in hits if key not in own[query]][:AGREED], 1)
        for query, hits in zip(judged.queries, ranked, strict=True)
    }
    return Trial(
        "nDCG@10 against what the base, BM25 and LSA find together", judged.queries, qrels, judged.runs
    )


def check_judgments(judgments: Judgments, doc_ids: pd.Series) -> list[str]:
    """Refuse judgments that are about some other corpus, and describe a partial mismatch."""
    relevant = {key for grades in judgments.qrels.values() for key, grade in grades.items() if grade > 0}
    missing = sorted(relevant - set(doc_ids))
    if len(missing) == len(relevant):
        raise SearchfitError(
            "No relevant document in --qrels is in the corpus. "
            f"The judgments name ids such as {missing[:3]}, and "
            f"the corpus has ids such as {doc_ids[:3].tolist()}. Choose the matching field with --id-field."
        )
    if not missing:
        return []
    return [
        f"{len(missing)} of {len(relevant)} relevant documents are not in the corpus, such as {missing[:3]}."
    ]
