"""A document's whole text: joined from its fields, or put together again from its passages."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from searchfit_core.corpus.fields import Fields
from searchfit_core.corpus.words import has_words
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.rows import Row, join_parts
from searchfit_core.readers.tally import Tally


class Document(NamedTuple):
    id: str
    title: str
    text: str


def row_documents(rows: Iterable[Row], fields: Fields, skipped: Tally, notes: Tally) -> Iterator[Document]:
    """A document for each row that has words and is no repeat. Only hashes of earlier texts are kept."""
    earlier: dict[str, tuple[str, int]] = {}
    seen: set[int] = set()
    for position, row in enumerate(rows):
        text = join_parts([part for name in fields.text for part in fields.parts(row, name)])
        if not has_words(text):
            skipped.add("no words, only signs" if text else "no text", row.where)
            continue
        if not (doc_id := row.id(fields.id) if fields.id else str(position)):
            doc_id = f"row-{position}"
            notes.add("no id, so named by position", row.where)
        if first := earlier.get(doc_id):
            if first[1] != hash(text):
                raise SearchfitError(
                    f"The id {doc_id!r} is repeated: {first[0]} and {row.where} are different documents. "
                    "Give each its own id, or name another field with --id-field."
                )
            skipped.add("the same id and text as an earlier row", row.where)
            continue
        title = " ".join(fields.parts(row, fields.title)) if fields.title else ""
        if title == text and len(fields.text) > 1:
            notes.add("a title and no text", row.where)
        if hash(text) in seen:
            notes.add("the same text as an earlier document", row.where)
        seen.add(hash(text))
        earlier[doc_id] = row.where, hash(text)
        yield Document(doc_id, title, text)


def documents(passages: pd.DataFrame) -> Iterator[dict[str, str]]:
    """Each document's `_id`, `title` and whole `text`, which begins with the title.

    The `start` column says where passages overlap. Without it they are joined by a space, in order.
    """
    parts: dict[str, list[tuple[int, str, str]]] = {}
    starts = passages["start"] if "start" in passages else [0] * len(passages)
    rows = zip(passages["doc_id"], starts, passages["title"], passages["text"], strict=True)
    for doc_id, start, title, text in rows:
        own = text.removeprefix(f"{title} ") if start and title else text  # Later passages repeat the title.
        parts.setdefault(doc_id, []).append((start, title, own))
    for doc_id, group in parts.items():
        (_, title, text), *rest = sorted(group, key=lambda part: part[0])
        for start, repeated, more in rest:
            title = repeated or title
            text += more[len(text) - start :] if 0 < start <= len(text) else f" {more}"
        yield {"_id": doc_id, "title": title, "text": text}
