"""From any source to a table of passages, with an account of what was left out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from searchfit_core.corpus.documents import join_parts
from searchfit_core.corpus.fields import Fields, choose_fields
from searchfit_core.corpus.passages import passage_spans
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.summary import CorpusSummary, Lengths
from searchfit_core.corpus.words import has_words
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import PASSAGE_COLUMNS
from searchfit_core.progress import progress
from searchfit_core.readers.inputs import Row, Source, read_rows, source_name
from searchfit_core.readers.names import listed
from searchfit_core.readers.rows import texts
from searchfit_core.readers.tally import Tally


@dataclass(frozen=True)
class Corpus:
    """`passages` has PASSAGE_COLUMNS and `start`, each passage's offset in its document's text."""

    passages: pd.DataFrame
    summary: CorpusSummary


class _Document(NamedTuple):
    where: str
    title: str
    text: str


def read_corpus(source: Source, settings: CorpusSettings | None = None) -> Corpus:
    settings = settings or CorpusSettings()
    skipped, notes = Tally(), Tally()
    rows = list(
        _without_vectors(read_rows(source, encoding=settings.encoding, sheet=settings.sheet, skipped=skipped))
    )
    if not rows:
        raise _empty(source, skipped, "Give it at least one document.")
    found, textual = _survey(rows)
    fields = choose_fields(list(found), textual, settings)
    documents = _documents(rows, fields, skipped, notes)
    if not documents:
        raise _empty(source, skipped, f"Its fields are {listed(found)}; --fields chooses among them.")
    passages = pd.DataFrame(_passages(documents, settings), columns=[*PASSAGE_COLUMNS, "start"])
    skipped.log()
    summary = CorpusSummary(
        fields_found=found,
        fields_used=fields.text,
        id_field=fields.id,
        title_field=fields.title,
        rows=len(rows),
        documents=len(documents),
        split_documents=passages.loc[passages["start"] > 0, "doc_id"].nunique(),
        passages=len(passages),
        passage_characters=Lengths.of(passages["text"]),
        skipped=skipped.counted(),
        notes=notes.counted(),
    )
    return Corpus(passages, summary)


def _empty(source: Source, skipped: Tally, way_out: str) -> SearchfitError:
    reasons = "".join(
        f" Skipped {item.count} ({item.reason}): {item.examples[0]}." for item in skipped.counted()
    )
    return SearchfitError(f"{source_name(source)} holds no text: the corpus is empty.{reasons} {way_out}")


def _without_vectors(rows: Iterable[Row]) -> Iterator[Row]:
    """An index's stored embeddings would take many times the memory of its text."""
    for row in rows:
        vectors = [name for name, value in row.values.items() if _is_vector(value)]
        for name in vectors:
            del row.values[name]
        yield row


def _is_vector(value: object) -> bool:
    return isinstance(value, list) and len(value) > 16 and isinstance(value[0], int | float)


def _survey(rows: list[Row]) -> tuple[dict[str, int], list[str]]:
    """How many rows fill each field, and the fields that hold letters anywhere."""
    filled: Counter[str] = Counter()
    textual: set[str] = set()
    for row in rows:
        for name, value in row.values.items():
            text = row.text(name)
            filled[name] += bool(text)
            if name not in textual and isinstance(value, str | list) and any(map(str.isalpha, text)):
                textual.add(name)
    return dict(filled), [name for name in filled if name in textual]


def _documents(rows: list[Row], fields: Fields, skipped: Tally, notes: Tally) -> dict[str, _Document]:
    documents: dict[str, _Document] = {}
    seen: set[str] = set()
    for position, row in enumerate(rows):
        text = join_parts([part for name in fields.text for part in texts(row.get(name))])
        if not has_words(text):
            skipped.add("no words, only signs" if text else "no text", row.where)
            continue
        doc_id = row.id(fields.id) if fields.id else str(position)
        if not doc_id:
            doc_id = f"row-{position}"
            notes.add("no id, so named by position", row.where)
        if first := documents.get(doc_id):
            _check_same(doc_id, first, row.where, text)
            skipped.add("the same id and text as an earlier row", row.where)
            continue
        title = row.text(fields.title) if fields.title else ""
        if title == text and len(fields.text) > 1:
            notes.add("a title and no text", row.where)
        if text in seen:
            notes.add("the same text as an earlier document", row.where)
        seen.add(text)
        documents[doc_id] = _Document(row.where, title, text)
    return documents


def _check_same(doc_id: str, first: _Document, where: str, text: str) -> None:
    if first.text != text:
        raise SearchfitError(
            f"The id {doc_id!r} is repeated: {first.where} and {where} are different documents. "
            "Give each its own id, or name another field with --id-field."
        )


def _passages(
    documents: dict[str, _Document], settings: CorpusSettings
) -> Iterator[tuple[str, str, str, str, int]]:
    mark = "#"
    while any(mark in doc_id for doc_id in documents):  # No document's id can then be a passage's.
        mark *= 2
    with progress("Splitting documents", len(documents)) as advance:
        for doc_id, (_, title, text) in documents.items():
            spans = passage_spans(text, settings.passage_tokens, settings.passage_overlap)
            for number, (start, end) in enumerate(spans, 1):
                passage_id = doc_id if len(spans) == 1 else f"{doc_id}{mark}{number}"
                yield passage_id, doc_id, "" if start else title[:end], text[start:end], start
            advance(1)
