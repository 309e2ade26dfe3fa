"""What each field of a corpus holds, and which fields are its id, title and text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.readers import names
from searchfit_core.readers.markup import strip_markup
from searchfit_core.readers.rows import Row, texts
from searchfit_core.readers.shops import handle_column

_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_SURELY_HTML = re.compile(
    r"</(?:p|div|span|a|[biu]|em|strong|su[bp]|[uo]l|li|h[1-6]|t[dhr]|font|pre|code)>|<(?:p|li|br ?/?)>"
    r"|&(?:amp|nbsp|quot|[lg]t|[lr][sd]quo|[nm]dash|[a-z](?:uml|acute|grave)|reg|trade|#x?[0-9a-f]+);",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"(?:https?://\S+ ?)+")
# One stray tag in thousands of plain texts is no reason to change them all.
_LEAST_HTML_SHARE = 0.01

# What shoppers search a catalogue by, in the order in which it follows the title.
_BRANDS = ("brand", "manufacturer", "vendor", "maker")
_KINDS = ("category", "categories", "subcategory", "department", "product_type", "tags", "keywords")
_TRAITS = ("color", "colour", "material", "subtitle")
_CODES = (
    *("model_number", "model_no", "sku", "mpn", "part_number", "part_no", "product_code"),
    *("barcode", *names.STOCK_NUMBER, "error_code", "gtin", "ean", "upc", "isbn"),
)
_LABELS = (*_BRANDS, *_KINDS, *_TRAITS, "model", *_CODES, "code")
_BLURBS = ("short_description", "features", "bullet_point", "bullet_points", "highlights")
_BODY = (*names.BODY, "long_description")
# Mean lengths in characters. A longer "code" is a program, and no product's number.
_LONGEST_LABEL, _SHORTEST_DESCRIPTION = 200, 40


@dataclass
class FieldSurvey:
    """`filled`, `html` and `bracketed` count rows. The last hold a false tag, such as `List<int>`."""

    filled: int = 0
    values: int = 0
    html: int = 0
    bracketed: int = 0
    characters: int = 0
    has_letters: bool = False
    has_spaces: bool = False

    @property
    def mean_length(self) -> float:
        return self.characters / max(self.filled, 1)

    @property
    def value_length(self) -> float:
        """The mean length of a value, where a list has several."""
        return self.characters / max(self.values, 1)

    @property
    def is_html(self) -> bool:
        return self.html > self.bracketed and self.html >= _LEAST_HTML_SHARE * self.filled


def survey(row: Row, fields: defaultdict[str, FieldSurvey]) -> int:
    """Count a row in `fields`, and return the length of its text."""
    is_file = row.values.get("_id") == row.where  # Its own reader has dealt with its markup.
    length = 0
    for name, value in row.values.items():
        field, text = fields[name], row.text(name)
        length += len(text)
        field.filled += bool(text)
        field.characters += len(text)
        field.has_spaces |= " " in text
        field.values += len(value) if type(value) is list else bool(text)
        if not field.has_letters and isinstance(value, str | list) and not _ADDRESS.fullmatch(text):
            field.has_letters = any(map(str.isalpha, text))
        if ("<" in text or "&" in text) and not is_file:
            if "`" not in text and _SURELY_HTML.search(text):  # Markdown quotes code in backticks.
                field.html += 1
            elif _TAG.search(text):
                field.bracketed += 1
    return length


@dataclass(frozen=True)
class Fields:
    """Names as the corpus spells them. `text` begins with `title` where there is one."""

    id: str | None
    title: str | None
    text: tuple[str, ...]
    markup: tuple[str, ...]

    def parts(self, row: Row, name: str) -> list[str]:
        """A field's values, as they go into the document's text."""
        values = texts(row.get(name))
        return list(filter(None, map(strip_markup, values))) if name in self.markup else values


def choose_fields(
    found: Mapping[str, FieldSurvey], settings: CorpusSettings, is_unique: Callable[[str], bool]
) -> Fields:
    """Follow the settings, and fill in the rest from the names of the fields and what they hold."""
    id_field = _id_field(found, settings, is_unique)
    # Allow `--fields title,text`, unless a field has that very name.
    given = ([name] if names.find_column(found, name) else name.split(",") for name in settings.fields)
    text = [names.named_column(found, name, "--fields") for group in given for name in group]
    candidates = text or [name for name, field in found.items() if field.has_letters and name != id_field]
    title = _usual(candidates, names.TITLE)
    if settings.title_field:
        title = names.named_column(found, settings.title_field, "--title-field")
    if not text and _is_unnamed(found):
        text = candidates
        if len(text) > 1 and not title:
            title = min(text, key=lambda name: found[name].characters)
            logger.warning(
                "The corpus has no header, so its text is made of every column with words: %s, with %r "
                "first as the title. Choose with --fields, or add a header such as id,title,text.",
                names.listed(text),
                title,
            )
    elif not text:
        extra = _catalogue_fields(found, title)
        others = [name for name in candidates if name != title and name not in extra]
        if title and extra and not _usual(others, _BODY):  # What else a product has may be no description.
            others = [name for name in others if found[name].mean_length >= _SHORTEST_DESCRIPTION]
        text = [*extra, *_main_text(others, found)]
    if title and not settings.title_field and text in ([], [title]) and names.loose(title) != "title":
        text, title = [title], None  # A lone "question" or "name" is the document, not its title.
    text = list(dict.fromkeys([title, *text] if title else text))
    return Fields(id_field, title, tuple(text), tuple(name for name in text if found[name].is_html))


def is_label(name: str, found: Mapping[str, FieldSurvey], fields: Fields) -> bool:
    """Whether one of the text's fields is a brand, a code or the like, and not a description."""
    spellings = {names.loose(name), _plain_name(name)}
    if spellings & set(map(names.loose, _LABELS)):
        return len(fields.text) > 1
    if (
        spellings & set(map(names.loose, (*_BODY, *_BLURBS)))
        or found[name].mean_length >= _SHORTEST_DESCRIPTION
    ):
        return False
    return any(
        found[other].characters > found[name].characters for other in fields.text if other != fields.title
    )


