"""LlamaIndex's fine-tuning set: `queries`, `corpus` and `relevant_docs`, each keyed by id."""

from collections.abc import Iterator, Mapping
from typing import Any

from searchfit_core.readers.file import Reading
from searchfit_core.readers.layouts.shapes import Flat
from searchfit_core.readers.rows import texts


def read(dataset: Mapping[str, Any], reading: Reading) -> Flat | None:
    parts: list[Any] = [dataset.get(name) for name in ("queries", "corpus", "relevant_docs")]
    if not all(isinstance(part, Mapping) for part in parts):
        return None
    queries, corpus, relevant = parts
    if reading.wanted == "documents":
        return ({"id": key, "text": text} for key, text in corpus.items())
    if reading.wanted == "queries":
        return ({"query_id": key, "query": text} for key, text in queries.items())
    return _pairs(queries, corpus, relevant, reading)


def _pairs(
    queries: Mapping, corpus: Mapping, relevant: Mapping, reading: Reading
) -> Iterator[dict[str, Any]]:
    unasked = dict(corpus)
    for key, query in queries.items():
        for doc_id in texts(relevant.get(key)) or [""]:
            unasked.pop(doc_id, None)
            yield {"query_id": key, "query": query, "doc_id": doc_id, "passage": corpus.get(doc_id)}
    if reading.wanted == "pairs":
        yield from ({"doc_id": doc_id, "passage": text} for doc_id, text in unasked.items())
