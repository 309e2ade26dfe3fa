"""SQuAD's form: an article's paragraphs, each a `context` with its questions."""

from collections.abc import Iterator, Mapping
from typing import Any

from searchfit_core.files import fingerprint
from searchfit_core.readers.file import Reading
from searchfit_core.readers.layouts.shapes import Flat, is_list_with, passage


def read(article: Mapping[str, Any], reading: Reading) -> Flat | None:
    is_squad = is_list_with(found := article["paragraphs"]) and any("context" in one for one in found)
    return _records(article, reading) if is_squad else None


def _records(article: Mapping[str, Any], reading: Reading) -> Iterator[dict[str, Any]]:
    title = str(article.get("title") or "").replace("_", " ")
    for paragraph in article["paragraphs"]:
        if not (text := str(paragraph.get("context") or "").strip()):
            reading.skipped.add("a paragraph with no context", repr(title))
            continue
        key = paragraph.get("document_id", fingerprint(title, text))
        if reading.wanted == "documents":
            yield {"id": key, "title": title, "text": text}
            continue
        context = {"doc_id": key, "passage": passage(title, text)}
        questions = paragraph["qas"] if is_list_with(paragraph.get("qas"), "question") else []
        answered = [one for one in questions if not one.get("is_impossible")]
        for _ in range(len(questions) - len(answered)):
            reading.skipped.add("a question that its paragraph does not answer", repr(title))
        yield from ({"query_id": one.get("id"), "query": one["question"], **context} for one in answered)
        if not answered and reading.wanted == "pairs":
            yield context
