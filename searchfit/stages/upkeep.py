"""status and cleanup: the days after a deployment."""

import logging
import shutil
import sys
from pathlib import Path
from typing import Any

from deploy.release.cleanup import Cleanup, find_leftovers, remove_leftovers
from deploy.release.record import open_record
from deploy.release.settings import CleanupSettings
from deploy.release.status import KnownIds, Status, status
from searchfit.options import Options
from searchfit.run_folder import DEPLOYMENT, PAIRS, RECORD, RunFolder
from searchfit.stages.deployment import agrees, locate, trained_in
from searchfit.stages.sources import require_cluster
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

# The cache of generated queries is not among them, since those may have been paid for.
CACHES = ("vectors", "relevance", "search", "training", "training-*")


def report_status(path: Path, options: Options, client: Any) -> Status:
    folder = _known_folder(path)
    cluster, run = require_cluster(options, client), trained_in(folder)
    trained_on = KnownIds(load_pairs(run / PAIRS).passages["doc_id"]) if run else None
    return status(cluster, folder / DEPLOYMENT, trained_on)


def clean_up(path: Path, options: Options, client: Any) -> Cleanup:
    folder, settings = _known_folder(path), options[CleanupSettings]
    cluster = require_cluster(options, client)
    with folder.locked():
        history = open_record(cluster, folder / DEPLOYMENT)
        found = find_leftovers(cluster, history, keep_rollback=settings.keep_rollback)
        if folder.current("train"):  # Otherwise a training that was stopped goes on from them.
            found.caches = sorted(str(cache) for name in CACHES for cache in folder.cache.glob(name))
        found.dry_run = settings.dry_run
        if settings.dry_run or not found.listing():
            return found
        _announce(found, ask=not settings.yes and bool(sys.stdin and sys.stdin.isatty()))
        remove_leftovers(cluster, history, found)
        for cache in found.caches:
            shutil.rmtree(cache)
    return found


def _known_folder(path: Path) -> RunFolder:
    folder, _ = locate(path)
    if not any((folder / name).is_file() for name in (DEPLOYMENT, RECORD)):
        raise SearchfitError(f"{path} is not a run folder, and nothing was deployed from it.")
    return folder


def _announce(found: Cleanup, ask: bool) -> None:
    listing = "".join(f"\n  {line}" for line in found.listing())
    if not ask:
        logger.warning("Removing:%s", listing)
    elif not agrees(f"To be removed:{listing}\nRemove these?"):
        raise SearchfitError("Nothing was removed.")
