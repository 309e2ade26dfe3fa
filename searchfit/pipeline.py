"""The commands that take several stages, and the one place that decides which of those must run again."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deploy.cluster.settings import ConnectionSettings
from deploy.export.release import MODEL_ZIP, Release, open_release
from deploy.export.settings import ExportSettings
from deploy.index.plan import QueryPlan
from deploy.query.current import CurrentQuery
from deploy.query.existing import Existing, find_existing
from deploy.query.fitting import try_query
from deploy.query.search import ClusterSearch
from deploy.release.deployment import Deployment, lift_pause, preflight
from deploy.release.record import open_record
from deploy.release.settings import DeploySettings
from searchfit.evaluation.gate import ANYWAY, refusal, unmeasured
from searchfit.options import Options
from searchfit.report.data import LabelReport, Report
from searchfit.results import Demo, DemoSearch, Run
from searchfit.run_folder import (
    DEPLOYMENT,
    EXPORT,
    MODEL,
    PAGE,
    PAIRS,
    REPORT,
    TRAINING,
    WORKBENCH,
    RunFolder,
)
from searchfit.settings import (
    EvaluateSettings,
    IndexSettings,
    RealQuerySettings,
    ReleaseSettings,
    SearchSettings,
    SystemSettings,
)
from searchfit.stages import deployment, evaluation, exporting, generation, searching, training
from searchfit.stages.demonstration import SEARCHES, reference_sections
from searchfit.stages.preflight import check_models, check_search
from searchfit.stages.sources import (
    RealQueries,
    given_query,
    names_an_index,
    open_corpus,
    optional_cluster,
    read_real_queries,
    require_cluster,
)
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.sampling import SAMPLE_PASSAGES
from searchfit_core.errors import SearchfitError
from searchfit_core.files import sha256
from searchfit_core.search.system import CURRENT
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from searchfit.review.server import Review

logger = logging.getLogger(__name__)


def run_all(source: Any, folder: RunFolder, options: Options, client: Any) -> Run:
    """Every stage in turn, after checking whatever can be checked quickly."""
    cluster, settings = optional_cluster(options, client), options[DeploySettings]
    if settings.index and not cluster:
        raise SearchfitError("--index needs --url, the cluster to deploy to.")
    # A client that the corpus is read through does not by itself ask for a deployment.
    only_read = (
        names_an_index(source) and not options[ConnectionSettings].url and settings == DeploySettings()
    )
    target = None if only_read else cluster
    if target:
        lift_pause(target, settings)
        preflight(target, settings)
    if (current := _query_to_deploy(options)) and target:
        try_query(target, str(settings.index), current.body)
    folder.refuse_foreign([PAIRS, MODEL, TRAINING, REPORT, PAGE, WORKBENCH, EXPORT])
    real = read_real_queries(options.of("evaluate")[EvaluateSettings], cluster)
    corpus = open_corpus(source, options, cluster)
    if target and settings.index:
        check_search(target, settings.index, corpus, current, options)
    base = training.Base(corpus, folder, options.of("train"))
    check_models(corpus, base, real.judged, folder, options, target)
    with folder.locked():
        generated = generation.generate(corpus, folder, options.of("generate"), real)
        del corpus  # The archive has it now.
        trained = training.train(generated, folder, options.of("train"), real.log, base)
        folder.keep_base(base.encoder)
        existing = _existing(
            target, settings.index, settings.alias, current, folder, folder.release(folder / EXPORT)
        )
        rival = _comparable(existing, folder, required=not options[ReleaseSettings].force)
        report = evaluation.evaluate_search(folder, options.of("evaluate"), real, rival)
        exported = exporting.export_run(folder, folder, options.of("export"))
        deployed = (
            _deploy(folder, folder, options.of("deploy"), target, current, given_corpus=True)
            if target
            else None
        )
    return Run(generated, trained, report, exported, deployed)


def demonstrate(folder: RunFolder, options: Options) -> Demo:
    """A whole run on text that every Python has, and some searches with the base and the tuned model."""
    run = run_all(reference_sections(), folder, options, None)
    shared = options.values(ComputeSettings) | {"top_k": 3, "mode": "neural"}
    sides = [Options([SearchSettings, ComputeSettings], shared | {"untuned": one}) for one in (True, False)]
    return Demo(
        run,
        [
            DemoSearch(text, *(searching.search(folder, text, side, None) for side in sides))
            for text in SEARCHES
        ],
    )


def evaluate(folder: RunFolder, options: Options, client: Any) -> Report | LabelReport:
    """Evaluate a run, and pass the new report on to its export."""
    cluster, current = optional_cluster(options, client), given_query(options)
    real = read_real_queries(options[EvaluateSettings], cluster)
    if current and not cluster:
        raise SearchfitError("--current-query needs --url, the cluster that answers it.")
    report: Report | LabelReport
    if folder.is_labelled():
        if cluster or real:
            raise SearchfitError(
                "This model was trained on a labelled table. Leave out --url, --queries and --qrels, which "
                "score searches. To judge it on another table, pass --table."
            )
        report = evaluation.evaluate_labels(folder, options)
    elif cluster:
        report = _evaluate_in_cluster(folder, options, real, cluster, current)
    else:
        report = evaluation.evaluate_search(folder, options, real, None)
    if (exported := folder.current("export")) and exported["inputs"]:
        try:
            exporting.export_run(folder, folder, _last_export(folder))
        except SearchfitError as error:
            logger.warning("The export does not carry this report. %s", error)
    return report


def review(folder: RunFolder, options: Options, client: Any) -> "Review":
    """Serve the review page, with the searches of a cluster if one is given."""
    from searchfit.stages.reviewing import serve

    if folder.is_labelled():
        raise SearchfitError("This model was trained on a labelled table, and has no searches to review.")
    cluster, current = optional_cluster(options, client), given_query(options)
    if not cluster and (current or options[IndexSettings].index):
        raise SearchfitError("--current-query and --index need --url, the cluster to search.")
    real, existing = read_real_queries(options[RealQuerySettings], cluster), None
    if cluster:
        index = options[IndexSettings].index or (current.index if current else None)
        compared = report.current_queries if (report := folder.report()) else {}
        name = open_record(cluster, folder / DEPLOYMENT).alias_for(index) or next(iter(compared), None)
        existing = _existing(cluster, name, None, current, folder, folder.release(folder / EXPORT))
        if not existing:
            raise SearchfitError(
                "The cluster has no search to show. Give your own as --current-query, with its --index, or "
                "deploy this run first, or leave out --url."
            )
    return serve(folder, options, real, existing)


def deploy(path: Path, options: Options, client: Any) -> Deployment:
    """Deploy a run folder or an export."""
    folder, export = deployment.locate(path)
    run = deployment.trained_in(folder)
    if run is None and not (export / MODEL_ZIP).is_file():
        raise SearchfitError(
            f"{path} has no model to deploy. Make one with `searchfit run` or `searchfit export`."
        )
    current, cluster = _query_to_deploy(options), require_cluster(options, client)
    lift_pause(cluster, options[DeploySettings])
    return _deploy(folder, run or export, options, cluster, current)


def stale_stages(
    run: RunFolder, folder: RunFolder, system: str | None, searches: Mapping[str, str]
) -> list[str]:
    """The stages that must run before the export in `folder` may replace these searches of a cluster's."""
    report = run.report()
    if not report or (not run.is_labelled() and unmeasured(report, report.system(system), searches)):
        return ["evaluate", "export"]
    if evaluation.is_regraded(run):
        return ["evaluate", "export"]
    wanted = run.release(folder / EXPORT, system).model
    return [] if folder.current("export") and open_release(folder / EXPORT).model == wanted else ["export"]


