"""Real searches on a new index, before its alias moves."""

from deploy.cluster.calls import call, escaped
from deploy.cluster.connection import Client
from deploy.index.catalog import Note, count
from deploy.index.plan import VECTOR, VECTORS
from deploy.index.queries import Mode
from deploy.index.scanning import RAW_SEARCH, whole_hits
from deploy.index.search_pipeline import FUSION, their_pipeline
from deploy.index.searching import search_hits
from deploy.index.text import document_text
from deploy.query.publishing import rehearse

SAMPLES = 3
SAMPLE_WORDS = 12
HAS_VECTOR = {"nested": {"path": VECTORS, "query": {"exists": {"field": VECTOR}}}}


def search_fault(client: Client, alias: str, name: str, note: Note) -> str | None:
    path = f"/{escaped(name)}/{RAW_SEARCH}&preference=_primary"
    samples = whole_hits(call(client, "POST", path, {"size": SAMPLES, "query": HAS_VECTOR}))
    if not samples and count(client, name):
        return f"No document of '{name}' has any text in {', '.join(note.plan.text_fields)}."
    # The application's own fusion may be made for another number of clauses.
    their_fusion = their_pipeline(client, note).get(FUSION)
    modes: tuple[Mode, ...] = ("neural",) if their_fusion else ("neural", "hybrid")
    for sample in samples:
        text = " ".join(document_text(sample["_source"], note.plan).split()[:SAMPLE_WORDS]) or "test"
        for mode in modes:
            if not search_hits(client, name, note.plan, text, mode, 1, sources=False):
                return f"A {mode} search of '{name}' for '{text}' found nothing."
    return rehearse(client, name, note)
