"""The search that a cluster has now: finding it, and refusing to replace it with a worse one."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deploy.export.layout import MODEL_ZIP
from deploy.export.manifest import Manifest, read_manifest
from deploy.query.current import CurrentQuery, read_current_query
from deploy.release.settings import DeploySettings, QuerySettings, WeightSettings
from searchfit.options import Options
from searchfit.run_folder import EXPORT, PAIRS, RunFolder
from searchfit.stages import exporting
from searchfit_core.archive.loading import load_pairs
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.sampling import SAMPLE_PASSAGES
from searchfit_core.errors import SearchfitError
from searchfit_core.existing_search import CURRENT
from searchfit_core.files import sha256

if TYPE_CHECKING:
    from deploy.query.existing import Existing

logger = logging.getLogger(__name__)

ANYWAY = "To deploy all the same, pass --force."


def given_query(options: Options) -> CurrentQuery | None:
    source = options[QuerySettings].current_query
    return None if source is None else read_current_query(source)


def wanted_query(options: Options) -> CurrentQuery | None:
    """The same for a deployment, which can use it only with an index."""
    current = given_query(options)
    if not options[DeploySettings].index and (current or options[WeightSettings].neural_weight is not None):
        raise SearchfitError(
            "--current-query and --neural-weight need --url and --index, the index to search."
        )
    return current


def existing_search(
    cluster: Any, index: str | None, alias: str | None, current: CurrentQuery | None, source: RunFolder | Path
) -> "Existing | None":
    """What `index` serves, beside the model of a run folder or of an export."""
    from deploy.query.existing import find_existing

    if not index:
        return None
    if isinstance(source, Path):
        manifest, zips = read_manifest(source), list(source.rglob(MODEL_ZIP))
    else:
        manifest = exporting.describe(source)
        zips = list((source / EXPORT).rglob(MODEL_ZIP)) if source.current("export") else []
    return find_existing(cluster, index, alias, current, manifest, set(map(sha256, zips)))


def comparable(existing: "Existing | None", run: RunFolder) -> "Existing | None":
    """`existing` if there is something to learn from putting the run's queries to it."""
    if not (existing and existing.identities):
        return None
    passages = load_pairs(run / PAIRS).passages
    some = passages["doc_id"].iloc[:: len(passages) // SAMPLE_PASSAGES + 1].unique()
    texts = {one["_id"]: one["text"] for one in documents(passages[passages["doc_id"].isin(some)])}
    if existing.holds(texts):
        return existing
    fault = f"'{existing.target}' does not have this run's documents under the same ids"
    if CURRENT in existing.identities:
        raise SearchfitError(
            f"{fault}, so your query cannot be compared with the new one. Give `searchfit run` the index "
            f"itself as its corpus, or the --id-field that holds each _id. {ANYWAY}"
        )
    logger.warning("%s, so its live model is not compared with this one.", fault)
    return None


def unmeasured(existing: "Existing | None", manifest: Manifest) -> list[str]:
    """Those of the cluster's searches that the manifest's system has not been scored against."""
    identities = existing.identities if existing else {}
    return [
        name for name in identities if manifest.existing.get(name, {}).get("identity") != identities[name]
    ]


def refuse_a_loss(existing: "Existing | None", manifest: Manifest, weight: float) -> None:
    """The weight is judged by the nearest one that was measured."""
    missing = unmeasured(existing, manifest)
    if CURRENT in missing:
        raise SearchfitError(
            "Nothing shows that this model's search is as good as your current query. That takes the run "
            f"folder of a model that was tuned for search, and this is none. {ANYWAY}"
        )
    for name in existing.identities.keys() - missing if existing else ():
        losses: dict[str, Any] = manifest.existing[name]["losses"]
        tried = [one for one in losses if bool(float(one)) == bool(weight)]
        if loss := losses[min(tried, key=lambda one: abs(float(one) - weight))]:
            raise SearchfitError(f"The new search is worse, so nothing was deployed. {loss} {ANYWAY}")
