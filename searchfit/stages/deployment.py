"""deploy: export/ to a cluster."""

import logging
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deploy.aws.settings import SageMakerSettings
from deploy.export.layout import MODEL_ZIP
from deploy.export.manifest import RECOMMENDED, Manifest, read_manifest
from deploy.index.embedding import Encode, Loader, run_export
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.release.deployment import Deployment, lift_pause, preflight, release
from deploy.release.settings import DeploySettings, WeightSettings
from deploy.upload.package import Package
from searchfit.options import Options
from searchfit.run_folder import DEPLOYMENT, EXPORT, HELD_OUT, MODEL, PAIRS, RECORD, RunFolder
from searchfit.settings import ReleaseSettings
from searchfit.stages import evaluation, exporting
from searchfit.stages.existing import comparable, existing_search, refuse_a_loss, unmeasured, wanted_query
from searchfit.stages.sources import require_cluster
from searchfit.stages.systems import models_of
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.documents import documents
from searchfit_core.errors import SearchfitError
from searchfit_core.files import model_identity
from searchfit_core.search.system import BASE, TUNED, SearchSystem
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from deploy.query.existing import Existing

logger = logging.getLogger(__name__)


def deploy(path: Path, options: Options, client: Any) -> Deployment:
    folder, export = locate(path)
    settings, consent = options[DeploySettings], options[ReleaseSettings]
    run = trained_in(folder)
    if run is None and not (export / MODEL_ZIP).is_file():
        raise SearchfitError(
            f"{path} has no model to deploy. Make one with `searchfit run` or `searchfit export`."
        )
    manifest = exporting.describe(run) if run else read_manifest(export)
    _refuse_worse(manifest, consent, named=export == path)
    current, weight = wanted_query(options), options[WeightSettings].neural_weight
    cluster = require_cluster(options, client)
    lift_pause(cluster, settings)
    with folder.locked():
        source = run if run and run.path == folder.path else export
        existing = existing_search(cluster, settings.index, settings.alias, current, source)
        if run:
            if not (run.current("evaluate") and folder.current("export")):
                preflight(cluster, settings)
            manifest = _catch_up(folder, run, existing, consent, named=export == path)
        export, system = _to_serve(export, manifest, consent)
        loaders = _loaders(run, read_manifest(export).model, options[ComputeSettings].device)
        layout: dict[str, Any] = manifest.layout | {
            "text_fields": consent.index_fields or tuple(manifest.layout["text_fields"])
        }
        weight = system.neural_weight if weight is None else weight
        if not consent.force:
            refuse_a_loss(existing, manifest, weight)
        query = QueryPlan(
            existing.plan.query.current if existing else None, floor=manifest.floors.get(system.model or BASE)
        )
        plan = replace(SearchPlan(**layout), neural_weight=weight, query=query)
        corpus = (lambda: documents(load_pairs(run / PAIRS).passages)) if run else None
        ask = partial(confirm, yes=consent.yes)
        record, hosting = folder / DEPLOYMENT, options[SageMakerSettings]
        return release(cluster, export, record, settings, plan, corpus, ask, hosting, loaders)


def locate(path: Path) -> tuple[RunFolder, Path]:
    """The folder that keeps the record, and the export, whichever of the two the user named."""
    if not (path / MODEL_ZIP).is_file():
        return RunFolder(path), path / EXPORT
    parent = path.resolve().parent
    return RunFolder(parent if path.resolve().name == EXPORT and (parent / RECORD).is_file() else path), path


def trained_in(folder: RunFolder) -> RunFolder | None:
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


def _catch_up(
    folder: RunFolder, run: RunFolder, existing: "Existing | None", consent: ReleaseSettings, *, named: bool
) -> Manifest:
    """Evaluate and export the current model, with the settings that those stages had last."""
    if not consent.force:
        searches = HELD_OUT not in run.require_model()["outputs"]
        if (
            searches
            and unmeasured(existing, exporting.describe(run))
            and (rival := comparable(existing, run))
        ):
            logger.info("This model is first compared with the search that %s has now.", rival.target)
            evaluation.evaluate_again(run, rival)
        elif not run.current("evaluate"):
            logger.info("This model has no verdict yet, so it is evaluated first.")
            evaluation.evaluate_again(run, None)
    manifest = exporting.describe(run)
    _refuse_worse(manifest, consent, named=named)
    exported = read_manifest(folder / EXPORT).served_model
    if not folder.current("export") or exported != manifest.served_model:
        exporting.renew(run, folder)
    return manifest


def _refuse_worse(manifest: Manifest, consent: ReleaseSettings, *, named: bool) -> None:
    """A run folder has another system to serve. To have `named` the export is to ask for the model in it."""
    # A model can lose alone and still make the best hybrid, and then the report has chosen it.
    advised = manifest.chosen and (manifest.served_model == manifest.model or not named)
    if manifest.verdict == "worse" and not advised and not consent.force:
        other = f"Deploy its run folder, or a copy of its '{RECOMMENDED}' folder, for what is recommended. "
        raise SearchfitError(
            "The verdict on this model is 'worse', so it was not deployed. "
            f"{other * (manifest.served_model != TUNED)}To deploy it all the same, pass --force."
        )


def _to_serve(export: Path, manifest: Manifest, consent: ReleaseSettings) -> tuple[Path, SearchSystem]:
    """The recommended system and the export of its model, unless --force insists on the tuned one."""
    if manifest.verdict is None:
        logger.warning("This model has no verdict, so nothing shows whether it is better than another.")
    if manifest.served_model == manifest.model:
        if manifest.verdict == "worse" and not manifest.chosen:
            logger.warning("Deploying a model whose verdict is 'worse', because of --force.")
        return export, manifest.system
    if consent.force and manifest.model == TUNED:
        logger.warning(
            "Deploying the tuned model because of --force. The report recommends %s.", manifest.system.name
        )
        return export, SearchSystem.hybrid(TUNED, manifest.neural_weight)
    logger.info("Deploying %s, as the report recommends, and not the tuned model.", manifest.system.name)
    return export / RECOMMENDED, manifest.system


def _loaders(run: RunFolder | None, model: str, device: str) -> list[Loader]:
    """The ways to embed documents here. The run's own encoder is the faster, and has vectors in store."""
    if device != "auto":
        from searchfit_core.models.devices import resolve_device

        resolve_device(device)
    exported = partial(run_export, device=device)
    return [partial(_run_encoder, run, model, device), exported] if run else [exported]


def _run_encoder(run: RunFolder, model: str, device: str, package: Package) -> Encode | None:
    """None if the export reads a text otherwise, as it does with --ml-config or past 512 tokens."""
    from searchfit_core.models.cached_encoder import Encoder
    from searchfit_core.models.embedding import prefixes

    encoder = Encoder(models_of(run)[model], run.cache, device)
    exported = package.config["model_config"]["model_max_length"], package.passage_prefix
    alike = (encoder.model.max_seq_length, prefixes(encoder.model)[1]) == exported
    return partial(encoder.encode, side="document") if alike else None


def confirm(question: str, *, yes: bool) -> bool:
    """Ask on the error stream, since the output may be going to a file. The end of input is a no."""
    if yes:
        return True
    if not (sys.stdin and sys.stdin.isatty()):
        raise SearchfitError(f"{question} There is no terminal to ask at; pass --yes to agree.")
    sys.stderr.write(f"{question} [y/N] ")
    sys.stderr.flush()
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        return False
