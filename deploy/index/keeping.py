"""The steps by which an expanded index's pipeline keeps a document's queries while its text is unchanged.

The cluster cannot make blended vectors, so it must not throw good ones away. A single `_update` brings them
along. For a whole document, `skip_existing` fetches the stored one, and copies its vectors if the digest is
the same. If not, the model embeds the digest, and that vector is dropped.
"""

from typing import Any

from deploy.index.plan import VECTORS
from deploy.index.scanning import TEXT_DIGEST
from deploy.index.state import IndexState

Processor = dict[str, Any]

SKIP_EXISTING_VERSION = (3, 0)
STASH = "_ingest.searchfit_kept"

KEEP_IF_FRESH = """
if (ctx.searchfit_parked?.digest != null) {
  ctx.searchfit_parked.document[params.key] = ctx.searchfit_parked.digest;
  if (ctx.searchfit_offer == null) { ctx[params.key] = ctx.searchfit_parked.digest; }
}
def vectors = ctx.remove(params.vectors);
if (ctx[params.key] != null && vectors instanceof List && !vectors.isEmpty() && vectors[0] instanceof Map
    && vectors[0].knn != null && vectors[0].digest == ctx[params.key]) {
  ctx[params.vectors] = vectors;
  ctx.remove(params.key);
  ctx.remove('searchfit_text');
}
"""


def keeping(
    state: IndexState, parking: Processor, hiding: Processor, rest: list[Processor]
) -> list[Processor]:
    """A pipeline's steps with ours among them. `hiding` moves the parked document out of the way."""
    if not state.plan.system.expanded:
        return [parking, hiding, *rest]
    stash, restore = (
        {"rename": {"field": field, "target_field": target, "ignore_missing": True}}
        for field, target in ((VECTORS, STASH), (STASH, VECTORS))
    )
    keep = {"source": KEEP_IF_FRESH, "params": {"vectors": VECTORS, "key": TEXT_DIGEST}}
    wanted = {"if": f"ctx.{TEXT_DIGEST} != null"}
    fetch = {
        "model_id": state.model_id,
        "field_map": {TEXT_DIGEST: VECTORS},
        "skip_existing": True,
        "ignore_failure": True,  # The writer may not be allowed to read, or the index may require routing.
    }
    fetching = [{"text_embedding": fetch | wanted}, {"script": keep | wanted}]
    return [
        {"remove": {"field": TEXT_DIGEST, "ignore_missing": True}},
        stash,
        parking,
        restore,
        {"script": keep},
        hiding,
        *(fetching if state.plan.query.version >= SKIP_EXISTING_VERSION else ()),
        stash,
        *rest,
        restore,
    ]
