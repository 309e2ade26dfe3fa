"""How a corpus is read and split."""

import codecs

from pydantic import Field, field_validator

from searchfit_core.settings import Settings


class CorpusSettings(Settings):
    """Which fields make a document, and how it becomes passages."""

    fields: tuple[str, ...] = ()
    """Fields to join, nested ones by dotted name. By default the title, brand, tags, code and main text."""
    id_field: str | None = None
    """Field that holds each document's id. By default _id, id or the like, or else its position."""
    title_field: str | None = None
    """Field that holds the title, which goes first. By default title, headline or the like."""
    drop_fields: tuple[str, ...] = ()
    """Fields that a new index must not keep for filters. A * stands for any characters."""
    encoding: str | None = None
    """Encoding of the corpus's text files, if it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """Sheet of an Excel corpus. By default the first that looks like a table of documents."""
    passage_tokens: int = Field(default=384, ge=1)
    """Most words in a passage. It is also never longer than the base model reads."""
    passage_overlap: float = Field(default=0.2, ge=0, le=0.5)
    """Largest share of a passage that the next one repeats, within a section."""

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(f"{error}; try a name such as cp1251 or shift_jis") from error
