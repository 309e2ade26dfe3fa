"""From a source to rows, documents and passages, with an account of what was left out."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from searchfit_core.corpus.fields import choose_fields
from searchfit_core.corpus.kept_fields import KeptFields
from searchfit_core.corpus.passages import Windows, passage_rows
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.splitter import Splitter
from searchfit_core.corpus.spooling import SpooledDocuments, SpooledRows
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger, summarised
from searchfit_core.pairs import PASSAGE_COLUMNS, CorpusProfile
from searchfit_core.progress import progress
from searchfit_core.readers.file import Reading
from searchfit_core.readers.inputs import Source, read_rows, source_name
from searchfit_core.readers.names import listed
from searchfit_core.readers.rows import Counted, Row, Tally
from searchfit_core.scratch import batched, mapped_table

Fit = Callable[[CorpusProfile], Splitter | None]
"""Gives the splitter for the model that such a corpus gets."""

SAMPLED_DOCUMENTS, SAMPLED_CHARACTERS = 200, 20_000


@dataclass(frozen=True)
class Lengths:
    """Lengths in characters."""

    shortest: int
    median: int
    percentile_95: int
    longest: int

    @classmethod
    def of(cls, lengths: Sequence[int]) -> "Lengths":
        return cls(*(round(length) for length in np.quantile(lengths, [0, 0.5, 0.95, 1])))


@dataclass(frozen=True)
class CorpusSummary:
    """What `inspect` shows.

    Attributes:
        fields_found: Each field, with the number of rows in which it is not blank.
        fields_used: The fields that are joined, in order, as the corpus spells them.
        fields_unused: The fields that hold something and are neither text nor id.
        markup_fields: The used fields whose HTML is taken out.
        kept_fields: The fields that a new index keeps beside the text, under its names, with their kinds.
        id_field: None where documents are numbered by position, from 0.
        rows: Records read, of which `documents` were kept.
        split_documents: Documents of more than one passage.
        skipped: What was left out, and why.
        notes: What was kept but is worth a look.
    """

    fields_found: dict[str, int]
    fields_used: tuple[str, ...]
    fields_unused: tuple[str, ...]
    markup_fields: tuple[str, ...]
    kept_fields: dict[str, str]
    id_field: str | None
    title_field: str | None
    rows: int
    documents: int
    split_documents: int
    passages: int
    passage_characters: Lengths
    skipped: tuple[Counted, ...]
    notes: tuple[Counted, ...]


@dataclass(frozen=True)
class Corpus:
    """`passages` has PASSAGE_COLUMNS and `start`, each passage's offset in its document's text.

    If documents keep other fields, `fields` has them as JSON, on each one's first passage.
    The text of a large corpus is mapped from a temporary file, which lasts as long as the table.
    """

    passages: pd.DataFrame
    summary: CorpusSummary
    read_from: str = "files"
    """Or "index", whose documents a deployment must not take for those of files."""
    splitter: Splitter | None = None
    """What cut the passages, unless they are windows of words."""
    language: str | None = None
    """That which chose the splitter's model, so that training chooses the same."""

    @cached_property
    def profile(self) -> CorpusProfile:
        return CorpusProfile.of(self.passages["text"], self.language)

    def layout(self, settings: CorpusSettings) -> dict[str, Any]:
        """How documents became passages, for a cluster to do the same."""
        kept = [list(field) for field in self.summary.kept_fields.items()]
        model = self.splitter
        return {
            "text_fields": list(self.summary.fields_used),
            "markup_fields": list(self.summary.markup_fields),
            "repeated_title": self.summary.title_field,
            "passage_tokens": settings.passage_tokens,
            "passage_overlap": settings.passage_overlap,
            **({"tokenizer": model.model, "model_tokens": model.model_tokens} if model else {}),
            **({"dropped_fields": list(settings.drop_fields)} if settings.drop_fields else {}),
        } | ({"kept_fields": kept} if kept else {})


