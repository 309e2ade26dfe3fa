"""Whether a run's generated queries are good enough to learn from and to index, and which are indexed."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from finetune.training import holdout
from finetune.training.record import Training
from searchfit_core.pairs import GENERATED, Pairs
from searchfit_core.search.expansion import Expansion
from searchfit_core.search.keywords import KeywordIndex

QUERY_SHARE = 0.45
# A strong model's queries score 0.13 to 0.45 on the benchmark's sets, and flan-t5-small's 0.01 to 0.06.
LEAST_RELEVANCE = 0.1
# With few words to judge by, the score leans to that of a weak but useful generator.
PRIOR_RELEVANCE, PRIOR_WORDS = 0.15, 20
# Queries that only copy their passage's words have nothing to add to the index.
FEWEST_NEW_WORDS = 0.2
WORDS_AT_ONCE = 20_000


def relevance_of_new_words(
    texts: list[str], vectors: np.ndarray, queries: pd.DataFrame, language: str
) -> float:
    """How far the words that queries add to their passages are about those passages. Noise scores 0.

    For each word that a query has and its passage lacks, this is the cosine between the passage and the
    other passages that have the word, in their text or their queries. Whether a query finds its own passage
    says little, since a poor generator copies it and a good one uses words that the base may not know.

    Args:
        texts: The passages.
        vectors: Their vectors, by a model that these queries have not trained.
        queries: `query`, and the `row` of its passage.
        language: Of the stemmer.
    """
    words = (KeywordIndex([*texts, *queries["query"]], language).weights > 0).astype(np.float32).tocsr()
    own, places = words[: len(texts)], (queries["row"].to_numpy(), np.arange(len(queries)))
    owners = sparse.csr_array((np.ones(len(queries), np.float32), places), (len(texts), len(queries)))
    held = (own + owners @ words[len(texts) :]).sign()
    rows, columns = (held - own).nonzero()
    if len(rows) < FEWEST_NEW_WORDS * len(queries):
        return 0.0
    shared = np.flatnonzero(held.sum(axis=0)[columns] > 1)
    shared = shared[:: len(shared) // WORDS_AT_ONCE + 1]
    used, columns = np.unique(columns[shared], return_inverse=True)
    centred = normalize(vectors - vectors.mean(0))
    passages = centred[rows[shared]]
    others = (held[:, used].T @ centred)[columns] - passages
    total = (others * passages).sum(1) / np.linalg.norm(others, axis=1).clip(1e-6)
    return float((total.sum() + PRIOR_WORDS * PRIOR_RELEVANCE) / (len(shared) + PRIOR_WORDS))


def load_expansion(pairs: Pairs, training: Training) -> Expansion | None:
    """The generated queries that the model was trained on. Those that judge it stay out of the index."""
    if not training.query_share:
        return None
    queries, _ = holdout.of_run(pairs, training)
    queries = queries[queries["kind"] == GENERATED]
    texts = queries["passage_id"].map(pairs.asked_passages().set_index("id")["text"])
    return Expansion(queries["query"].groupby(texts).unique().map(list).to_dict(), training.query_share)
