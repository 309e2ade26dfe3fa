"""From a source to rows, documents and passages, with an account of what was left out."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from searchfit_core.corpus.documents import row_documents
from searchfit_core.corpus.fields import choose_fields
from searchfit_core.corpus.passages import passage_table
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.corpus.survey import survey
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.readers.file import Reading
from searchfit_core.readers.inputs import Source, read_rows, source_name
from searchfit_core.readers.names import listed
from searchfit_core.readers.rows import Row
from searchfit_core.readers.tally import Counted, Tally


@dataclass(frozen=True)
class Lengths:
    """Lengths in characters."""

    shortest: int
    median: int
    percentile_95: int
    longest: int

    @classmethod
    def of(cls, texts: pd.Series) -> "Lengths":
        return cls(*(round(length) for length in texts.str.len().quantile([0, 0.5, 0.95, 1])))


@dataclass(frozen=True)
class CorpusSummary:
    """What `inspect` shows.

    Attributes:
        fields_found: Each field, with the number of rows in which it is not blank.
        fields_used: The fields that are joined, in order, as the corpus spells them.
        fields_unused: The fields that hold something and are neither text nor id.
        markup_fields: The used fields whose HTML is taken out.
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
    """`passages` has PASSAGE_COLUMNS and `start`, each passage's offset in its document's text."""

    passages: pd.DataFrame
    summary: CorpusSummary

    def layout(self, settings: CorpusSettings) -> dict[str, Any]:
        """How documents became passages, for a cluster to do the same."""
        return {
            "text_fields": list(self.summary.fields_used),
            "markup_fields": list(self.summary.markup_fields),
            "repeated_title": self.summary.title_field,
            "passage_tokens": settings.passage_tokens,
            "passage_overlap": settings.passage_overlap,
        }


def read_corpus(source: Source, settings: CorpusSettings | None = None) -> Corpus:
    settings = settings or CorpusSettings()
    skipped, notes = Tally(), Tally()
    rows = list(read_rows(source, Reading(settings.encoding, settings.sheet, skipped=skipped)))
    empty = f"{source_name(source)} holds no text: the corpus is empty."
    if not rows:
        raise SearchfitError(f"{empty}{skipped} Give it at least one document.")
    found = survey(rows)
    fields = choose_fields(
        found, settings, lambda name: len({row.id(name) for row in rows} - {""}) == len(rows)
    )
    documents = list(row_documents(rows, fields, skipped, notes))
    if not documents:
        raise SearchfitError(f"{empty}{skipped} Its fields are {listed(found)}; --fields chooses among them.")
    passages = passage_table(documents, settings)
    skipped.log()
    if len(rows) == 1 and _seems_many(rows[0]):
        logger.warning(
            "All of %s was read as one document. If it holds many, save them as a table with one a row.",
            source_name(source),
        )
    unused = [name for name, field in found.items() if field.filled and name not in (fields.id, *fields.text)]
    if worded := [name for name in unused if found[name].has_letters and not settings.fields]:
        logger.warning(
            "The text is made of %s, and leaves out %s. --fields chooses.",
            listed(fields.text),
            listed(worded),
        )
    summary = CorpusSummary(
        fields_found={name: field.filled for name, field in found.items()},
        fields_used=fields.text,
        fields_unused=tuple(unused),
        markup_fields=fields.markup,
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


def _seems_many(row: Row) -> bool:
    """Whether a corpus's only row holds lists of records, very many fields, or a text file's lines."""
    has_lists = any(
        isinstance(value, list) and len(value) > 1 and "." in name for name, value in row.values.items()
    )
    has_lines = row.where.lower().endswith((".txt", ".txt.gz")) and row.text("text").count("\n") > 1
    return has_lists or has_lines or len(row.values) > 50
