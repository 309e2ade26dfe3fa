"""The queries that a model is judged on. None of them took part in its training."""

from collections.abc import Mapping, Sequence
from itertools import islice

import pandas as pd

from finetune.training import holdout
from finetune.training.record import Training
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.pairs import Pairs
from searchfit_core.readers.judgments import Judgments

CUT_FROM_THE_TEXT = ("title", "sentence", "keywords")


def held_out_judgments(pairs: Pairs, training: Training, *, only_questions: bool = False) -> Judgments:
    """Each query of a held-out document, answered by the documents that it was written for."""
    _, held_out = holdout.split(holdout.with_documents(pairs, training.toxic_cutoff), training.held_out)
    held_out = held_out[~held_out["query"].isin(training.held_out_queries)]
    if only_questions:
        held_out = held_out[~held_out["kind"].isin(CUT_FROM_THE_TEXT)]
    return numbered(held_out.groupby("query")["doc_id"].agg(list).to_dict())


def numbered(answers: Mapping[str, Sequence[str]]) -> Judgments:
    """Judgments from each query's text and its relevant documents, in an order that is as good as random."""
    queries = {str(number): text for number, text in enumerate(sorted(answers, key=fingerprint))}
    return Judgments(queries, {key: dict.fromkeys(answers[text], 1) for key, text in queries.items()})


def first(judgments: Judgments, count: int) -> Judgments:
    queries = dict(islice(judgments.queries.items(), count))
    return Judgments(queries, {key: judgments.qrels[key] for key in queries})


def check_judgments(judgments: Judgments, doc_ids: pd.Series) -> list[str]:
    """Refuse judgments that are about some other corpus, and describe a partial mismatch."""
    relevant = {key for grades in judgments.qrels.values() for key, grade in grades.items() if grade > 0}
    missing = sorted(relevant - set(doc_ids[doc_ids.isin(relevant)]))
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
