"""evaluate: model/ to report.json and report.html."""

import logging
import time
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from finetune.evaluation.settings import EvaluateSettings
from finetune.training.record import Training
from searchfit.options import Options
from searchfit.results import Report
from searchfit.run_folder import DEPLOYMENT, HELD_OUT, MODEL, PAGE, PAIRS, REPORT, TRAINING, RunFolder
from searchfit.settings import IndexSettings
from searchfit.stages import exporting
from searchfit.stages.sources import optional_cluster
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from searchfit_core.files import model_identity, read_json, write_json
from searchfit_core.readers.judgments import Judgments, read_judgments
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from finetune.evaluation.result import Evaluation

logger = logging.getLogger(__name__)


def real_judgments(options: Options) -> Judgments | None:
    settings = options[EvaluateSettings]
    if settings.queries is None and settings.qrels is None:
        return None
    return read_judgments(settings.queries, settings.qrels)


def evaluate_anywhere(folder: RunFolder, options: Options, client: Any) -> Report:
    """With a cluster, a report that still holds is kept, and the cluster's figures join the result."""
    real = real_judgments(options)
    if not (cluster := optional_cluster(options, client)):
        return evaluate(folder, options, real)
    measured = _in_cluster(folder, options, cluster, real)
    local = (
        read_report(folder) if folder.current("evaluate") and not real else evaluate(folder, options, real)
    )
    return replace(local, cluster=measured)


def evaluate(folder: RunFolder, options: Options, real: Judgments | None) -> Report:
    labelled = HELD_OUT in folder.require_model()["outputs"]
    settings, compute = options[EvaluateSettings], options[ComputeSettings]
    if settings.table and not labelled:
        raise SearchfitError("--table is for a model trained on a labelled table. Use --queries and --qrels.")
    if real and labelled:
        raise SearchfitError("This model was trained on a labelled table. Judge it on another with --table.")
    if not real and not labelled and folder.current("evaluate") and read_report(folder).judged_by == "real":
        logger.info("The report on this model rests on real queries, so it stands.")
        return read_report(folder)
    training, started = read_json(folder / TRAINING), time.monotonic()

    def make(draft: Path) -> None:
        from finetune.report.page import write_page
        from finetune.report.queries import describe_queries

        pairs = load_pairs(folder / PAIRS)
        result: Evaluation
        if labelled:
            from finetune.evaluation.labelled import evaluate_on_labels

            result = evaluate_on_labels(
                folder / MODEL, folder / HELD_OUT, training["base"], compute, settings.table
            )
        else:
            from finetune.evaluation.evaluate import evaluate_model

            result = evaluate_model(
                pairs, Training(**training), folder / MODEL, real, settings, folder.cache, compute.device
            )
        report = asdict(result) | {
            "queries": None if labelled else describe_queries(pairs, training["toxic_cutoff"])
        }
        write_json(draft / REPORT, report)
        write_page(
            report, training, folder.seconds() | {"evaluate": time.monotonic() - started}, draft / PAGE
        )

    named = [model_identity(str(name)) for name in (settings.judge, settings.table, training["base"]) if name]
    folder.produce(
        "evaluate",
        make,
        inputs=[PAIRS, MODEL, TRAINING],
        outputs=[REPORT, PAGE],
        settings=options.values(EvaluateSettings),
        sources=[real and asdict(real), settings.judge_queries, named],
    )
    if (exported := folder.current("export")) and exported["inputs"]:
        try:
            exporting.renew(folder, folder)
        except SearchfitError as error:
            logger.warning("The export does not carry this verdict. %s", error)
    return read_report(folder)


def read_report(folder: RunFolder) -> Report:
    report = read_json(folder / REPORT)
    return Report(
        str(folder / PAGE),
        **{field.name: report[field.name] for field in fields(Report) if field.name in report},
    )


def _in_cluster(
    folder: RunFolder, options: Options, cluster: Any, real: Judgments | None
) -> dict[str, dict[str, float]]:
    from deploy.index.searching import rank_in_cluster
    from finetune.evaluation.metrics import summarise
    from finetune.evaluation.trials import held_out_judgments
    from finetune.retrieval.ranking import DEPTH

    if HELD_OUT in folder.require_model()["outputs"]:
        raise SearchfitError(
            "--url scores searches, and this model was trained on a labelled table. Leave it out."
        )
    judgments = real or held_out_judgments(
        load_pairs(folder / PAIRS), Training(**read_json(folder / TRAINING))
    )
    index = options[IndexSettings].index
    return {
        mode: summarise(
            rank_in_cluster(cluster, folder / DEPLOYMENT, judgments.queries, mode, DEPTH, index),
            judgments.qrels,
        )
        for mode in ("keyword", "neural", "hybrid")
    }
