"""deploy and rollback: export/ to a cluster, and back."""

import logging
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from deploy.aws.settings import SageMakerSettings
from deploy.export.layout import MODEL_ZIP
from deploy.export.settings import ExportSettings
from deploy.index.plan import SearchPlan
from deploy.release.deployment import Deployment, preflight, release
from deploy.release.rollback import Rollback, rollback
from deploy.release.settings import DeploySettings
from finetune.evaluation.settings import EvaluateSettings
from searchfit.options import Options
from searchfit.results import Report
from searchfit.run_folder import DEPLOYMENT, EXPORT, MODEL, PAIRS, RECORD, RunFolder
from searchfit.settings import ReleaseSettings
from searchfit.stages import evaluation, exporting
from searchfit.stages.sources import require_cluster
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.documents import documents
from searchfit_core.errors import SearchfitError
from searchfit_core.files import model_identity

logger = logging.getLogger(__name__)


def deploy(path: Path, options: Options, client: Any) -> Deployment:
    folder, export = _locate(path)
    settings, consent = options[DeploySettings], options[ReleaseSettings]
    run = _trained_in(folder)
    if run is None and not (export / MODEL_ZIP).is_file():
        raise SearchfitError(
            f"{path} has no model to deploy. Make one with `searchfit run` or `searchfit export`."
        )
    if run and run.current("evaluate"):
        _refuse_worse(evaluation.read_report(run), consent)
    cluster = require_cluster(options, client)
    with folder.locked():
        if run and not (run.current("evaluate") and folder.current("export")):
            preflight(cluster, settings)
            _catch_up(folder, run, consent)
        if run is None:
            logger.warning(
                "This model has no run folder, so nothing shows whether it is better than another."
            )
        plan, corpus = _search_plan(run, options) if settings.index else (SearchPlan(()), None)
        confirm = partial(_confirm, consent)
        return release(
            cluster, export, folder / DEPLOYMENT, settings, plan, corpus, confirm, options[SageMakerSettings]
        )


def undo(path: Path, options: Options, client: Any) -> Rollback:
    folder, _ = _locate(path)
    if not (folder / DEPLOYMENT).is_file():
        raise SearchfitError(f"Nothing was deployed from {path}, so there is nothing to roll back.")
    with folder.locked():
        return rollback(require_cluster(options, client), folder / DEPLOYMENT)


def _locate(path: Path) -> tuple[RunFolder, Path]:
    """The folder that keeps the record, and the export, whichever of the two the user named."""
    if not (path / MODEL_ZIP).is_file():
        return RunFolder(path), path / EXPORT
    parent = path.resolve().parent
    return RunFolder(parent if path.resolve().name == EXPORT and (parent / RECORD).is_file() else path), path


def _trained_in(folder: RunFolder) -> RunFolder | None:
    """The run whose verdict and corpus belong to this export: this one, or the one it came from."""
    stages = folder.stages()
    exported = stages["export"]["result"] if "export" in stages and not stages["export"]["inputs"] else None
    if exported is None:
        return folder if "train" in stages and folder.require_model() else None
    run = RunFolder(exported["run"]) if exported["run"] else None
    return (
        run
        if run and run.current("train") and model_identity(str(run / MODEL)) == exported["model"]
        else None
    )


def _catch_up(folder: RunFolder, run: RunFolder, consent: ReleaseSettings) -> None:
    """Evaluate and export the current model, with the settings that those stages had last."""
    if not run.current("evaluate") and not consent.force:
        logger.info("This model has no verdict yet, so it is evaluated first.")
        last = Options([EvaluateSettings], run.last_settings("evaluate"))
        _refuse_worse(evaluation.evaluate(run, last, evaluation.real_judgments(last)), consent)
    if not folder.current("export"):
        logger.info("This model has no export yet, so it is exported first.")
        exporting.export(
            str(run.path), folder.path, Options([ExportSettings], folder.last_settings("export"))
        )


def _refuse_worse(report: Report, consent: ReleaseSettings) -> None:
    if report.verdict != "worse":
        return
    if not consent.force:
        raise SearchfitError(
            f"The verdict on this model is 'worse', so it was not deployed. See {report.path}. "
            "To deploy it all the same, pass --force."
        )
    logger.warning("Deploying a model whose verdict is 'worse', because of --force.")


def _search_plan(run: RunFolder | None, options: Options) -> tuple[SearchPlan, Any]:
    """Passages and weights as the run had them, and its documents, for an index that does not exist yet."""
    fields = options[ReleaseSettings].index_fields
    if run is None:
        return SearchPlan(fields or ("text",)), None
    pairs = load_pairs(run / PAIRS)
    layout = pairs.manifest.get("layout", {"text_fields": ["text"]})
    weight = evaluation.read_report(run).neural_weight if run.current("evaluate") else None
    chosen = {"text_fields": fields or tuple(layout["text_fields"])} | (
        {"neural_weight": weight} if weight else {}
    )

    def corpus() -> Iterator[dict[str, str]]:
        return documents(pairs.passages)

    return SearchPlan(**layout | chosen), corpus


def _confirm(consent: ReleaseSettings, question: str) -> bool:
    if consent.yes:
        return True
    if not (sys.stdin and sys.stdin.isatty()):
        raise SearchfitError(f"{question} There is no terminal to ask at; pass --yes to agree.")
    return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
