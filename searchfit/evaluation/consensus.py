"""A check on the judge: whether a model still finds what the untrained methods agree on."""

from dataclasses import replace

from searchfit.evaluation.trials import Trial
from searchfit_core.models.cached_encoder import Encoder
from searchfit_core.search.fusion import Fusion
from searchfit_core.search.ranking import DEPTH, Collection

AGREED = 10


def consensus_trial(judged: Trial, collection: Collection, base: Encoder) -> Trial:
    """The judged queries again, answered by the ten documents that the base, BM25 and LSA rank first."""
    texts = list(judged.queries.values())
    vectors = base.for_search(texts, "query")
    passages = collection.vectors(base)
    fused = Fusion(passages, collection.passage_keywords)
    ranked = collection.by_passages(len(texts), lambda rows: fused.scores(texts[rows], vectors[rows]), DEPTH)
    qrels = {
        query: dict.fromkeys([key for key in hits if key not in judged.hidden[query]][:AGREED], 1)
        for query, hits in zip(judged.queries, ranked, strict=True)
    }
    measure = "nDCG@10 against the results that three untrained methods agree on"
    return replace(judged, measure=measure, qrels=qrels, depth=AGREED)
