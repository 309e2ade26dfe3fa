"""Choosing which fields of a corpus hold the id, the title and the text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names
from searchfit_core.readers.rows import Row


@dataclass(frozen=True)
class Fields:
    """Names as the corpus spells them. `text` begins with `title` where there is one."""

    id: str | None
    title: str | None
    text: tuple[str, ...]


def survey(rows: Iterable[Row]) -> tuple[dict[str, int], list[str]]:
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


def choose_fields(found: Sequence[str], textual: Sequence[str], settings: CorpusSettings) -> Fields:
    """Follow the settings, and fill in the rest from the fields `found`, of which `textual` hold words."""
    id_field = names.find_column(found, *names.ID)
    if list(found) == ["column 1", "column 2"] and list(textual) == ["column 2"]:  # A number and its text.
        id_field = "column 1"
    if settings.id_field:
        id_field = names.named_column(found, settings.id_field, "--id-field")
    # Allow `--fields title,text`, unless a field has that very name.
    given = ([name] if names.find_column(found, name) else name.split(",") for name in settings.fields)
    text = [names.named_column(found, name, "--fields") for group in given for name in group]
    candidates = text or [name for name in textual if name != id_field]
    title = _usual(candidates, names.TITLE)
    if settings.title_field:
        title = names.named_column(found, settings.title_field, "--title-field")
    text = text or _main_text([name for name in candidates if name != title], found)
    if title and not settings.title_field and text in ([], [title]) and names.loose(title) != "title":
        text, title = [title], None  # A lone "question" or "name" is the document, not its title.
    return Fields(id_field, title, tuple(dict.fromkeys([title, *text] if title else text)))


def _usual(candidates: Sequence[str], usual: Sequence[str]) -> str | None:
    """The field with a usual name or, failing that, a nested one such as `page.title`."""
    nested = {name.rpartition(".")[2]: name for name in reversed(candidates) if "." in name}
    # An `author.name` or a `mail.subject` is seldom the document's title.
    leaf = names.find_column(nested, *(name for name in usual if name not in names.TITLE[1:]))
    return names.find_column(candidates, *usual) or (nested[leaf] if leaf else None)


def _main_text(candidates: Sequence[str], found: Sequence[str]) -> list[str]:
    if usual := _usual(candidates, names.BODY):
        return [usual]
    if len(candidates) > 1:
        raise SearchfitError(
            f"It is not clear which fields hold the text. Give --fields some of: {names.listed(found)}."
        )
    return list(candidates)
