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
from searchfit.stages.real_queries import RealQueries, read_real_queries
from searchfit.stages.sources import optional_cluster
from searchfit.stages.systems import models_of
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from searchfit_core.files import model_identity, read_json, write_json
from searchfit_core.readers.judgments import Judgments
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from finetune.evaluation.result import Evaluation

logger = logging.getLogger(__name__)


def evaluate_anywhere(folder: RunFolder, options: Options, client: Any) -> Report:
    """With a cluster, a report that still holds is kept, and the cluster's figures join the result."""
    real = read_real_queries(options[EvaluateSettings])
    if not (cluster := optional_cluster(options, client)):
        return evaluate(folder, options, real)
    measured = _in_cluster(folder, options, cluster, real.judged)
    local = (
        read_report(folder) if folder.current("evaluate") and not real else evaluate(folder, options, real)
    )
    return replace(local, cluster=measured)


def evaluate(folder: RunFolder, options: Options, real: RealQueries) -> Report:
    labelled = HELD_OUT in folder.require_model()["outputs"]
    settings, compute = options[EvaluateSettings], options[ComputeSettings]
    if settings.table and not labelled:
        raise SearchfitError("--table is for a model trained on a labelled table. Use --queries and --qrels.")
    if real and labelled:
        raise SearchfitError("This model was trained on a labelled table. Judge it on another with --table.")
    if not labelled and _better_founded(folder, real):
        logger.info("The report on this model rests on better evidence than that, so it stands.")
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
            from finetune.evaluation.bench import Bench
            from finetune.evaluation.evaluate import evaluate_model

            record = Training(**training)
            whole = bool(real or record.held_out_queries)
            bench = Bench(pairs, record, models_of(folder), whole, folder.cache, compute.device)
            result = evaluate_model(bench, real.judged, real.log, settings)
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
        sources=[asdict(real), settings.judge_queries, named],
    )
    if (exported := folder.current("export")) and exported["inputs"]:
        try:
            exporting.renew(folder, folder)
        except SearchfitError as error:
            logger.warning("The export does not carry this verdict. %s", error)
    return read_report(folder)


def _better_founded(folder: RunFolder, real: RealQueries) -> bool:
    """Whether the report had judgments or a query log, and these queries are less than that."""
    if real.judged or not folder.current("evaluate"):
        return False
    given = any(folder.last_settings("evaluate").get(name) is not None for name in ("queries", "qrels"))
    return given and (not real or read_report(folder).judged_by == "real")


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
    from finetune.evaluation.query_sets import held_out_judgments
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
