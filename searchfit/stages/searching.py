"""search: in the run's own corpus, or in a cluster."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from searchfit.options import Options
from searchfit.results import Hit, Hits
from searchfit.run_folder import DEPLOYMENT, PAIRS, RunFolder
from searchfit.settings import IndexSettings, SearchSettings
from searchfit.stages.sources import optional_cluster
from searchfit.stages.systems import current_report, models_of, recommended_system, tuned_hybrid
from searchfit_core.errors import SearchfitError
from searchfit_core.files import content_hash, fingerprint, model_identity
from searchfit_core.search.identifiers import is_identifier
from searchfit_core.search.system import BASE, BM25, TUNED, SearchSystem
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from searchfit_core.search.searcher import Searcher


def search(folder: RunFolder, text: str, options: Options, client: Any) -> Hits:
    settings = options[SearchSettings]
    if not text.strip():
        raise SearchfitError("The query is blank. Give some text to search for.")
    if cluster := optional_cluster(options, client):
        from deploy.query.searching import search_cluster

        if settings.untuned:
            raise SearchfitError("The cluster has only the deployed model. Leave out --untuned or --url.")
        index = options[IndexSettings].index
        found = search_cluster(
            cluster, folder / DEPLOYMENT, text, mode=settings.mode, k=settings.top_k, index=index
        )
        return Hits(Hit(hit.id, hit.score, hit.text, hit.passage) for hit in found)

    folder.require_model()
    system = _system(folder, settings)
    model = models_of(folder)[system.model or BASE]
    key = fingerprint(content_hash(folder / PAIRS), model_identity(model))
    searcher = _searcher(folder.path.resolve(), model, key, options[ComputeSettings].device)
    if settings.mode == "recommended":
        floor = current_report(folder).get("floors", {}).get(system.model, {}).get("cosine")
        hits = searcher.serve(text, system, settings.top_k, floor)
    else:
        hits = searcher.search(text, system, settings.top_k)
    by_words = not system.model or (settings.mode == "recommended" and is_identifier(text))
    texts = searcher.texts(text, hits, by_words=by_words)
    return Hits(Hit(key, hits[key], *texts[key]) for key in hits)


def _system(folder: RunFolder, settings: SearchSettings) -> SearchSystem:
    report = current_report(folder)
    if settings.mode == "recommended":
        if settings.untuned:
            raise SearchfitError("--mode recommended names its own model. Leave out --untuned.")
        if not report:
            raise SearchfitError(f"Nothing is recommended yet. Run `searchfit evaluate {folder.path}`.")
        return recommended_system(report)
    if settings.mode == "hybrid":
        return SearchSystem.hybrid(BASE) if settings.untuned else tuned_hybrid(report)
    return SearchSystem.alone(BM25 if settings.mode == "keyword" else BASE if settings.untuned else TUNED)


@lru_cache(maxsize=2)
def _searcher(path: Path, model: str, key: str, device: str) -> "Searcher":
    """Kept loaded, so that a notebook's later searches take milliseconds."""
    from searchfit_core.archive.loading import load_pairs
    from searchfit_core.search.searcher import Searcher

    folder = RunFolder(path)
    return Searcher(load_pairs(folder / PAIRS), model, folder.cache, key, device)