def _deploy(
    folder: RunFolder,
    source: RunFolder | Path,
    options: Options,
    cluster: Any,
    current: CurrentQuery | None,
    *,
    given_corpus: bool = False,
) -> Deployment:
    """Evaluate if stale, export if stale, gate, deploy. `source` is the run, or an export that has none."""
    settings, given, record = options[DeploySettings], options[ReleaseSettings], folder / DEPLOYMENT
    run = source if isinstance(source, RunFolder) else None
    system = options[SystemSettings].system or folder.last_settings("export").get("system")
    with ExitStack() as stack:
        if not settings.dry_run:
            stack.enter_context(folder.locked())
        release = (
            source.release(folder / EXPORT) if isinstance(source, RunFolder) else open_release(source, system)
        )
        existing = _existing(cluster, settings.index, settings.alias, current, folder, release)
        if run:
            release = stack.enter_context(_renewed(run, folder, system, existing, cluster, options))
        if given.neural_weight is not None:
            release = release.with_weight(given.neural_weight)
        if not release.decision:
            logger.warning("This model has no verdict, so nothing shows whether it is better than another.")
        reason = refusal(release.decision, release.system, existing.identities if existing else {})
        if reason and not given.force:
            raise SearchfitError(f"{reason} {ANYWAY}")
        if reason:
            logger.warning("--force passes over this: %s", reason)
        query = QueryPlan(existing.current.plan.query.current if existing else None)
        return deployment.deploy(cluster, release, query, record, run, options, given_corpus=given_corpus)