def _id_field(
    found: Mapping[str, FieldSurvey], settings: CorpusSettings, is_unique: Callable[[str], bool]
) -> str | None:
    if settings.id_field:
        return names.named_column(found, settings.id_field, "--id-field")
    if _is_unnamed(found):
        filled = [name for name in found if found[name].filled]  # A table may start in any column.
        first, *_, last = filled if len(filled) > 1 else found
        if not found[first].has_spaces and (not found[first].has_letters or is_unique(first)):
            return first
        if found[last].has_letters and not found[last].has_spaces and is_unique(last):
            return last
    keys = (names.find_column(found, name) for name in names.KEY)
    usual = names.find_column(found, *names.ID) or handle_column(found)
    if chosen := usual or next((key for key in keys if key and is_unique(key)), None):
        return chosen
    first, *others = found
    if others and found[first].has_letters and not found[first].has_spaces and is_unique(first):
        logger.warning(
            "Ids are the rows' positions, which change when a row is removed. If %r is the id, give it as "
            "--id-field.",
            first,
        )
    return None


def _is_unnamed(found: Mapping[str, FieldSurvey]) -> bool:
    """With no header, the first or last column may be an id. The rest are text, the shortest a title."""
    return len(found) > 1 and list(found) == names.column_names(len(found), ())


def _plain_name(name: str) -> str:
    """`description` for "Product Description (HTML)", and `brand` for `a.brand.name` or `a__brand`."""
    name = unicodedata.normalize("NFKC", name)
    name = re.sub(r"\.(names?|title|label|value)$|[ _(]+html\)?$", "", name, flags=re.IGNORECASE)
    return re.sub(r"^(product|item|variant|post)(?=.)", "", names.loose(re.split(r"\.|__(?=.)", name)[-1]))


def is_title_or_body(name: str) -> bool:
    return bool(_usual([name], (*names.TITLE, *_BODY)))


def _usual(candidates: Sequence[str], usual: Sequence[str]) -> str | None:
    """The field with a usual name or, failing that, one such as `page.title` or `product_name`."""
    nested = {name.rpartition(".")[2]: name for name in reversed(candidates) if "." in name}
    # An `author.name` or a `mail.subject` is seldom the document's title.
    leaf = names.find_column(nested, *(name for name in usual if name not in names.TITLE[1:]))
    prefixed = {_plain_name(name): name for name in reversed(candidates) if "." not in name}
    plain = names.find_column(prefixed, *usual)
    found = {names.loose(leaf or ""): nested.get(leaf or ""), plain: prefixed.get(plain or "")}
    best = next((found[name] for name in map(names.loose, usual) if name in found), None)
    return names.find_column(candidates, *usual) or best


def _catalogue_fields(found: Mapping[str, FieldSurvey], title: str | None) -> list[str]:
    """With no title, brand or code beside it, a category is more likely the label of a text."""
    spellings = {
        name: (names.loose(name), _plain_name(name))
        for name, field in found.items()
        if field.filled and name != title and not name.startswith(names.FRONT_MATTER)
    }

    def named(*usual: str) -> list[str]:
        return [name for one in usual for name in spellings if names.loose(one) in spellings[name]]

    if not title and not named(*_BRANDS, *_CODES):
        return []
    labels = named(*_LABELS)
    return [name for name in labels if found[name].value_length <= _LONGEST_LABEL] + named(*_BLURBS)


def _main_text(candidates: Sequence[str], found: Mapping[str, FieldSurvey]) -> list[str]:
    if usual := _usual(candidates, _BODY):
        # Wagtail has a field such as `blog_page__body` for each type of page.
        return (
            [name for name in candidates if "__" in name and _usual([name], _BODY)]
            if "__" in usual
            else [usual]
        )
    if len(candidates) > 1:
        header = " If those are the values of a first row, add a header above it, such as id,title,text."
        raise SearchfitError(
            f"It is not clear which fields hold the text. Give --fields some of: {names.listed(found)}."
            + ("" if "_id" in found else header)
        )
    return list(candidates)
