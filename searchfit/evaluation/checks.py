"""Cheap checks for a harmful model. Training raises them even when it harms search, so only a fall counts."""

from dataclasses import replace

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from searchfit.evaluation.metrics import Qrels
from searchfit.evaluation.query_sets import QuerySet
from searchfit.evaluation.scoring import Testbed, Trial
from searchfit_core.search.keywords import rarity
from searchfit_core.search.local import LocalSearch
from searchfit_core.search.system import BASE, DEPTH

OWN_PASSAGE = "nDCG@10 for finding the passage that a held-out query was written for"
CONSENSUS = "nDCG@10 against the results that three untrained methods agree on"

AGREED = 10
# The weights of the three methods in the consensus.
NEURAL, KEYWORD, LATENT = 2.0, 1.0, 0.4
LATENT_DIMENSIONS = 200


def agreement(bed: Testbed, asked: QuerySet) -> Trial:
    """A query's own document is left out: it shares the query's wording, so any trained model finds it."""
    asked = replace(asked, hidden=asked.qrels)
    return bed.trial(CONSENSUS, replace(asked, qrels=consensus(asked, bed.search)), AGREED)


def consensus(asked: QuerySet, search: LocalSearch) -> Qrels:
    """For each query, the documents that the base, BM25 and latent semantic analysis together rank first."""
    texts, keywords = list(asked.queries.values()), search.collection.passage_keywords
    vectors, passages = search.encoder(BASE).for_search(texts, "query"), search.vectors(BASE)
    weights = normalize(keywords.weights)
    *_, topics = randomized_svd(weights, min(LATENT_DIMENSIONS, *weights.shape), n_iter=3, random_state=0)
    latent, term_topics = normalize(weights @ topics.T), topics.T * rarity(keywords.weights)[:, None]

    def z_scores(scores: np.ndarray) -> np.ndarray:
        return (scores - scores.mean(1, keepdims=True)) / (scores.std(1, keepdims=True) + 1e-6)

    def fused(rows: slice) -> np.ndarray:
        terms = keywords.terms(texts[rows])
        return (
            NEURAL * z_scores(vectors[rows] @ passages.T)
            + KEYWORD * z_scores(keywords.scores(terms))
            + LATENT * z_scores(terms @ term_topics @ latent.T)
        )

    return {
        query: dict.fromkeys([key for key in hits if key not in asked.hidden[query]][:AGREED], 1)
        for query, hits in zip(
            asked.queries, search.collection.by_passages(len(texts), fused, DEPTH), strict=True
        )
    }
