"""run: every stage in turn, after checking whatever can be checked quickly."""

import json
from typing import Any

from deploy.cluster.settings import ConnectionSettings
from deploy.export.settings import ExportSettings
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.query.current import CurrentQuery
from deploy.query.fitting import check_before_training, try_query
from deploy.release.settings import DeploySettings, WeightSettings
from finetune.training.settings import RecipeSettings
from searchfit.evaluation.settings import EvaluateSettings
from searchfit.options import Options
from searchfit.results import Run
from searchfit.run_folder import EXPORT, MODEL, PAGE, PAIRS, REPORT, TRAINING, WORKBENCH, RunFolder
from searchfit.settings import ReleaseSettings
from searchfit.stages import deployment, evaluation, exporting, generation, training
from searchfit.stages.existing import comparable, existing_search, wanted_query
from searchfit.stages.real_queries import read_real_queries
from searchfit.stages.sources import names_an_index, open_corpus, optional_cluster
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.corpus import Corpus
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError, import_extra
from searchfit_core.progress import stage
from searchfit_core.readers.judgments import Judgments
from searchfit_core.settings import ComputeSettings


def run_all(source: Any, folder: RunFolder, options: Options, client: Any) -> Run:
    cluster = optional_cluster(options, client)
    settings = options[DeploySettings]
    if settings.index and not cluster:
        raise SearchfitError("--index needs --url, the cluster to deploy to.")
    # A client that the corpus is read through does not by itself ask for a deployment.
    only_read = (
        names_an_index(source) and not options[ConnectionSettings].url and settings == DeploySettings()
    )
    target = None if only_read else cluster
    if target:
        deployment.lift_pause(target, settings)
        deployment.preflight(target, settings)
    if (current := wanted_query(options)) and target:
        try_query(target, str(settings.index), current.body)
    folder.refuse_foreign([PAIRS, MODEL, TRAINING, REPORT, PAGE, WORKBENCH, EXPORT])
    real = read_real_queries(options.of("evaluate")[EvaluateSettings], cluster)
    corpus = open_corpus(source, options, cluster)
    if target and settings.index:
        _check_search(target, settings.index, corpus, current, options)
    base = training.Base(corpus, folder, options.of("train"))
    _check(corpus, base, real.judged, folder, options, target)
    with folder.locked():
        generated = generation.generate(corpus, folder, options.of("generate"))
        del corpus  # The archive has it now.
        trained = training.train(generated, folder, options.of("train"), real.log, base)
        del base
        existing = None
        if not options[ReleaseSettings].force:
            existing = comparable(
                existing_search(target, settings.index, settings.alias, current, folder), folder
            )
        report = evaluation.evaluate(folder, options.of("evaluate"), real, existing)
        exported = exporting.export(str(folder.path), None, options)
        deployed = deployment.deploy(folder.path, options, target) if target else None
    return Run(generated, trained, report, exported, deployed)


def _check_search(
    cluster: Any, index: str, corpus: Corpus, current: CurrentQuery | None, options: Options
) -> None:
    """Refuse now the query, pipeline or fields that `deploy` would refuse."""
    layout, weight = corpus.layout(options[CorpusSettings]), options[WeightSettings].neural_weight
    plan = SearchPlan(
        options[ReleaseSettings].index_fields or tuple(layout["text_fields"]),
        neural_weight=SearchPlan.neural_weight if weight is None else weight,
        query=QueryPlan(json.dumps(current.body) if current else None),
    )
    check_before_training(
        cluster, plan, index, options[DeploySettings].alias, current.index if current else None
    )


@stage("Checking the models")
def _check(
    corpus: Corpus,
    base: training.Base,
    real: Judgments | None,
    folder: RunFolder,
    options: Options,
    cluster: Any,
) -> None:
    """Meet now the faults that would otherwise show only after generation."""
    from finetune.training.holdout import FEWEST_DOCUMENTS

    recipe, device = options[RecipeSettings], options[ComputeSettings].device
    if corpus.summary.documents < FEWEST_DOCUMENTS:
        raise SearchfitError(
            f"A run needs at least {FEWEST_DOCUMENTS} documents, "
            f"and the corpus has {corpus.summary.documents}."
        )
    if recipe.real_pairs is not None:
        load_pairs(recipe.real_pairs, corpus.passages)
    if options[ExportSettings].format == "onnx":
        import_extra("onnxruntime", "onnx")

    from deploy.export.exporter import check_exportable
    from searchfit.evaluation.judge import judge_for
    from searchfit.evaluation.query_sets import check_judgments
    from searchfit_core.models.devices import resolve_device
    from searchfit_core.models.reranker import Reranker

    resolve_device(device)
    if real:
        check_judgments(real, corpus.passages["doc_id"])
    if any(check_exportable(base.name, base.encoder.model, options[ExportSettings])) and cluster:
        deployment.preflight(cluster, options[DeploySettings], prefixed=True)
    if not real:
        judge = judge_for(options[EvaluateSettings], corpus.profile.language)
        Reranker(judge, "--judge", folder.cache, device)
