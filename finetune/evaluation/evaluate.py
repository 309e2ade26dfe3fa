"""The evaluate stage for a retrieval model."""

import logging
from pathlib import Path

from finetune.evaluation.examples import extremes
from finetune.evaluation.metrics import summarise
from finetune.evaluation.recommendation import recommend
from finetune.evaluation.result import Evaluation, Systems
from finetune.evaluation.settings import EvaluateSettings
from finetune.evaluation.systems import LEXICAL_MODEL_WEIGHT, SYSTEMS, Runs, choose_weight
from finetune.evaluation.trials import (
    Trial,
    check_judgments,
    consensus_trial,
    held_out_judgments,
    judged_trial,
)
from finetune.evaluation.verdict import FEWEST_QUERIES, Evidence, verdict_without_labels
from finetune.retrieval.embedder import Encoder
from finetune.retrieval.ranking import Collection
from finetune.retrieval.reranker import Reranker
from finetune.training import holdout
from finetune.training.record import Training
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import Pairs
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search_system import BASE, EQUAL_WEIGHT, TUNED, SearchSystem

logger = logging.getLogger(__name__)

OWN_PASSAGE = "nDCG@10 for finding the passage that a held-out query was written for"


def evaluate_model(
    pairs: Pairs,
    training: Training,
    model: Path,
    real: Judgments | None,
    settings: EvaluateSettings,
    cache: Path,
    device: str,
) -> Evaluation:
    """Compare `model` with its base, on `real` queries if there are any and on held-out ones in any case."""
    warnings = (
        check_judgments(real, pairs.passages["doc_id"])
        if real
        else _judge_warnings(pairs, training, settings)
    )
    reranker = None if real else Reranker(settings.judge, "--judge", cache, device)
    collection = Collection(pairs.passages if real else pairs.sampled_passages(), pairs.language)
    encoders = {BASE: Encoder(training.base, cache, device), TUNED: Encoder(str(model), cache, device)}

    def trial(measure: str, judgments: Judgments) -> Trial:
        return Trial(
            measure, judgments.queries, judgments.qrels, Runs.search(judgments.queries, collection, encoders)
        )

    held_out = held_out_judgments(pairs, training)
    own = trial(OWN_PASSAGE, held_out) if held_out.queries else None
    if real:
        deciding = reported = trial("nDCG@10 on real queries", real)
        evidence = [deciding.evidence()]
        verdict = evidence[0].verdict()
        basis = f"It rests on {len(real.queries)} real queries and their judgments."
    elif own and reranker:
        deciding, reported = judged_trial(own, collection, reranker, settings.judge_queries), own
        agreed = consensus_trial(deciding, own.qrels, collection, encoders[BASE])
        evidence = [deciding.evidence(), agreed.evidence(), own.evidence()]
        verdict = verdict_without_labels(*evidence)
        basis = (
            f"It rests on no real queries: a model ({settings.judge}) graded the results of "
            f"{len(deciding.queries)} held-out queries. Pass --queries and --qrels for stronger evidence."
        )
    else:
        raise SearchfitError(
            "No query could be held out, so there is nothing to judge the model by. That takes at least "
            f"{holdout.FEWEST_DOCUMENTS} different documents. Add documents, or pass --queries and --qrels."
        )
    if len(deciding.queries) < FEWEST_QUERIES:
        warnings.append(f"Fewer than {FEWEST_QUERIES} queries cannot show a change either way.")
    for warning in warnings:
        logger.warning(warning)

    default = LEXICAL_MODEL_WEIGHT if training.lexical else EQUAL_WEIGHT
    weight, crossed = choose_weight(deciding.runs, deciding.score, default)

    chosen = SearchSystem.hybrid(TUNED, weight)

    def systems(of: Trial) -> Systems:
        runs = {system.name: of.runs.of(system) for system in (*SYSTEMS, chosen)}
        runs |= {chosen.name: crossed} if of is deciding else {}
        return {name: summarise(run, of.qrels) for name, run in runs.items()}

    untuned = deciding.score(deciding.runs.of(SearchSystem.hybrid(BASE)))
    hybrids = Evidence.of(deciding.measure, untuned, deciding.score(crossed)) if real else None
    change = deciding.score(deciding.runs[TUNED]) - deciding.score(deciding.runs[BASE])
    wins, losses = extremes(change, deciding.runs, deciding.queries, deciding.qrels, collection.documents)
    return Evaluation(
        verdict=verdict,
        judged_by="real" if real else "synthetic",
        basis=basis,
        recommendation=recommend(verdict, training.base, weight, hybrids),
        base=training.base,
        evidence=evidence,
        systems=systems(reported),
        synthetic_systems=systems(own) if own else {},
        neural_weight=weight,
        wins=wins,
        losses=losses,
        warnings=warnings,
    )


def _judge_warnings(pairs: Pairs, training: Training, settings: EvaluateSettings) -> list[str]:
    warnings = []
    if training.teacher == settings.judge:
        warnings.append("The judge also taught this model, so it favours it. Name another with --judge.")
    if pairs.language not in (None, "en") and settings.judge == EvaluateSettings().judge:
        warnings.append(
            f"The judge knows only English, and the corpus is in '{pairs.language}'. See --judge."
        )
    if (judged := len(pairs.sampled_passages())) < len(pairs.passages):
        warnings.append(
            f"--budget left {judged} of the {len(pairs.passages)} passages to judge on. The whole corpus "
            "may gain less, or lose: pass --queries and --qrels to measure it, or drop --budget."
        )
    return warnings
