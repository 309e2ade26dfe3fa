"""deploy: a release to a cluster."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from deploy.aws.settings import SageMakerSettings
from deploy.export.release import MODEL_ZIP, Release
from deploy.index.embedding import Encode, Loader, run_export
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.release.deployment import Deployment, release
from deploy.release.settings import DeploySettings
from deploy.upload.package import Package
from searchfit.options import Options
from searchfit.run_folder import EXPORT, MODEL, PAIRS, RECORD, RunFolder
from searchfit.settings import ReleaseSettings
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.documents import documents
from searchfit_core.errors import SearchfitError
from searchfit_core.files import model_identity
from searchfit_core.settings import ComputeSettings


def deploy(
    cluster: Any, chosen: Release, query: QueryPlan, record: Path, run: RunFolder | None, options: Options
) -> Deployment:
    """Serve a release. Its run, if it has one, lends its corpus for a new index and its stored vectors."""
    given = options[ReleaseSettings]
    fields = given.index_fields or tuple(chosen.layout["text_fields"])
    plan = replace(SearchPlan(**chosen.layout), text_fields=fields, system=chosen.system, query=query)
    corpus = (lambda: documents(load_pairs(run / PAIRS).passages)) if run else None
    loaders = _loaders(run, chosen.model, options[ComputeSettings].device)
    settings, hosting, ask = (
        options[DeploySettings],
        options[SageMakerSettings],
        partial(confirm, yes=given.yes),
    )
    return release(cluster, chosen.folder, record, settings, plan, corpus, ask, hosting, loaders)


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


def _loaders(run: RunFolder | None, model: str, device: str) -> list[Loader]:
    """The ways to embed documents here. The run's own encoder is the faster, and has vectors in store."""
    if device != "auto":
        from searchfit_core.devices import resolve_device

        resolve_device(device)
    exported = partial(run_export, device=device)
    return [partial(_run_encoder, run, model, device), exported] if run else [exported]


def _run_encoder(run: RunFolder, model: str, device: str, package: Package) -> Encode | None:
    """None if the export reads a text otherwise, as it does with --ml-config or past 512 tokens."""
    from searchfit_core.models.embedding import prefixes

    encoder = run.encoder(model, device)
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
