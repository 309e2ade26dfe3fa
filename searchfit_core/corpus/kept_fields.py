"""The fields that a document keeps beside its text, for filters: their names, types and values."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from searchfit_core.corpus.fields import Fields, FieldSurvey, is_label
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.readers import names
from searchfit_core.readers.rows import Row, texts

MOST_FIELDS = 1000
"""Each is an entry in the cluster's state. The rarest of any more are stored under OTHER_FIELDS."""
OTHER_FIELDS = "other_fields"
DROPPED = "dropped"
CURRENCY = "_currency"
DEEPEST = 10
MOST_STRAYS = 1000
# A field whose values are longer on average is prose.
LONGEST_KEYWORD = 200

_OURS = re.compile(r"(title|text)(\.|$)|_|searchfit")
_PATH = re.compile(rf"\w[\w -]*(?<! )(\.\w[\w -]*(?<! )){{0,{DEEPEST}}}")
# These match the words of a name.
_CREDENTIAL = re.compile(r"\b(password|passwd|(api|access|private|secret) ?key|(api|access|auth) ?token)\b")
_CODE = re.compile(
    r"\b(versions?|ver|release|revision|edition|since|ids?|code|sku|mpn|gtin|ean|upc|isbn|barcode|zip|"
    r"postcode|phone|model|number|no)$"
)
_MEASURE = re.compile(
    r"\b(price|cost|amount|total|msrp|fee|rate|rating|score|weight|length|width|height|lat|lon|lng|"
    r"latitude|longitude|preis|prix|precio|prezzo|prijs)\b"
)
_LIST = re.compile(r"\b(tags|keywords|categories|labels)$")

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?|-?\d(\.\d+)?e-\d\d", re.ASCII)
# A lone mark before three digits may be a decimal point or may separate thousands, so it is not here.
_DECIMAL_COMMA = re.compile(r"-?(\d{1,15}|\d{1,3}([. ]\d{3}){1,4}),\d\d?", re.ASCII)
_EXPONENT = re.compile(r"-?\d(\.\d+)?[Ee][-+]0?\d", re.ASCII)
_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3}){1,4}\.\d+", re.ASCII)
_SIGN = "(?!LBS|KGS)[A-Z]{3}|[$€£¥₹]"
_MONEY = re.compile(rf"(?P<before>{_SIGN})? ?(?P<amount>-?\d[\d.,]*)\s?(?P<after>{_SIGN})?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?( ?(Z|[-+]\d\d:?\d\d))?)?", re.ASCII)
_BOOLEANS = {"true": True, "false": False}
_MISSING = {"-", "na", "n/a", "#n/a", "nan", "null", "none", "~"}


@dataclass(frozen=True)
class KeptField:
    """A column under its name in the index.

    `kind` is "keyword", "text", "number", "boolean", "date", "stored" (not searchable), "price" (a number,
    with its currency beside it) or "decimal": a number that stays text, because its last zero may matter.
    """

    name: str
    kind: str

    def value(self, cell: str | list[str], where: str) -> Any:
        """None for a blank cell."""
        items = texts(cell)
        if isinstance(cell, str) and self.kind == "keyword" and _LIST.search(names.in_words(self.name)):
            return texts(re.split(r"(?<!\\)[,;|]", cell)) or None
        typed = [self._typed(item, where) for item in items]
        return (typed if isinstance(cell, list) else typed[0]) if typed else None

    def _typed(self, text: str, where: str) -> Any:
        amount = _amount_and_currency(text)[0] if self.kind == "price" else text
        if self.kind in ("number", "price") and (plain := _plain_number(amount, is_measure=True)):
            return int(number) if (number := float(plain)).is_integer() else number
        if self.kind == "date":
            return _date(text) or text
        if self.kind != "boolean":
            return text
        if text.lower() not in _BOOLEANS:
            raise SearchfitError(
                f"{where}: {self.name!r} is {text[:40]!r}, but the index has that field as true or false. "
                "Correct it, or run `searchfit run` again for a new index."
            )
        return _BOOLEANS[text.lower()]


