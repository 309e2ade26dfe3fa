"""A corpus's rows and then its documents, kept on disk while they are checked.

Only a pass over every row tells which fields to use, and a source such as a generator can be read only
once. What stays in memory is a few 64-bit hashes a row.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from searchfit_core.corpus.fields import Fields, FieldSurvey, survey
from searchfit_core.corpus.kept_fields import KeptFields
from searchfit_core.corpus.words import has_words
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.progress import Advance
from searchfit_core.readers.rows import Row, Tally, join_parts, texts
from searchfit_core.scratch import Spool, batched

ROWS_BETWEEN_MESSAGES = 1_000_000

_Joined = tuple[str, str | None, str, str, str]  # Where the row is, and its id, title, text and kept fields.


class SpooledRows:
    """Rows with their values as text, and in `found` what each field holds."""

    def __init__(self, rows: Iterable[Row]) -> None:
        found: defaultdict[str, FieldSurvey] = defaultdict(FieldSurvey)

        def surveyed() -> Iterator[tuple[tuple[str, dict[str, Any]], int]]:
            for count, row in enumerate(rows, 1):
                if count % ROWS_BETWEEN_MESSAGES == 0:
                    logger.info("Read %s rows so far.", f"{count:,}")
                values = {
                    name: one if type(one) is str else _as_text(one) for name, one in row.values.items()
                }
                yield (row.where, values), survey(row, found) + 50 * len(values)

        self.spool = Spool(batched(surveyed()))
        self.found, self.close = dict(found), self.spool.close

    def __len__(self) -> int:
        return len(self.spool)

    def __iter__(self) -> Iterator[Row]:
        return (Row(*row) for row in self.spool)

    def is_unique(self, name: str) -> bool:
        """Whether no two rows share a value in this field, and only one row or a tenth of them lack one."""
        hashes = array("q", (hash(key) for row in self if (key := row.id(name))))
        return len(hashes) >= max(1, min(len(self) - 1, 0.9 * len(self))) and bool(_is_first(hashes).all())


class SpooledDocuments:
    """Each row's id, title, text and kept fields.

    `mark` is in no id, so a passage's id that has it is no document's.
    """

    def __init__(self, rows: SpooledRows, fields: Fields, others: KeptFields, advance: Advance) -> None:
        self.fields, self.others, self.advance, self.mark = fields, others, advance, "#"
        ids, words, both = array("q"), array("q"), array("q")

        def joined() -> Iterator[list[_Joined]]:
            position = 0
            for batch in rows.spool.batches():
                documents = [self._document(Row(*row), at) for at, row in enumerate(batch, position)]
                for at, (_, given, _, text, _) in enumerate(documents, position):
                    if given is not None:
                        ids.append(hash(doc_id := _named(given, at)))
                        words.append(hash(text))
                        both.append(hash((doc_id, text)))
                        while self.mark in doc_id:
                            self.mark *= 2
                position += len(batch)
                advance(len(batch))
                yield documents

        self.spool = Spool(joined())
        self.firsts = [_is_first(hashes).tobytes() for hashes in (ids, words, both)]

    def kept(self, skipped: Tally, notes: Tally) -> Iterator[tuple[str, str, str, str]]:
        """The id, title, text and kept fields of each row that has words and is no repeat."""
        firsts = zip(*self.firsts, strict=True)
        for position, (where, given, title, text, others) in enumerate(self._advancing()):
            if given is None:
                skipped.add("no words, only signs" if text else "no text", where)
                continue
            if not given:
                notes.add("no id, so named by position", where)
            doc_id, (is_new_id, is_new_text, is_new) = _named(given, position), next(firsts)
            if not is_new_id:
                if not is_new:
                    skipped.add("the same id and text as an earlier row", where)
                    continue
                self._refuse_repeat(doc_id, position, where)
            if title == text and len(self.fields.text) > 1:
                notes.add("a title and no text", where)
            if not is_new_text:
                notes.add("the same text as an earlier document", where)
            yield doc_id, title, text, others
        self.spool.close()

    def sample(self, most: int) -> list[str]:
        """The texts of documents that are spread evenly over the corpus."""
        texts = (text for _, given, _, text, _ in self.spool if given is not None)
        return list(islice(texts, None, None, len(self.firsts[0]) // most + 1))

    def _document(self, row: Row, position: int) -> _Joined:
        """The id is None for a row with no words, and "" for one that lacks the id that others have."""
        parts = {name: self.fields.parts(row, name) for name in self.fields.text}
        text = join_parts([part for group in parts.values() for part in group])
        if not has_words(text):
            return row.where, None, "", text, ""
        title = " ".join(parts[self.fields.title]) if self.fields.title else ""
        given = row.id(self.fields.id) if self.fields.id else str(position)
        return row.where, given, title, text, self.others.as_json(row)

    def _advancing(self) -> Iterator[_Joined]:
        for batch in self.spool.batches():
            yield from batch
            self.advance(len(batch))

    def _refuse_repeat(self, doc_id: str, position: int, where: str) -> None:
        """Returns only if the earlier id was another, with the same hash."""
        for at, (first, given, *_) in enumerate(islice(self.spool, position)):
            if given is not None and _named(given, at) == doc_id:
                raise SearchfitError(
                    f"The id {doc_id!r} is repeated: {first} and {where} are different documents. "
                    "Give each its own id, or name another field with --id-field."
                )


def _as_text(value: Any) -> str | list[str]:
    return texts(value) if isinstance(value, list) else "".join(texts(value))


def _named(given: str, position: int) -> str:
    return given or f"row-{position}"


def _is_first(hashes: "array[int]") -> np.ndarray:
    """For each value, whether no earlier one equals it."""
    values = np.frombuffer(hashes, np.int64)
    order = np.argsort(values, kind="stable")
    ordered, first = values[order], np.ones(len(values), bool)
    first[order[1:]] = ordered[1:] != ordered[:-1]
    return first
