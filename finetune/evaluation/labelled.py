"""The evaluate stage for a model that was trained on a labelled table."""

from pathlib import Path

from finetune.evaluation.metrics import Interval
from finetune.evaluation.result import Evaluation
from finetune.evaluation.verdict import Evidence
from finetune.labels.evaluation import evaluate_labelled
from searchfit_core.settings import ComputeSettings

RECOMMENDATIONS = {
    "better": "Use the tuned model.",
    "same": "The evidence does not tell the tuned model from {base}. More labelled rows might.",
    "worse": "Do not use the tuned model. Keep {base}.",
}


def evaluate_on_labels(
    model: Path, held_out: Path, base: str, compute: ComputeSettings, table: Path | None
) -> Evaluation:
    found = evaluate_labelled(model, held_out, compute, table)
    headline, systems = found["headline"], found["systems"]
    scores = systems["base"][headline], systems["tuned"][headline]
    evidence = Evidence(headline, found["rows"], *scores, Interval(**found["difference"]))
    source = (
        table.name if table else "the table that were kept from training and from choosing the checkpoint"
    )
    return Evaluation(
        verdict=evidence.verdict(),
        judged_by="real",
        basis=f"It rests on {found['rows']:,} labelled rows of {source}.",
        recommendation=RECOMMENDATIONS[evidence.verdict()].format(base=base),
        base=base,
        evidence=[evidence],
        systems=systems,
    )
