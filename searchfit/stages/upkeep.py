"""status, rollback and cleanup: the days after a deployment."""

import shutil
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from deploy.cluster.lease import lease
from deploy.index.state import names_of
from deploy.release.cleanup import Cleanup, find_leftovers, remove_leftovers
from deploy.release.record import named_alias, open_record
from deploy.release.rollback import Rollback, rollback
from deploy.release.settings import AliasSettings, CleanupSettings, RollbackSettings
from deploy.release.status import KnownIds, Status, status
from searchfit.options import Options
from searchfit.run_folder import DEPLOYMENT, PAIRS, RECORD, RunFolder
from searchfit.stages.deployment import confirm, locate, trained_in
from searchfit.stages.sources import require_cluster
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError

# The cache of generated queries is not among them, since those may have been paid for.
CACHES = ("vectors", "relevance", "search", "training", "training-*")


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
                found.caches = sorted(str(cache) for name in CACHES for cache in folder.cache.glob(name))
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
        for cache in found.caches:
            shutil.rmtree(cache)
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