@dataclass(frozen=True)
class KeptFields:
    columns: Mapping[str, KeptField]

    @classmethod
    def of(
        cls,
        rows: Iterable[Row],
        found: Mapping[str, FieldSurvey],
        fields: Fields,
        settings: CorpusSettings,
        known: Mapping[str, str],
    ) -> "KeptFields":
        """`known` has the kinds of the fields that an index holds already, which cannot change.

        What was left out of it has the kind DROPPED, and need not be in the files any more.
        """
        earlier = [name for name, kind in known.items() if kind == DROPPED]
        known = {name: kind for name, kind in known.items() if kind != DROPPED}
        dropped = _dropped(found, settings.drop_fields, strict=True) | _dropped(found, earlier, strict=False)
        wanted = [name for name in found if name not in dropped and _is_kept(name, found, fields, known)]
        by_use = sorted(wanted, key=lambda name: (_own_name(name) not in known, -found[name].filled))
        rare = set(by_use[MOST_FIELDS:])
        named = _index_names([name for name in wanted if name not in rare], known)
        kinds = _kinds(rows, {column: name for column, name in named.items() if name not in known}, found)
        taken = {*named.values(), *(parent for name in named.values() for parent in _parents(name))}
        kinds |= {
            column: "keyword"
            for column, kind in kinds.items()
            if kind == "price" and named[column] + CURRENCY in taken
        }
        kept = {column: KeptField(name, known.get(name) or kinds[column]) for column, name in named.items()}
        return cls(kept | {column: KeptField(column, "stored") for column in wanted if column in rare})

    @property
    def kinds(self) -> dict[str, str]:
        kept = self.columns.values()
        kinds = {OTHER_FIELDS if one.kind == "stored" else one.name: one.kind for one in kept}
        return kinds | {one.name + CURRENCY: "keyword" for one in kept if one.kind == "price"}

    def as_json(self, row: Row) -> str:
        """The row's fields as a JSON object, or "" if it has none."""
        document: dict[str, Any] = {}
        for column, cell in row.values.items():
            if (kept := self.columns.get(column)) and (value := kept.value(cell, row.where)) is not None:
                if kept.kind == "stored":
                    document.setdefault(OTHER_FIELDS, []).append({"name": column, "value": value})
                    continue
                *parents, last = kept.name.split(".")
                holder = document
                for parent in parents:
                    holder = holder.setdefault(parent, {})
                holder[last] = value
                if kept.kind == "price" and (currency := _amount_and_currency(texts(cell)[0])[1]):
                    holder.setdefault(last + CURRENCY, currency)
        return json.dumps(document, ensure_ascii=False) if document else ""


def _dropped(found: Iterable[str], given: Sequence[str], *, strict: bool) -> set[str]:
    """If `strict`, a name that matches nothing is refused, since a slip in it would publish the field."""
    dropped = set()
    for one in (part for name in given for part in ([name] if name in found else name.split(","))):
        pattern = names.loose(one).replace("[", "[[]")
        matching = {
            name
            for name in found
            for spelling in map(names.loose, (name, _own_name(name)))
            if fnmatchcase(spelling, pattern) or spelling.startswith(f"{pattern}.")
        }
        dropped |= matching or (
            {names.named_column(found, one, "--drop-fields")} if strict and "*" not in one else set()
        )
    return dropped


def _is_kept(name: str, found: Mapping[str, FieldSurvey], fields: Fields, known: Mapping[str, str]) -> bool:
    """The id, the title and the main text are in the document already."""
    if not found[name].filled or name == fields.title or _CREDENTIAL.search(names.in_words(name)):
        return False
    if name == fields.id:
        return not names.find_column([name], *names.ID) and not name.startswith("column ")
    is_known = _own_name(name) == name and name in known
    return name not in fields.text or is_known or is_label(name, found, fields)


def _own_name(column: str) -> str:
    """The column's name, changed only where OpenSearch or searchfit could not take it."""
    name = " ".join(column.removeprefix(f"{names.FRONT_MATTER}.").replace("*", "_").split())
    name = name if _PATH.fullmatch(name) else name.strip(". ").replace(".", "_") or "field"
    return f"source_{name.lstrip('_')}" if _OURS.match(name) else name


def _index_names(columns: Sequence[str], known: Mapping[str, str]) -> dict[str, str]:
    """A name of its own for each column. No field can be both a value and an object that holds others."""
    named: dict[str, str] = {}
    taken = {OTHER_FIELDS}
    values, objects = {OTHER_FIELDS, *known}, {parent for name in known for parent in _parents(name)}
    for column in sorted(columns, key=lambda column: (_own_name(column) != column, "." in column, column)):
        name = _own_name(column)
        flat, number = name.replace(".", "_"), 1
        while name in taken or name in objects or not values.isdisjoint(_parents(name)):
            name, number = flat if number == 1 else f"{flat}_{number}", number + 1
        named[column] = name
        taken.add(name)
        values.add(name)
        objects.update(_parents(name))
    return {column: named[column] for column in columns}


