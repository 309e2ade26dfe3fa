"""Whether a run's generated queries are good enough to index, and which of them are indexed."""

from finetune.training import holdout
from finetune.training.record import Training
from searchfit_core.pairs import Pairs
from searchfit_core.search.expansion import Expansion


def load_expansion(pairs: Pairs, training: Training) -> Expansion | None:
    """The generated queries that the model was trained on. Those that judge it stay out of the index."""
    if not training.query_share:
        return None
    queries, _ = holdout.split(holdout.with_documents(pairs, training.toxic_cutoff), training.held_out)
    queries = queries[queries["kind"] == "question"]
    texts = queries["passage_id"].map(pairs.asked_passages().set_index("id")["text"])
    return Expansion(queries["query"].groupby(texts).unique().map(list).to_dict(), training.query_share)
