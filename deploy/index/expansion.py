"""Adding generated queries to the vectors that this machine offers for an expanded index."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from pydantic_core import from_json, to_json

from deploy.cluster.connection import Client
from deploy.index.bulk import Hit
from deploy.index.embedding import Embedder, Loader, predicted, shortened
from deploy.index.keywords import QUERIES
from deploy.index.plan import SearchPlan
from deploy.index.reindex import OFFER, Embed, on_the_cluster
from deploy.index.state import IndexState
from deploy.upload.package import Package
from searchfit_core.progress import unreported
from searchfit_core.search.expansion import Expansion

if TYPE_CHECKING:
    from searchfit_core.models.cached_encoder import Encoder

Queries = Mapping[str, Sequence[str]]
"""Generated queries, by their passage's text."""


@dataclass(frozen=True)
class Expander:
    """A run's generated queries, and its model to embed them."""

    expansion: Expansion
    encoder: Callable[[], "Encoder"]
    identity: str
    """A fingerprint of the queries that were evaluated. Those added since do not change it."""

    def knowing(self, more: Queries) -> "Expander":
        """With these queries for the passages that have none."""
        queries = ChainMap(cast(Any, self.expansion.queries), cast(Any, more))
        return replace(self, expansion=replace(self.expansion, queries=queries))

    def embed(self, embedder: Embedder, hits: list[Hit]) -> list[Hit]:
        """The hits with offers, in which every passage that has queries is blended with them."""
        hits, entries, asked = embedder(hits), [], []
        offers = {place: from_json(hit[OFFER]["vectors"]) for place, hit in enumerate(hits) if OFFER in hit}
        for place, offer in offers.items():
            found = self.expansion.of(embedder.passage_texts(hits[place]))
            for entry, queries in zip(offer, found, strict=True):
                if queries:
                    entry[QUERIES] = list(queries)
                    entries.append(entry)
                    asked.append(queries)
        if entries:
            own = np.array([entry["knn"] for entry in entries], np.float32)
            if embedder.package.space_type == "cosinesimil":
                own /= np.linalg.norm(own, axis=1, keepdims=True)
            with unreported():
                vectors = shortened(self.expansion.blend(self.encoder(), own, asked))
            for entry, vector in zip(entries, vectors, strict=True):
                entry["knn"] = vector.tolist()
        return [
            hit | {OFFER: hit[OFFER] | {"vectors": to_json(offers[place]).decode()}}
            if place in offers
            else hit
            for place, hit in enumerate(hits)
        ]


def embedding(
    client: Client, package: Package, state: IndexState, loaders: Sequence[Loader], expander: Expander | None
) -> Embed:
    """What embeds the documents that are written to an index."""
    if expander:
        return partial(expander.embed, embedder_for(client, package, state.model_id, state.plan, loaders))
    return Embedder(client, package, state.model_id, state.plan, loaders) if loaders else on_the_cluster


def embedder_for(
    client: Client, package: Package, model_id: str, plan: SearchPlan, loaders: Sequence[Loader]
) -> Embedder:
    """For an expanded plan. Its vectors are blended here, so the last resort is to fetch the cluster's."""
    ask_the_cluster = partial(predicted, client, model_id, package)
    return Embedder(client, package, model_id, plan, [*loaders, lambda _: ask_the_cluster])
