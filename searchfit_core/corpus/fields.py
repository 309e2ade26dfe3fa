"""Choosing which fields of a corpus hold the id, the title and the text."""

from collections.abc import Sequence
from dataclasses import dataclass

from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.readers import names


@dataclass(frozen=True)
class Fields:
    """Names as the corpus spells them. `text` begins with `title` where there is one."""

    id: str | None
    title: str | None
    text: tuple[str, ...]


def choose_fields(found: Sequence[str], textual: Sequence[str], settings: CorpusSettings) -> Fields:
    """Follow the settings, and fill in the rest from the fields `found`, of which `textual` hold words."""
    id_field = names.find_column(found, *names.ID)
    if list(found) == ["column 1", "column 2"] and list(textual) == ["column 2"]:  # A number and its text.
        id_field = "column 1"
    if settings.id_field:
        id_field = _named(found, settings.id_field, "--id-field")
    text = [_named(found, name, "--fields") for given in settings.fields for name in _split(found, given)]
    candidates = text or [name for name in textual if name != id_field]
    title = _usual(candidates, names.TITLE)
    if settings.title_field:
        title = _named(found, settings.title_field, "--title-field")
    text = text or _main_text([name for name in candidates if name != title], found)
    if title and not settings.title_field and text in ([], [title]) and names.loose(title) != "title":
        text, title = [title], None  # A lone "question" or "name" is the document, not its title.
    return Fields(id_field, title, tuple(dict.fromkeys([title, *text] if title else text)))


def _split(found: Sequence[str], given: str) -> list[str]:
    """Allow `--fields title,text`, unless a field has that very name."""
    return [given] if names.find_column(found, given) else given.split(",")


def _named(found: Sequence[str], name: str, flag: str) -> str:
    if (column := names.find_column(found, name)) is None:
        raise SearchfitError(f"The corpus has no field {name!r}. Give {flag} one of: {names.listed(found)}.")
    return column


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
