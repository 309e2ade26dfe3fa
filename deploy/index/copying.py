"""What makes one index's document, or mapping, a copy of another's."""

from collections.abc import Callable
from typing import Any

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.bulk import Action, Hit, address
from deploy.index.ingest_pipeline import COPIED
from deploy.index.numbers import with_numbers_as_text
from deploy.index.plan import VECTORS

Embed = Callable[[list[Hit]], list[Hit]]
"""Gives the hits back, with vectors under `OFFER` where it can make them."""
OFFER = "_offer"


def on_the_cluster(hits: list[Hit]) -> list[Hit]:
    """The `Embed` that leaves every document to the ingest pipeline."""
    return hits


def contents(hit: Hit) -> dict[str, Any]:
    """A document as its user wrote it."""
    return {key: value for key, value in hit["_source"].items() if key != VECTORS}


def copy_action(hit: Hit, condition: dict[str, Any], *, into_ours: bool = True) -> Action:
    document = contents(hit)
    if into_ours:
        document, numbers = with_numbers_as_text(document)
        document[COPIED] = hit.get(OFFER, {}) | {"numbers": numbers}
    return "index", address(hit) | condition, document


def same_version(hit: Hit) -> dict[str, Any]:
    """Versions carry over, so that writers who set their own go on working."""
    return {"version": hit["_version"], "version_type": "external_gte"}


def copy_mapping(client: Client, source: str, target: str, *, new_fields_only: bool = False) -> None:
    """Give the target what the source's mapping has gained, before any document that needs it."""
    wanted, present = (
        call(client, "GET", f"/{escaped(name)}/_mapping")[name]["mappings"] for name in (source, target)
    )
    known = present.get("properties", {})
    fields = {
        name: field
        for name, field in wanted.pop("properties", {}).items()
        if name != VECTORS and (name not in known if new_fields_only else field != known.get(name))
    }
    rules = {key: value for key, value in wanted.items() if key != "_meta" and value != present.get(key)}
    if fields or rules:
        call(client, "PUT", f"/{escaped(target)}/_mapping", rules | {"properties": fields})
