"""evaluate: model/ to report.json and report.html."""

import logging
import time
import uuid
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from finetune.training.record import Training
from searchfit.evaluation.settings import EvaluateSettings
from searchfit.options import Options
from searchfit.results import Report
from searchfit.run_folder import (
    DEPLOYMENT,
    HELD_OUT,
    MODEL,
    PAGE,
    PAIRS,
    REPORT,
    TRAINING,
    WORKBENCH,
    RunFolder,
)
from searchfit.settings import IndexSettings
from searchfit.stages import exporting
from searchfit.stages.existing import comparable, existing_search, given_query
from searchfit.stages.real_queries import RealQueries, read_real_queries
from searchfit.stages.sources import optional_cluster
from searchfit.stages.systems import models_of
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from searchfit_core.files import model_identity, read_json, write_json
from searchfit_core.readers.judgments import Judgments
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from deploy.query.existing import Existing
    from searchfit.evaluation.result import Evaluation

logger = logging.getLogger(__name__)

QUERY_SETTINGS = ("queries", "qrels")
LAST_QUERIES = "real-queries.json"


def evaluate_anywhere(folder: RunFolder, options: Options, client: Any) -> Report:
    """With a cluster, the report takes in the search that it has now, and is otherwise kept if it holds."""
    cluster, current = optional_cluster(options, client), given_query(options)
    real = read_real_queries(options[EvaluateSettings], cluster)
    if not cluster:
        if current:
            raise SearchfitError("--current-query needs --url, the cluster that answers it.")
        return evaluate(folder, options, real)
    if HELD_OUT in folder.require_model()["outputs"]:
        raise SearchfitError(
            "--url scores searches, and this model was trained on a labelled table. Leave it out."
        )
    from deploy.query.searching import last_alias

    index = options[IndexSettings].index or (current.index if current else None)
    name = last_alias(cluster, folder / DEPLOYMENT, index) or index
    if current and not name:
        raise SearchfitError("--current-query needs --index, the index or alias that it searches.")
    existing = existing_search(cluster, name, None, current, folder)
    measured = {}
    if not existing or existing.live:
        measured = _in_cluster(folder, cluster, existing.target if existing else name, real.judged)
    report = evaluate(folder, options, real, comparable(existing, folder), again=True)
    return replace(report, cluster=measured)


def evaluate_again(folder: RunFolder, existing: "Existing | None", device: str = "auto") -> Report:
    """With the last evaluation's settings and queries."""
    return evaluate(
        folder, Options([ComputeSettings], {"device": device}), RealQueries(), existing, again=True
    )


def evaluate(
    folder: RunFolder,
    options: Options,
    real: RealQueries,
    existing: "Existing | None" = None,
    *,
    again: bool = False,
) -> Report:
    """`again` goes on from the last evaluation's settings and queries, where none are given."""
    labelled = HELD_OUT in folder.require_model()["outputs"]
    if options[EvaluateSettings].table and not labelled:
        raise SearchfitError("--table is for a model trained on a labelled table. Use --queries and --qrels.")
    if real and labelled:
        raise SearchfitError("This model was trained on a labelled table. Judge it on another with --table.")
    if not (terms := _terms(folder, options, real, again=again, compares=existing is not None)):
        return read_report(folder)
    options, real = terms
    settings, compute = options[EvaluateSettings], options[ComputeSettings]
    training, started = read_json(folder / TRAINING), time.monotonic()

    def make(draft: Path) -> None:
        from searchfit.report.page import write_page
        from searchfit.report.queries import describe_queries

        pairs = load_pairs(folder / PAIRS)
        result: Evaluation
        if labelled:
            from searchfit.evaluation.labelled import evaluate_on_labels

            result = evaluate_on_labels(
                folder / MODEL, folder / HELD_OUT, training["base"], compute, settings.table
            )
        else:
            from searchfit.evaluation.bench import Bench
            from searchfit.evaluation.evaluate import evaluate_model
            from searchfit.evaluation.existing import ClusterBench

            record = Training.from_json(training)
            parts = pairs, record, models_of(folder), folder.cache, compute.device
            bench = ClusterBench(*parts, existing) if existing else Bench(*parts)
            result = evaluate_model(bench, real.judged, real.log, settings)
        report: dict[str, Any] = asdict(result) | {
            "queries": None if labelled else describe_queries(pairs, training["toxic_cutoff"]),
            "current_queries": existing.current_queries if existing else {},
        }
        for name, body in report.pop("workbench").items():
            write_json(draft / WORKBENCH / name, body)
        write_json(draft / REPORT, report)
        write_json(folder.cache / LAST_QUERIES, asdict(real))
        write_page(
            report, training, folder.seconds() | {"evaluate": time.monotonic() - started}, draft / PAGE
        )

    named = [model_identity(str(name)) for name in (settings.judge, settings.table, training["base"]) if name]
    folder.produce(
        "evaluate",
        make,
        inputs=[PAIRS, MODEL, TRAINING],
        outputs=[REPORT, PAGE] if labelled else [REPORT, PAGE, WORKBENCH],
        settings=options.values(EvaluateSettings),
        # A cluster's documents and analysers can change unseen, so its answers are never reused.
        sources=[asdict(real), settings.judge_queries, named, *([uuid.uuid4()] if existing else [])],
    )
    if (exported := folder.current("export")) and exported["inputs"]:
        try:
            exporting.renew(folder, folder)
        except SearchfitError as error:
            logger.warning("The export does not carry this verdict. %s", error)
    return read_report(folder)


