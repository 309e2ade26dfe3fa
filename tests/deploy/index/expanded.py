"""Generated queries for the tiny corpus, and a plan that indexes them."""

from functools import cache

from deploy.index.expansion import Expander
from deploy.index.fields import document_passages
from deploy.index.plan import VECTORS, SearchPlan
from searchfit_core.search.expansion import Expansion
from searchfit_core.search.system import TUNED, SearchSystem

PLAN = SearchPlan(("text",), system=SearchSystem.with_ngrams(TUNED, 0.5, expanded=True))


def asked(key):
    """The word that only this document's queries have."""
    return f"zebra{key}"


def expander_for(site, model, documents, plan=PLAN, share=0.4):
    from searchfit_core.models.cached_encoder import Encoder

    queries = {
        passage: [f"where is {asked(one['_id'])}", "striped animals"]
        for one in documents
        for passage in document_passages(one, plan)
    }
    encoder = cache(lambda: Encoder(str(model.parent / "model"), site.folder / "cache", "cpu"))
    return Expander(Expansion(queries, share), encoder, f"{len(queries)} at {share}")


def with_queries(site):
    """The ids of the documents that have generated queries, with their vectors."""
    site.cluster.indices.refresh(index=site.name)
    hits = site.cluster.search(index=site.name, body={"size": 1000})["hits"]["hits"]
    stored = {hit["_id"]: hit["_source"].get(VECTORS, []) for hit in hits}
    return {key: own for key, own in stored.items() if any(one.get("queries") for one in own)}
