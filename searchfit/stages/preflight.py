"""The checks that `run` makes first, of what would otherwise fail only after generation or training."""

import json
from typing import Any

from deploy.export.settings import ExportSettings
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.query.current import CurrentQuery
from deploy.query.fitting import check_before_training
from deploy.release.deployment import preflight
from deploy.release.settings import DeploySettings
from finetune.training.settings import RecipeSettings
from searchfit.options import Options
from searchfit.run_folder import RunFolder
from searchfit.settings import EvaluateSettings, ReleaseSettings
from searchfit.stages.training import Base
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.corpus import Corpus
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError, import_extra
from searchfit_core.progress import stage
from searchfit_core.readers.judgments import Judgments
from searchfit_core.search.system import DEFAULT_SYSTEM, TUNED, SearchSystem
from searchfit_core.settings import ComputeSettings


def check_search(
    cluster: Any, index: str, corpus: Corpus, current: CurrentQuery | None, options: Options
) -> None:
    """Refuse now the query, pipeline or fields that `deploy` would refuse."""
    layout, weight = corpus.layout(options[CorpusSettings]), options[ReleaseSettings].neural_weight
    plan = SearchPlan(
        options[ReleaseSettings].index_fields or tuple(layout["text_fields"]),
        system=DEFAULT_SYSTEM if weight is None else SearchSystem.weighted(TUNED, weight),
        query=QueryPlan(json.dumps(current.body) if current else None),
        kept_fields=layout.get("kept_fields", ()),
    )
    check_before_training(
        cluster, plan, index, options[DeploySettings].alias, current.index if current else None
    )


@stage("Checking the models")
def check_models(
    corpus: Corpus, base: Base, real: Judgments | None, folder: RunFolder, options: Options, cluster: Any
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
    from searchfit.evaluation.judge import judge_for, load_judge
    from searchfit.evaluation.query_sets import check_judgments
    from searchfit_core.devices import resolve_device

    resolve_device(device)
    if real:
        check_judgments(real, corpus.passages["doc_id"])
    if any(check_exportable(base.name, base.encoder.model, options[ExportSettings])) and cluster:
        preflight(cluster, options[DeploySettings], prefixed=True)
    judging = options[EvaluateSettings]
    has_work = judging.queries is not None or (cluster and options[DeploySettings].index)
    if not real and (judging.judge or (has_work and not judging.endpoint)):
        load_judge(judge_for(judging.judge, corpus.profile.language), folder.cache, device)