def read_corpus(
    source: Source,
    settings: CorpusSettings | None = None,
    known: Mapping[str, str] | None = None,
    fit: Fit | None = None,
) -> Corpus:
    """`known` has the kept fields of an index that this corpus is for, whose names and kinds must stay.

    With no splitter from `fit`, passages are windows of words.
    """
    settings = settings or CorpusSettings()
    skipped, notes = Tally(), Tally()
    rows = SpooledRows(read_rows(source, Reading(settings.encoding, settings.sheet, skipped=skipped)))
    empty = f"{source_name(source)} holds no text: the corpus is empty."
    if not rows:
        raise SearchfitError(f"{empty}{skipped} Give it at least one document.")
    found, lone = rows.found, next(iter(rows)) if len(rows) == 1 else None
    fields = choose_fields(found, settings, rows.is_unique)
    others = KeptFields.of(rows, found, fields, settings, known or {})
    with progress("Splitting documents", 2 * len(rows)) as advance:
        documents = SpooledDocuments(rows, fields, others, advance)
        rows.close()
        windows = Windows(settings.passage_tokens, settings.passage_overlap)
        sample = _sampled_passages(documents, windows) if fit else []
        profile = CorpusProfile.of(pd.Series(sample)) if sample else None
        splitter = fit(profile) if fit and profile else None
        passages, lengths = _passage_table(
            documents.kept(skipped, notes), documents.mark, splitter or windows
        )
    if passages.empty:
        raise SearchfitError(f"{empty}{skipped} Its fields are {listed(found)}; --fields chooses among them.")
    if not others.columns:
        del passages["fields"]
    skipped.log()
    if lone and _seems_many(lone):
        logger.warning(
            "All of %s was read as one document. If it holds many, save them as a table with one a row.",
            source_name(source),
        )
    unused = [name for name, field in found.items() if field.filled and name not in (fields.id, *fields.text)]
    if worded := [name for name in unused if found[name].has_letters and not settings.fields]:
        summarised.warning(
            "The text is made of %s, and leaves out %s. --fields chooses.",
            listed(fields.text),
            listed(worded, 8),
        )
    is_first = passages["start"].to_numpy() == 0
    summary = CorpusSummary(
        fields_found={name: field.filled for name, field in found.items()},
        fields_used=fields.text,
        fields_unused=tuple(unused),
        markup_fields=fields.markup,
        kept_fields=others.kinds,
        id_field=fields.id,
        title_field=fields.title,
        rows=len(rows),
        documents=int(is_first.sum()),
        split_documents=int((is_first[:-1] & ~is_first[1:]).sum()),
        passages=len(passages),
        passage_characters=lengths,
        skipped=skipped.counted(),
        notes=notes.counted(),
    )
    return Corpus(passages, summary, splitter=splitter, language=profile.language if profile else None)


def _sampled_passages(documents: SpooledDocuments, windows: Windows) -> list[str]:
    """Enough to tell the corpus's language and length, which choose the model that passages must fit."""
    texts = (text[:SAMPLED_CHARACTERS] for text in documents.sample(SAMPLED_DOCUMENTS))
    return [cut.of(text) for text in texts for cut in windows.cuts("", text)]


def _passage_table(
    documents: Iterator[tuple[str, str, str, str]], mark: str, cutter: Splitter | Windows
) -> tuple[pd.DataFrame, Lengths]:
    """Lengths are taken on the way, since reading the table back would bring it into memory."""
    lengths = array("i")

    def passages() -> Iterator[tuple[tuple[Any, ...], int]]:
        for batch in batched((one, len(one[2]) + len(one[3])) for one in documents):
            every = cutter.cuts_of([(title, text) for _, title, text, _ in batch])
            for (doc_id, title, text, others), cuts in zip(batch, every, strict=True):
                for passage in passage_rows(doc_id, title, text, mark, cuts):
                    lengths.append(len(passage[3]))
                    fields = "" if passage[4] else others
                    yield (*passage, fields), lengths[-1] + len(fields)

    types = dict.fromkeys(PASSAGE_COLUMNS, str) | {"start": int, "fields": str}
    table = mapped_table(batched(passages()), types)
    return table, Lengths.of(lengths or [0])


def _seems_many(row: Row) -> bool:
    """Whether a corpus's only row holds lists of records, very many fields, or a text file's lines."""
    has_lists = any(
        isinstance(value, list) and len(value) > 1 and "." in name for name, value in row.values.items()
    )
    has_lines = row.where.lower().endswith((".txt", ".txt.gz")) and row.text("text").count("\n") > 1
    return has_lists or has_lines or len(row.values) > 50
