"""search: in the run's own corpus, or in a cluster."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from searchfit.options import Options
from searchfit.results import Hit, Hits
from searchfit.run_folder import DEPLOYMENT, MODEL, PAIRS, REPORT, TRAINING, RunFolder
from searchfit.settings import IndexSettings, SearchSettings
from searchfit.stages.sources import optional_cluster
from searchfit_core.errors import SearchfitError
from searchfit_core.files import content_hash, fingerprint, model_identity, read_json
from searchfit_core.search_system import BM25, EQUAL_WEIGHT, TUNED, SearchSystem
from searchfit_core.settings import ComputeSettings

if TYPE_CHECKING:
    from finetune.retrieval.searcher import Searcher


def search(folder: RunFolder, text: str, options: Options, client: Any) -> Hits:
    settings = options[SearchSettings]
    if not text.strip():
        raise SearchfitError("The query is blank. Give some text to search for.")
    if cluster := optional_cluster(options, client):
        from deploy.index.searching import search_cluster

        if settings.untuned:
            raise SearchfitError("The cluster has only the tuned model. Leave out --untuned or --url.")
        index = options[IndexSettings].index
        found = search_cluster(
            cluster, folder / DEPLOYMENT, text, mode=settings.mode, k=settings.top_k, index=index
        )
        return Hits(Hit(hit.id, hit.score, hit.text) for hit in found)

    folder.require_model()
    model = read_json(folder / TRAINING)["base"] if settings.untuned else str((folder / MODEL).resolve())
    key = fingerprint(content_hash(folder / PAIRS), model_identity(model))
    searcher = _searcher(folder.path.resolve(), model, key, options[ComputeSettings].device)
    weighed = folder.current("evaluate") and not settings.untuned
    weight = read_json(folder / REPORT)["neural_weight"] if weighed else None
    system = {
        "keyword": SearchSystem.alone(BM25),
        "neural": SearchSystem.alone(TUNED),
        "hybrid": SearchSystem.hybrid(TUNED, weight or EQUAL_WEIGHT),
    }[settings.mode]
    hits = searcher.search(text, system, settings.top_k)
    return Hits(Hit(key, score, searcher.collection.documents[key]) for key, score in hits.items())


@lru_cache(maxsize=2)
def _searcher(path: Path, model: str, key: str, device: str) -> "Searcher":
    """Kept loaded, so that a notebook's later searches take milliseconds."""
    from finetune.retrieval.searcher import Searcher
    from searchfit_core.archive.loading import load_pairs

    folder = RunFolder(path)
    return Searcher(load_pairs(folder / PAIRS), model, folder.cache, key, device)