@contextmanager
def _renewed(
    run: RunFolder,
    folder: RunFolder,
    system: str | None,
    existing: Existing | None,
    cluster: Any,
    options: Options,
) -> Iterator[Release]:
    """The run's release, after any stale stage has run with its last settings. A dry run works on a copy."""
    settings, rival = options[DeploySettings], existing
    if "evaluate" in stale_stages(run, folder, system, existing.identities if existing else {}):
        rival = _comparable(existing, run, required=not options[ReleaseSettings].force)
    stale = stale_stages(run, folder, system, rival.identities if rival else {})
    with tempfile.TemporaryDirectory() as scratch:
        if stale:
            preflight(cluster, settings)
        if stale and settings.dry_run:
            copies = {one.path: one.copy_to(Path(tempfile.mkdtemp(dir=scratch))) for one in {run, folder}}
            run, folder = copies[run.path], copies[folder.path]
        if "evaluate" in stale:
            logger.info("This model is first %s.", "compared with what is served" if rival else "evaluated")
            compute = options.values(ComputeSettings)
            if run.is_labelled():
                evaluation.evaluate_labels(
                    run, Options([EvaluateSettings, ComputeSettings], run.last_settings("evaluate") | compute)
                )
            else:
                evaluation.evaluate_search(
                    run, Options([ComputeSettings], compute), RealQueries(), rival, again=True
                )
        if "export" in stale:
            exporting.export_run(run, folder, _last_export(folder), system)
        yield run.release(open_release(folder / EXPORT).folder, system)


def _last_export(folder: RunFolder) -> Options:
    return Options([ExportSettings, SystemSettings], folder.last_settings("export"))


def _evaluate_in_cluster(
    folder: RunFolder, options: Options, real: RealQueries, cluster: Any, current: CurrentQuery | None
) -> Report:
    """The report takes in the searches that the cluster has now, and is otherwise kept if it holds."""
    index = options[IndexSettings].index or (current.index if current else None)
    name = open_record(cluster, folder / DEPLOYMENT).alias_for(index)
    if current and not name:
        raise SearchfitError("--current-query needs --index, the index or alias that it searches.")
    existing = _existing(cluster, name, None, current, folder, folder.release(folder / EXPORT))
    deployed = existing.live if existing else ClusterSearch.deployed(cluster, name)
    measured = evaluation.score_deployed(folder, deployed, real.judged) if deployed else {}
    report = evaluation.evaluate_search(folder, options, real, _comparable(existing, folder), again=True)
    return replace(report, cluster=measured)


def _query_to_deploy(options: Options) -> CurrentQuery | None:
    current = given_query(options)
    if not options[DeploySettings].index and (current or options[ReleaseSettings].neural_weight is not None):
        raise SearchfitError(
            "--current-query and --neural-weight need --url and --index, the index to search."
        )
    return current


def _existing(
    cluster: Any,
    index: str | None,
    alias: str | None,
    current: CurrentQuery | None,
    folder: RunFolder,
    release: Release,
) -> Existing | None:
    """What `index` serves now."""
    if not index:
        return None
    # The export of a model that has been trained again is not the run's own any more.
    exported = folder.current("export") or not folder.stages()
    own = set(map(sha256, release.folder.rglob(MODEL_ZIP))) if exported else set()
    return find_existing(cluster, index, alias, current, release, own)


def _comparable(existing: Existing | None, run: RunFolder, *, required: bool = True) -> Existing | None:
    """`existing` if there is something to learn from putting the run's queries to it."""
    if not (existing and existing.identities) or run.is_labelled():
        return None
    passages = load_pairs(run / PAIRS).passages
    some = passages["doc_id"].iloc[:: len(passages) // SAMPLE_PASSAGES + 1].unique()
    if existing.holds(
        {one["_id"]: one["text"] for one in documents(passages[passages["doc_id"].isin(some)])}
    ):
        return existing
    fault = f"'{existing.current.target}' does not have this run's documents under the same ids"
    if required and CURRENT in existing.identities:
        raise SearchfitError(
            f"{fault}, so your query cannot be compared with the new one. Give `searchfit run` the index "
            f"itself as its corpus, or the --id-field that holds each _id. {ANYWAY}"
        )
    logger.warning("%s, so its search is not compared with the new one.", fault)
    return None