def _terms(
    folder: RunFolder, options: Options, real: RealQueries, *, again: bool, compares: bool
) -> tuple[Options, RealQueries] | None:
    """The settings and queries to evaluate with, or None if the report stands.

    Weaker queries never take the place of a report's: judgments come before a log, and a log before nothing.
    If there is a cluster's search to compare with, or the judge's settings change, the evaluation is repeated
    with the report's own.
    """
    last, current = folder.last_settings("evaluate"), folder.current("evaluate")
    had_queries = any(last.get(name) is not None for name in QUERY_SETTINGS)
    by_judgments = current and read_report(folder).judged_by == "real"
    weaker = current and had_queries and not real.judged and (not real or by_judgments)
    given = options.values(EvaluateSettings)
    named = {name: given[name] for name in options[EvaluateSettings].model_fields_set - {*QUERY_SETTINGS}}
    new_judging = not by_judgments and last | named != last
    if current and not (compares or new_judging) and (weaker or (again and not real)):
        if weaker and (real or not again):
            logger.info("The report on this model rests on better evidence than that, so it stands.")
        return None
    if not (again or weaker):
        return options, real
    fresh = bool(real) and not weaker
    values = last | named | {name: (given if fresh else last).get(name) for name in QUERY_SETTINGS}
    merged = Options([EvaluateSettings, ComputeSettings], values | options.values(ComputeSettings))
    return merged, real if fresh else _last_queries(folder, merged[EvaluateSettings])


def _last_queries(folder: RunFolder, last: EvaluateSettings) -> RealQueries:
    """From our own copy if there is one, since they may have come from memory or a file that has gone."""
    copy = folder.cache / LAST_QUERIES
    if (last.queries is not None or last.qrels is not None) and copy.is_file():
        return TypeAdapter(RealQueries).validate_json(copy.read_bytes())
    return read_real_queries(last)


def read_report(folder: RunFolder) -> Report:
    report = read_json(folder / REPORT)
    return Report(
        str(folder / PAGE),
        **{field.name: report[field.name] for field in fields(Report) if field.name in report},
    )


def _in_cluster(
    folder: RunFolder, cluster: Any, index: str | None, real: Judgments | None
) -> dict[str, dict[str, float]]:
    from deploy.query.searching import rank_in_cluster
    from searchfit.evaluation.metrics import summarise
    from searchfit.evaluation.query_sets import held_out_judgments
    from searchfit_core.search.ranking import DEPTH

    judgments = real or held_out_judgments(
        load_pairs(folder / PAIRS), Training.from_json(read_json(folder / TRAINING))
    )
    return {
        mode: summarise(
            rank_in_cluster(cluster, folder / DEPLOYMENT, judgments.queries, mode, DEPTH, index),
            judgments.qrels,
        )
        for mode in ("keyword", "neural", "hybrid", "recommended")
    }
