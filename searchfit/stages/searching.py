"""search: in the run's own corpus, or in a cluster."""

import logging
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from searchfit.options import Options
from searchfit.report.data import Report
from searchfit.results import Hit, Hits
from searchfit.run_folder import DEPLOYMENT, PAIRS, RunFolder
from searchfit.settings import IndexSettings, SearchSettings, SystemSettings
from searchfit.stages.sources import optional_cluster
from searchfit_core.corpus.sampling import SAMPLE_PASSAGES
from searchfit_core.errors import SearchfitError
from searchfit_core.files import content_hash, fingerprint, model_identity
from searchfit_core.search.system import BASE, EQUAL_WEIGHT, TUNED, SearchBackend, SearchSystem
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from deploy.query.existing import Existing
    from searchfit_core.pairs import Pairs
    from searchfit_core.search.local import LocalSearch

logger = logging.getLogger(__name__)


def search(folder: RunFolder, text: str, options: Options, client: Any) -> Hits:
    settings, name = options[SearchSettings], options[SystemSettings].system
    if not text.strip():
        raise SearchfitError("The query is blank. Give some text to search for.")
    if name and (settings.mode or settings.untuned):
        raise SearchfitError("--system names a whole search. Leave out --mode and --untuned.")
    if cluster := optional_cluster(options, client):
        from deploy.query.search import ClusterSearch
        from deploy.release.record import open_record

        if settings.untuned or name:
            flag = "--system" if name else "--untuned"
            raise SearchfitError(f"The cluster has only the deployed model. Leave out {flag} or --url.")
        alias = open_record(cluster, folder / DEPLOYMENT).alias_for(options[IndexSettings].index)
        deployed = ClusterSearch.deployed(cluster, alias)
        return top_hits(
            deployed, deployed.plan.system.in_mode(settings.mode or "recommended"), text, settings.top_k
        )

    folder.require_model()
    system = _local_system(folder, settings, name)
    if system.has_user_query:
        logger.warning("Only the cluster can answer your own query, so BM25 stands in for it. See --url.")
    models = fingerprint([model_identity(model) for model in folder.models().values()])
    local = local_search(
        folder.path.resolve(), content_hash(folder / PAIRS), models, options[ComputeSettings].device
    )
    return top_hits(local, system.with_user_query(False), text, settings.top_k)


def top_hits(backend: SearchBackend, system: SearchSystem, text: str, count: int) -> Hits:
    """A system's first hits, each with its text and its retrievers' parts of its score."""
    (found,) = backend.search(system, [text], count)
    texts, parts = backend.texts(system, text, list(found.scores)), found.parts()
    return Hits(
        Hit(key, score, *texts[key], {name: part[key] for name, part in parts.items() if key in part})
        for key, score in found.scores.items()
        if key in texts
    )


def _local_system(folder: RunFolder, settings: SearchSettings, name: str | None) -> SearchSystem:
    """What `deploy` would serve, unless the settings ask for another. Before any report, the tuned model."""
    report = folder.report()
    mode = settings.mode or ("recommended" if name or (report and not settings.untuned) else "neural")
    if mode != "recommended":
        weight = report.neural_weight if isinstance(report, Report) and not settings.untuned else EQUAL_WEIGHT
        return SearchSystem.weighted(BASE if settings.untuned else TUNED, weight).in_mode(mode)
    if settings.untuned:
        raise SearchfitError("--mode recommended names its own model. Leave out --untuned.")
    if not report:
        raise SearchfitError(f"Nothing is recommended yet. Run `searchfit evaluate {folder.path}`.")
    return report.system(name or folder.last_settings("export").get("system"))


@lru_cache(maxsize=1)
def local_search(path: Path, corpus: str, models: str, device: str) -> SearchBackend:
    """Kept loaded while those hashes hold, so that a notebook's later searches take milliseconds."""
    from searchfit_core.archive.loading import load_pairs

    folder = RunFolder(path)
    return open_search(folder, load_pairs(folder / PAIRS), device)


def open_search(
    folder: RunFolder, pairs: "Pairs", device: str, existing: "Existing | None" = None
) -> "LocalSearch":
    """The run's whole corpus, or what the filters of the application's query let through."""
    from searchfit_core.search.local import LocalSearch
    from searchfit_core.search.ranking import Collection

    corpus = collection = Collection(pairs.passages, pairs.language)
    cluster = existing.current if existing and existing.current_queries else None
    held = [content_hash(folder / PAIRS)]
    if existing and cluster and len(visible := existing.visible(corpus.ids)) < len(corpus):
        if not visible:
            raise SearchfitError("The filters of your query let none of this run's documents through.")
        collection = Collection(corpus.passages_of(corpus.marks(visible)), pairs.language)
        held += collection.ids
    if len(pairs.passages) > SAMPLE_PASSAGES:
        collection = Collection(pairs.passages, pairs.language, folder.cache).part(collection.passages)
    store = folder.cache / "search" / fingerprint(*held)
    return LocalSearch(collection, partial(folder.encoder, device=device), cluster, store, folder.expansion())