def _parents(name: str) -> list[str]:
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)]


@dataclass
class _Values:
    """The kinds that all of a column's values fit so far, and how its numbers are spelled."""

    is_measure: bool
    kinds: set[str]
    places: set[int] = field(default_factory=set)
    padded: bool = False
    has_currency: bool = False
    fitting: int = 0
    strays: list[str] = field(default_factory=list)
    """In a column of prices or the like, what is no number, such as "on request"."""

    def add(self, text: str) -> None:
        if text.lower() in _MISSING:
            self.kinds.discard("boolean")
            return
        amount, currency = _amount_and_currency(text) if self.is_measure else (text, "")
        if "number" in self.kinds and (plain := _plain_number(amount, is_measure=self.is_measure)):
            self.has_currency |= bool(currency)
            self.kinds, decimals = {"number"}, plain.partition(".")[2]
            self.places.add(len(decimals))
            self.padded |= len(decimals) > 1 and decimals.endswith("0") and "e" not in decimals
        elif kinds := self.kinds & (
            {"boolean"} if text.lower() in _BOOLEANS else {"date"} if _date(text) else set()
        ):
            self.kinds = kinds
        else:
            self.strays.append(text[:40])
            self.kinds &= (
                {"number"} if self.is_measure and len(self.strays) < self.fitting + MOST_STRAYS else set()
            )
            return
        self.fitting += 1

    @property
    def kind(self) -> str | None:
        """2.9 beside 2.10 is a version, and 2.10 beside 2.25 may be one."""
        if self.fitting <= len(self.strays):
            return None
        if self.kinds == {"number"} and self.has_currency:
            return "price"
        if self.kinds == {"number"} and self.padded and not self.is_measure:
            return "decimal" if len(self.places - {0}) == 1 else None
        return next(iter(self.kinds), None)


def _kinds(rows: Iterable[Row], named: Mapping[str, str], found: Mapping[str, FieldSurvey]) -> dict[str, str]:
    words = {column: names.in_words(name) for column, name in named.items()}
    columns = {
        column: _Values(
            bool(_MEASURE.search(name)), {"boolean"} if _CODE.search(name) else {"boolean", "number", "date"}
        )
        for column, name in words.items()
    }
    undecided = dict(columns)
    for row in rows if undecided else ():
        for column in row.values.keys() & undecided.keys():
            for text in texts(row.values[column]):
                columns[column].add(text)
            if not columns[column].kinds:
                del undecided[column]
        if not undecided:
            break

    for column, one in columns.items():
        if one.kind and one.strays:
            logger.warning(
                "%d values of %r are no numbers, such as %r. They are kept, but no filter matches them.",
                len(one.strays),
                column,
                one.strays[0],
            )

    def is_prose(column: str) -> bool:
        survey = found[column]
        return survey.value_length > LONGEST_KEYWORD and survey.has_spaces and not _LIST.search(words[column])

    return {name: one.kind or ("text" if is_prose(name) else "keyword") for name, one in columns.items()}


def _plain_number(text: str, *, is_measure: bool) -> str | None:
    """A number as JSON spells it. Only in a price or the like is `1,5` surely one number and not two."""
    text = unicodedata.normalize("NFKC", text) if is_measure else text
    if _NUMBER.fullmatch(text) or (is_measure and _EXPONENT.fullmatch(text)):
        return text
    if is_measure and _DECIMAL_COMMA.fullmatch(text):
        return re.sub(r"[^-\d,]", "", text).replace(",", ".")
    return text.replace(",", "") if is_measure and _THOUSANDS.fullmatch(text) else None


def _amount_and_currency(text: str) -> tuple[str, str]:
    money = _MONEY.fullmatch(text)
    return (money["amount"], money["after"] or money["before"] or "") if money else (text, "")


def _date(text: str) -> str | None:
    """An ISO date as OpenSearch takes it. 01/02/2024 could be either of two days, so it stays text."""
    if not _DATE.fullmatch(text := text.replace("/", "-", 2)):
        return None
    strict = text.replace(" ", "T", text[10:11] == " ").replace(" ", "")
    try:
        datetime.fromisoformat(strict)
    except ValueError:
        return None
    return strict
