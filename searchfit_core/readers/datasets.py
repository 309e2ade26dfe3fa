"""Readers of well-known nested records. Each gives flat records, or None for another shape."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint
from searchfit_core.readers.file import Reading
from searchfit_core.readers.rows import join_parts, texts

DPR_POSITIVES = ("positive_ctxs", "positive_passages")
DPR_NEGATIVES = ("hard_negative_ctxs", "negative_ctxs", "negative_passages")

Flat = Iterable[Mapping[str, Any]]


def read_squad(article: Mapping[str, Any], reading: Reading) -> Flat | None:
    """A SQuAD article's paragraphs, each a `context` with its questions."""
    is_squad = _is_list_with(found := article["paragraphs"]) and any("context" in one for one in found)
    return _squad_records(article, reading) if is_squad else None


def _squad_records(article: Mapping[str, Any], reading: Reading) -> Iterator[dict[str, Any]]:
    title = str(article.get("title") or "").replace("_", " ")
    for paragraph in article["paragraphs"]:
        if not (text := str(paragraph.get("context") or "").strip()):
            reading.skipped.add("a paragraph with no context", repr(title))
            continue
        key = paragraph.get("document_id", fingerprint(title, text))
        if reading.wanted == "documents":
            yield {"id": key, "title": title, "text": text}
            continue
        context = {"doc_id": key, "passage": _passage(title, text)}
        questions = paragraph["qas"] if _is_list_with(paragraph.get("qas"), "question") else []
        answered = [one for one in questions if not one.get("is_impossible")]
        for _ in range(len(questions) - len(answered)):
            reading.skipped.add("a question that its paragraph does not answer", repr(title))
        yield from ({"query_id": one.get("id"), "query": one["question"], **context} for one in answered)
        if not answered and reading.wanted == "pairs":
            yield context


def read_dpr(example: Mapping[str, Any], reading: Reading) -> Flat | None:
    """A query with lists of positive and negative passages, as DPR and Tevatron keep them."""
    right, wrong = ([example.get(name) or [] for name in names] for names in (DPR_POSITIVES, DPR_NEGATIVES))
    if not all(_is_list_with(contexts, "text") for contexts in right + wrong):
        return None
    return _dpr_records(example, list(chain(*right)), list(chain(*wrong)), reading)


def read_ms_marco(example: Mapping[str, Any], reading: Reading) -> Flat | None:
    """MS MARCO marks the right ones among `passages`, a list of objects or an object of lists."""
    found = example["passages"]
    if isinstance(found, Mapping) and all(isinstance(column, Collection) for column in found.values()):
        found = [dict(zip(found, values, strict=False)) for values in zip(*found.values(), strict=False)]
    if not found or not _is_list_with(found, "passage_text", "is_selected"):
        return None
    right, wrong = (
        [{"text": one["passage_text"]} for one in found if bool(one["is_selected"]) == selected]
        for selected in (True, False)
    )
    return _dpr_records(example, right, wrong, reading)


def _dpr_records(
    example: Mapping[str, Any], right: list, wrong: list, reading: Reading
) -> Iterator[dict[str, Any]]:
    asked = {"query_id": example.get("query_id"), "query": example.get("question") or example.get("query")}
    if reading.wanted == "queries":
        yield asked
        return
    for column, contexts in (
        ("passage", right),
        ("negative", [] if reading.wanted == "judgments" else wrong),
    ):
        for context in contexts:
            title, text = context.get("title"), context["text"]
            given = (context[name] for name in ("passage_id", "psg_id", "docid", "id") if name in context)
            key = next(given, fingerprint(str(title), str(text)))
            if reading.wanted == "documents":
                yield {"id": key, "title": title, "text": text}
            else:
                yield {**asked, "doc_id": key, column: _passage(title, text)}


def read_llamaindex(dataset: Mapping[str, Any], reading: Reading) -> Flat | None:
    """LlamaIndex's fine-tuning set: `queries`, `corpus` and `relevant_docs`, each keyed by id."""
    parts: list[Any] = [dataset.get(name) for name in ("queries", "corpus", "relevant_docs")]
    if not all(isinstance(part, Mapping) for part in parts):
        return None
    queries, corpus, relevant = parts
    if reading.wanted == "documents":
        return ({"id": key, "text": text} for key, text in corpus.items())
    if reading.wanted == "queries":
        return ({"query_id": key, "query": text} for key, text in queries.items())
    return _llamaindex_pairs(queries, corpus, relevant, reading)


def _llamaindex_pairs(
    queries: Mapping, corpus: Mapping, relevant: Mapping, reading: Reading
) -> Iterator[dict[str, Any]]:
    unasked = dict(corpus)
    for key, query in queries.items():
        for doc_id in texts(relevant.get(key)) or [""]:
            unasked.pop(doc_id, None)
            yield {"query_id": key, "query": query, "doc_id": doc_id, "passage": corpus.get(doc_id)}
    if reading.wanted == "pairs":
        yield from ({"doc_id": doc_id, "passage": text} for doc_id, text in unasked.items())


def read_ratings(rated: Mapping[str, Any], reading: Reading) -> Flat | None:
    """Quepid's or the Workbench's query with `ratings`: a list of objects, or an object keyed by id."""
    query, ratings = rated.get("query") or rated.get("query_text"), rated["ratings"]
    if reading.wanted == "documents" or not isinstance(query, str):
        return None
    if reading.wanted == "queries" or not ratings:
        return [{"query": query}]
    if isinstance(ratings, Mapping):
        return ({"query": query, "doc_id": key, "rating": rating} for key, rating in ratings.items())
    if isinstance(ratings, list) and all(isinstance(one, Mapping) for one in ratings):
        return ({**one, "query": query} for one in ratings)
    return None


def read_query_set(stored: Mapping[str, Any], reading: Reading) -> Flat | None:
    """A Search Relevance Workbench query set. One sampled from a log may map each query to its count."""
    queries = stored["querySetQueries"]
    if isinstance(queries, Mapping):
        return ({"query": text} for text in queries)
    return ({"query": one["queryText"]} for one in queries) if _is_list_with(queries, "queryText") else None


def read_judgment_list(stored: Mapping[str, Any], reading: Reading) -> Flat | None:
    if (status := stored.get("status", "COMPLETED")) != "COMPLETED":
        raise SearchfitError(
            f"The judgment list {stored.get('name')!r} has the status {status}, so its ratings are not "
            "whole. Export it again once it is COMPLETED."
        )
    return stored["judgmentRatings"] if _is_list_with(stored["judgmentRatings"], "query") else None


def _is_list_with(value: Any, *keys: str) -> bool:
    """Whether a value is a list of objects that all have these keys."""
    return isinstance(value, list) and all(
        isinstance(item, Mapping) and all(key in item for key in keys) for item in value
    )


def _passage(title: Any, text: Any) -> str:
    """The text that the same document has in a corpus."""
    return join_parts(texts([title, text]))


# Each reader, under a key that only its records have.
LAYOUTS: dict[str, Callable[[Mapping[str, Any], Reading], Flat | None]] = {
    "paragraphs": read_squad,
    "relevant_docs": read_llamaindex,
    **dict.fromkeys(DPR_POSITIVES, read_dpr),
    "passages": read_ms_marco,
    "ratings": read_ratings,
    "querySetQueries": read_query_set,
    "judgmentRatings": read_judgment_list,
}
