"""evaluate: model/ to report.json and report.html."""

import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from deploy.export.release import model_for
from finetune.training.record import Training
from searchfit.evaluation.cost import TIMED_QUERIES, measure_cost
from searchfit.options import Options
from searchfit.report.data import LabelReport, Metrics, Report
from searchfit.review.grades import grades_version, read_graded
from searchfit.run_folder import (
    DECIDED,
    HELD_OUT,
    LAST_QUERIES,
    MODEL,
    PAGE,
    PAIRS,
    REPORT,
    TRAINING,
    WORKBENCH,
    RunFolder,
)
from searchfit.settings import EvaluateSettings
from searchfit.stages.endpoint import last_examples
from searchfit.stages.sources import RealQueries, read_real_queries
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from searchfit_core.files import model_identity, write_json
from searchfit_core.migrations import read_stored
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.decision import verdict_of
from searchfit_core.search.system import BASE, TUNED, Mode, SearchSystem
from searchfit_core.settings import ComputeSettings
from sqg.generators.settings import GenerateSettings

if TYPE_CHECKING:
    from deploy.query.existing import Existing
    from deploy.query.search import ClusterSearch
    from searchfit.evaluation.measuring import Judges

logger = logging.getLogger(__name__)

QUERY_SETTINGS = ("queries", "qrels")
ENDPOINT_SETTINGS = ("endpoint", "endpoint_concurrency", "endpoint_requests_per_minute", "endpoint_timeout")
LABEL_ADVICE = {
    "better": "Use the tuned model.",
    "same": "The evidence does not tell the tuned model from {base}. More labelled rows might.",
    "worse": "Do not use the tuned model. Keep {base}.",
}


def evaluate_search(
    folder: RunFolder,
    options: Options,
    real: RealQueries,
    existing: "Existing | None",
    *,
    again: bool = False,
) -> Report:
    """`again` goes on from the last evaluation's settings and queries, where none are given."""
    if options[EvaluateSettings].table:
        raise SearchfitError("--table is for a model trained on a labelled table. Use --queries and --qrels.")
    named = bool(options[EvaluateSettings].endpoint)
    if terms := _terms(folder, options, real, again=again, compares=existing is not None):
        options, real = terms

        def make(draft: Path) -> Report:
            from searchfit.evaluation.evaluate import evaluate_systems
            from searchfit.evaluation.measuring import Given
            from searchfit.evaluation.scoring import Testbed

            load = partial(folder.encoder, device=options[ComputeSettings].device)
            training = read_stored(folder / TRAINING, Training)
            bed = Testbed(load_pairs(folder / PAIRS), training, load, folder.cache, existing)
            shown = set(last_examples(folder))  # These shaped the generated queries.
            log, graded = [one for one in real.log if one not in shown], read_graded(folder)
            given = Given(real.judged, log, real.counts, graded.query_set() if graded else None)
            judges = _judges(folder, options, named=named)
            report = evaluate_systems(bed, given, judges, draft / WORKBENCH, draft / DECIDED)
            write_json(folder.cache / LAST_QUERIES, asdict(real))
            typed = real.log or bed.pairs.queries["query"][:TIMED_QUERIES].tolist()
            cost = measure_cost(load(model_for(report.system())), typed, len(bed.pairs.passages))
            return replace(report, cost=cost)

        # A cluster's documents and analysers can change unseen, so its answers are never reused.
        _produce(
            folder, options, make, [WORKBENCH, DECIDED], [asdict(real), uuid.uuid4() if existing else None]
        )
    return folder.read_report(Report)


def evaluate_labels(folder: RunFolder, options: Options) -> LabelReport:
    table, base = options[EvaluateSettings].table, folder.trained().base

    def make(_: Path) -> LabelReport:
        from finetune.labels.evaluation import evaluate_on_labels

        systems, evidence = evaluate_on_labels(
            folder / MODEL, folder / HELD_OUT, options[ComputeSettings], table
        )
        verdict = verdict_of(evidence)
        source = (
            table.name if table else "the table that were kept from training and from choosing the checkpoint"
        )
        unchanged = evidence.copy()
        unchanged.update(
            {"system": BASE, "tuned": evidence["base"], "change": {"mean": 0, "low": 0, "high": 0}}
        )
        return LabelReport(
            verdict=verdict,
            model_verdict=verdict,
            graded_by="people",
            judged_by="real",
            basis=f"It rests on {evidence['count']:,} labelled rows of {source}.",
            base=base,
            evidence=[evidence],
            recommended=BASE if verdict == "worse" else TUNED,
            recommendation=LABEL_ADVICE[verdict].format(base=base),
            baseline=BASE,
            comparison=unchanged if verdict == "worse" else evidence,
            definitions={model: SearchSystem.weighted(model, 1.0) for model in (BASE, TUNED)},
            weights={model: {model: 1.0} for model in (BASE, TUNED)},
            systems=systems,
        )

    _produce(folder, options, make, [], [])
    return folder.read_report(LabelReport)


