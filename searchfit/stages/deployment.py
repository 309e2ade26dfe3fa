"""deploy: a release to a cluster. Then status, rollback and cleanup, for the days after."""

import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from deploy.aws.settings import SageMakerSettings
from deploy.cluster.lease import lease
from deploy.export.release import MODEL_ZIP, Release
from deploy.index.embedding import Encode, Loader, run_export
from deploy.index.expansion import Expander
from deploy.index.paging import Documents
from deploy.index.plan import QueryPlan, SearchPlan
from deploy.index.state import names_of
from deploy.release.cleanup import Cleanup, find_leftovers, remove_leftovers
from deploy.release.deployment import Deployment, release
from deploy.release.following import Origin
from deploy.release.record import named_alias, open_record
from deploy.release.rollback import Rollback, rollback
from deploy.release.settings import AliasSettings, CleanupSettings, DeploySettings, RollbackSettings
from deploy.release.status import KnownIds, Status, status
from deploy.upload.package import Package
from searchfit.options import Options
from searchfit.run_folder import DEPLOYMENT, EXPORT, MODEL, PAIRS, RECORD, RunFolder
from searchfit.settings import ReleaseSettings
from searchfit.stages.sources import require_cluster
from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import read_made_with
from searchfit_core.corpus.documents import documents
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity
from searchfit_core.settings import ComputeSettings

# The cache of generated queries is not among them, since those may have been paid for.
CACHES = ("vectors", "relevance", "search", "training", "training-*")


def deploy(
    cluster: Any,
    chosen: Release,
    query: QueryPlan,
    record: Path,
    run: RunFolder | None,
    options: Options,
    *,
    given_corpus: bool = False,
) -> Deployment:
    """Serve a release. Its run, if it has one, lends its corpus and its stored vectors."""
    given = options[ReleaseSettings]
    fields = given.index_fields or tuple(chosen.layout["text_fields"])
    plan = replace(SearchPlan(**chosen.layout), text_fields=fields, system=chosen.system, query=query)
    corpus = corpus_of(run) if run else None
    origin: Origin | None = read_made_with(run / PAIRS).get("read_from") if run else None
    origin = "given" if given_corpus and origin == "files" else origin
    device = options[ComputeSettings].device
    loaders = loaders_of(run, chosen.model, device)
    expander = expander_of(run, chosen.model, device) if run and chosen.system.expanded else None
    settings, hosting, ask = (
        options[DeploySettings],
        options[SageMakerSettings],
        partial(confirm, yes=given.yes),
    )
    return release(
        cluster, chosen.folder, record, settings, plan, corpus, ask, hosting, loaders, expander, origin
    )


def corpus_of(run: RunFolder) -> Documents:
    passages = cache(lambda: load_pairs(run / PAIRS).passages)
    return lambda: documents(passages())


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


def loaders_of(run: RunFolder | None, model: str, device: str) -> list[Loader]:
    """The ways to embed documents here. The run's own encoder is the faster, and has vectors in store."""
    if device != "auto":
        from searchfit_core.devices import resolve_device

        resolve_device(device)
    exported = partial(run_export, device=device)
    return [partial(_run_encoder, run, model, device), exported] if run else [exported]


def expander_of(run: RunFolder, model: str, device: str) -> Expander:
    if not (expansion := run.expansion()):
        raise SearchfitError(f"{run.path} has no generated queries to index. Name another --system.")
    identity = fingerprint(expansion.share, dict(expansion.queries))
    return Expander(expansion, partial(run.encoder, model, device), identity)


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


def report_status(path: str | Path | None, options: Options, client: Any) -> Status:
    folder = _known_folder(path, options)
    cluster, run = require_cluster(options, client), folder and trained_in(folder)
    trained_on = KnownIds(load_pairs(run / PAIRS).passages["doc_id"]) if run else None
    return status(cluster, _record(folder), options[AliasSettings].index, trained_on)


def undo(path: str | Path | None, options: Options, client: Any) -> Rollback:
    folder, settings = _known_folder(path, options), options[RollbackSettings]
    index, record = options[AliasSettings].index, _record(folder)
    if not (index or (record and record.is_file())):
        raise SearchfitError(
            f"Nothing was deployed from {path}. To roll back another's deployment, give --index."
        )
    cluster, ask = require_cluster(options, client), partial(confirm, yes=settings.yes)
    with _locked(folder):
        return rollback(cluster, record, index, dry_run=settings.dry_run, confirm=ask)


def clean_up(path: str | Path | None, options: Options, client: Any) -> Cleanup:
    folder, settings = _known_folder(path, options), options[CleanupSettings]
    cluster, index = require_cluster(options, client), options[AliasSettings].index
    with _locked(folder):
        history = open_record(cluster, _record(folder))
        aliases = [named_alias(cluster, index)] if index else history.aliases
        names = {name for alias in aliases for name in names_of(cluster, alias)}

        def find() -> Cleanup:
            found = find_leftovers(cluster, aliases, history, keep_rollback=settings.keep_rollback)
            if folder and folder.current("train"):  # Otherwise a training that was stopped goes on from them.
                caches = (one for name in CACHES for one in folder.cache.glob(name))
                found.caches = sorted(str(one) for one in caches if not one.is_symlink())
            found.dry_run = settings.dry_run
            return found

        if settings.dry_run:
            return find()
        with lease(cluster, names, "cleanup"):
            if not (found := find()).listing():
                return found
            listing = "".join(f"\n  {line}" for line in found.listing())
            if not confirm(f"To be removed:{listing}\nRemove these?", yes=settings.yes):
                raise SearchfitError("Nothing was removed.")
            if not settings.yes and find() != found:
                raise SearchfitError("The cluster has changed since that list was made. Run cleanup again.")
            remove_leftovers(cluster, history, found)
        for one in found.caches:
            shutil.rmtree(one)
    return found


def _known_folder(path: str | Path | None, options: Options) -> RunFolder | None:
    if path is None:
        if not options[AliasSettings].index:
            raise SearchfitError("Give a run folder, or the alias with --index.")
        return None
    folder, _ = locate(Path(path))
    if not any((folder / name).is_file() for name in (DEPLOYMENT, RECORD)):
        raise SearchfitError(
            f"{path} is not a run folder, and nothing was deployed from it. Give --index ALIAS in its place."
        )
    return folder


def _record(folder: RunFolder | None) -> Path | None:
    return folder / DEPLOYMENT if folder else None


def _locked(folder: RunFolder | None) -> AbstractContextManager[Any]:
    return folder.locked() if folder else nullcontext()