def score_deployed(folder: RunFolder, search: "ClusterSearch", real: Judgments | None) -> Metrics:
    """The metrics of each --mode on a deployed index, by real judgments or else the held-out queries."""
    from searchfit.evaluation.metrics import summarise
    from searchfit.evaluation.query_sets import held_out

    asked = real or held_out(load_pairs(folder / PAIRS), read_stored(folder / TRAINING, Training))
    metrics = {}
    for mode in get_args(Mode):
        found = search.search(search.plan.system.in_mode(mode), list(asked.queries.values()))
        run = {key: ranking.scores for key, ranking in zip(asked.queries, found, strict=True)}
        metrics[mode] = summarise(run, asked.qrels)
    return metrics


def is_regraded(folder: RunFolder) -> bool:
    """Whether the review page's grades have changed since the last evaluation."""
    return grades_version(folder) != folder.evaluated().get("grades")


def _judges(folder: RunFolder, options: Options, *, named: bool) -> "Judges":
    """An endpoint that this command has not `named` is the last one used, and is left out if it is gone."""
    from searchfit.evaluation.language_judge import LanguageJudge
    from searchfit.evaluation.measuring import Judges
    from sqg.generators.chat import ChatClient

    settings = options[EvaluateSettings]
    if settings.judge or not settings.endpoint:
        return Judges(settings.judge_queries, settings.judge)
    wrote = folder.last_settings("generate")
    if not (model := settings.generator or (wrote.get("endpoint") and wrote["generator"])):
        raise SearchfitError("--endpoint needs the name of one of its models as --generator.")
    values = {name: getattr(settings, name) for name in ENDPOINT_SETTINGS} | {"generator": model}
    try:
        chat = Options([GenerateSettings], values)[GenerateSettings]
        client = ChatClient(
            chat.model_copy(update={"sampling_temperature": 0}), options[ComputeSettings].seed
        )
        if not named:
            client.check()
    except SearchfitError as error:
        if named:
            raise
        logger.warning("The language model that judged last time is left out. %s", error)
        return Judges(settings.judge_queries)
    return Judges(settings.judge_queries, language=partial(LanguageJudge, model, client, folder.cache))


def _produce(
    folder: RunFolder,
    options: Options,
    evaluate: Callable[[Path], Report | LabelReport],
    outputs: list[str],
    sources: list[object],
) -> None:
    settings, trained, started = options[EvaluateSettings], folder.trained(), time.monotonic()

    grades = grades_version(folder)

    def make(draft: Path) -> dict[str, object]:
        from searchfit.report.page import write_page

        report = evaluate(draft)
        write_json(draft / REPORT, report.stored())
        seconds = folder.seconds() | {"evaluate": time.monotonic() - started}
        write_page(report, vars(trained), seconds, draft / PAGE)
        return {"grades": grades, "cost": report.cost if isinstance(report, Report) else None}

    named = [model_identity(str(name)) for name in (settings.judge, settings.table, trained.base) if name]
    folder.produce(
        "evaluate",
        make,
        inputs=[PAIRS, MODEL, TRAINING],
        outputs=[REPORT, PAGE, *outputs],
        settings=options.values(EvaluateSettings),
        sources=[*sources, grades, settings.judge_queries, named, settings.endpoint and [settings.generator]],
    )


def _terms(
    folder: RunFolder, options: Options, real: RealQueries, *, again: bool, compares: bool
) -> tuple[Options, RealQueries] | None:
    """The settings and queries to evaluate with, or None if the report stands.

    Weaker queries never take the place of a report's: judgments come before a log, and a log before nothing.
    If there is a cluster's search to compare with, or the judge's settings change, the evaluation is repeated
    with the report's own.
    """
    last, current = folder.last_settings("evaluate"), folder.report()
    had_queries = any(last.get(name) is not None for name in QUERY_SETTINGS)
    by_judgments = current and current.judged_by == "real"
    weaker = current and had_queries and not real.judged and (not real or by_judgments)
    given = options.values(EvaluateSettings)
    # Without a judge of its own, an evaluation goes on with the language model that graded this model.
    again |= bool(
        current and current.graded_by == "language model" and not (given["endpoint"] or given["judge"])
    )
    named = {name: given[name] for name in options[EvaluateSettings].model_fields_set - {*QUERY_SETTINGS}}
    if named.get("endpoint"):
        named = {"judge": None} | named
    # Judgments leave nothing for the small judge to do, but a language model can add to a few.
    new_judging = (not by_judgments and last | named != last) or bool(named.get("endpoint"))
    if current and not (compares or new_judging or is_regraded(folder)) and (weaker or (again and not real)):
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
        return read_stored(copy, RealQueries)
    return read_real_queries(last)
