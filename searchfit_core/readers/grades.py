"""Relevance grades, from any table's columns or from a click log. A grade above 0 means relevant."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import pandas as pd

from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.readers import names
from searchfit_core.readers.rows import Row, columns_of

_WORDS = {
    "perfectly relevant": 3.0,
    **dict.fromkeys(("highly relevant", "very relevant"), 2.0),
    **dict.fromkeys(("true", "yes", "y", "relevant", "positive", "exact", "exact match", "match"), 1.0),
    **dict.fromkeys(("partial", "partial match", "partially relevant", "partly relevant"), 0.5),
    **dict.fromkeys(("somewhat relevant", "slightly relevant", "marginally relevant"), 0.5),
    "substitute": 0.1,  # The gains of Amazon's ESCI set.
    "complement": 0.01,
    **dict.fromkeys(("false", "no", "n", "irrelevant", "not relevant", "negative"), 0.0),
    **dict.fromkeys(("non relevant", "nonrelevant", "no match", "off topic"), 0.0),
}
# Each counts only if a whole column fits it. E may be exact, excellent, or the worst of A to E.
_SCALES: tuple[dict[str, float], ...] = (
    {"e": 1.0, "s": 0.1, "c": 0.01, "i": 0.0},
    {"p": 4.0, "e": 3.0, "g": 2.0, "f": 1.0, "b": 0.0},
    {"perfect": 4.0, "excellent": 3.0, "good": 2.0, "fair": 1.0, "poor": 0.0, "bad": 0.0, "irrelevant": 0.0},
    {"r": 1.0, "n": 0.0, "nr": 0.0, "i": 0.0},
    {"t": 1.0, "f": 0.0},
)
# Whether "low" is relevant shows only beside a word for what is not.
_LEVELS = {"high": 3.0, "medium": 2.0, "low": 1.0, "none": 0.0, "irrelevant": 0.0, "not relevant": 0.0}
_SCHOOL_MARKS = set("abcdef")
_NUMBER_AND_WORDS = re.compile(r"(\d) ?[-–:=(] ?[^\W\d].*")
_NOT_RATED = {"", "-", "na", "n/a", "#n/a", "nan", "null"}
# An event of User Behavior Insights shows interest if its action has one of these in its name.
_INTEREST = re.compile("click|cart|purchase|order|buy|checkout|conver", re.IGNORECASE)
_COUNT = re.compile(r"\d+|[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*")
_GRADE_NAME = re.compile("grade|relevan|judg|label|click|rater|annotator|assessor", re.IGNORECASE)
_SURE_NAME = re.compile("(grade|relevance|judge?ment)s?$", re.IGNORECASE)
_LIKELY_NAME = re.compile(r"\b(esci|label|rating|relevan\w*|quality|verdict|assessment|grade|judge?ment)s?\b")
MOST_GRADES = 7
_RATER_NAME = re.compile(r"rater|judge(?!m)|annotator|assessor|(rating|grade|label)[ _-]?\d", re.IGNORECASE)
_OTHER_NAME = re.compile(
    r"(id|idx|index|number|start|end|fold|split|page|iteration|q0)$|^(unnamed|column 1$)"
)

# With fewer impressions than this, a position's click rate is mostly chance.
FEWEST_IMPRESSIONS = 200
PRIOR_IMPRESSIONS = 10

Click = tuple[str, str, float, Row]  # The query, the document, its clicks, and the row that says so.


@dataclass(frozen=True)
class Grades:
    """Where a table's grades are: in one column, in one for each rater, or nowhere, so that each is 1."""

    columns: tuple[str, ...]
    are_counts: bool = False
    """They are whole numbers of clicks, in which a comma or a point separates thousands."""
    scale: Mapping[str, float] = field(default_factory=dict)
    """What their letters or words stand for."""

    @property
    def are_clicks(self) -> bool:
        return any(
            names.find_column([name], *names.CLICKS) or "click" in name.lower() for name in self.columns
        )

    def of(self, row: Row) -> float | None:
        """The row's grade, or its raters' mean. None if no one rated it."""
        rated = [column for column in self.columns if _is_rated(row.text(column))]
        given = [
            count_in(row.text(column)) if self.are_counts else grade_of(row, column, self.scale)
            for column in rated
        ]
        return fmean(given) if given else None if self.columns else 1.0


def find_grades(source: str, rows: Sequence[Row], taken: Iterable[str], named: str | None = None) -> Grades:
    """The grades among the columns that are not `taken`. A column that may or may not be them is refused."""
    taken = {names.loose(name) for name in (*taken, *names.POSITION, *names.SHOWN)}
    free = [name for name in columns_of(rows) if names.loose(name) not in taken]
    usual = names.named_column(free, named, "--label-column") if named else None
    if usual := usual or names.find_column(free, *names.GRADE, *names.CLICKS):
        chosen = [usual]
    else:
        chosen = _unusual(source, rows, [name for name in free if not _OTHER_NAME.search(name.lower())])
    if unused := [name for name in free if name not in chosen and name not in ("_id", "column 1")]:
        graded = f"grades come from {names.listed(chosen)}" if chosen else "every row counts as relevant"
        logger.warning("In %s %s, and these columns are not used: %s.", source, graded, names.listed(unused))
    grades = Grades(tuple(chosen))
    cells = (row.text(column) for row in rows for column in chosen)
    return replace(grades, are_counts=grades.are_clicks and _are_counts(cells), scale=scale_of(rows, *chosen))


def scale_of(rows: Iterable[Row], *columns: str) -> Mapping[str, float]:
    """The scale that has all the letters or words of these columns, if they leave no doubt of it."""
    cells = set(map(_spelling, filter(_is_rated, {row.text(column) for row in rows for column in columns})))
    is_esci = any("esci" in column.lower() for column in columns)
    if cells <= _SCHOOL_MARKS and not is_esci:
        return {}
    if cells <= _LEVELS.keys() and not all(map(_LEVELS.get, cells)):
        return _LEVELS
    return next((scale for scale in _SCALES if cells <= scale.keys()), {})


def count_in(text: str) -> float:
    """The number in a cell that counts something, such as 1,234 or 1.234. NaN if it has none."""
    if _COUNT.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    number = _number(text, "")
    return math.nan if number is None else number


def _are_counts(cells: Iterable[str]) -> bool:
    """A column that also has a value such as 0.5 holds rates or weights, and its 1.234 is no count."""
    return all(_COUNT.fullmatch(cell) for cell in cells if _is_rated(cell))


def grade_of(row: Row, column: str, scale: Mapping[str, float]) -> float:
    text = row.text(column)
    if (grade := _on_scale(text, column, scale)) is None:
        raise SearchfitError(
            f"{row.where}: {column!r} is {text[:40]!r}, but a grade or a pair's label is a number, such as "
            "0 for not relevant and 1 for relevant. Fix it, or rename the column if it holds something else."
        )
    return grade


def _is_rated(text: str) -> bool:
    return text.casefold() not in _NOT_RATED


def _on_scale(text: str, column: str, scale: Mapping[str, float]) -> float | None:
    return scale.get(_spelling(text)) if scale else _number(text, column)


def _spelling(text: str) -> str:
    return " ".join(re.split(r"[\s_-]+", text.casefold()))


def _number(text: str, column: str) -> float | None:
    if names.loose(column) == names.loose(names.ACTION):
        return float(bool(_INTEREST.search(text)))
    text = unicodedata.normalize("NFKC", text)
    if labelled := _NUMBER_AND_WORDS.fullmatch(text):
        return float(labelled[1])
    try:
        grade = float(_WORDS.get(_spelling(text), text.replace(",", ".")))
    except ValueError:
        return None
    return grade if math.isfinite(grade) else None


def _unusual(source: str, rows: Sequence[Row], columns: Sequence[str]) -> list[str]:
    """Columns whose names say that they are grades. Others that look like grades are unclear."""
    numbers, worded = {}, set()
    for name in columns:
        cells = [text for row in rows if _is_rated(text := row.text(name))]
        scale = scale_of(rows, name)
        values = [
            count_in(text) if _COUNT.fullmatch(text) else _on_scale(text, name, scale) for text in cells
        ]
        found = [value for value in values if value is not None]
        is_likely = _is_likely(name) or any(text.casefold() == "relevant" for text in cells)
        is_named = _SURE_NAME.search(name) or (is_likely and 1 < len(set(cells)) <= MOST_GRADES)
        if values and (len(found) >= len(values) / 2 or is_named):  # A slip is reported later.
            numbers[name] = found
            if is_likely and all(any(map(str.isalpha, text)) for text in cells):
                worded.add(name)
    told = [
        name for name in numbers if _GRADE_NAME.search(name) or _RATER_NAME.search(name) or name in worded
    ]
    if len(told) == 1 or (told and all(map(_RATER_NAME.search, told))):
        logger.info("Reading the grades in %s from %s.", source, names.listed(told))
        return told
    if unclear := told or [
        name for name, found in numbers.items() if found and min(found) <= 0 < max(found) <= 10
    ]:
        raise SearchfitError(
            f"It is not clear whether {source} has its grades in {names.listed(unclear)}. Rename the column "
            "of grades to 'relevance', or start each rater's column with 'rater' to use their mean. If "
            "every row is relevant, remove those columns."
        )
    return []


def _is_likely(name: str) -> bool:
    return bool(_LIKELY_NAME.search(names.in_words(name)))


def clicks_over_expected(clicks: Sequence[Click]) -> dict[tuple[str, str], float] | None:
    """Each pair's clicks over what an average result gets in the same positions. None if the log cannot say.

    People click what is on top, whatever it is, so a click further down counts for more. Each pair is given
    one more average impression, so that a single click on a rare one does not outweigh all others.
    """
    log = pd.DataFrame(
        [
            (query, key, count, row.text(*names.POSITION), count_in(row.text(*names.SHOWN)))
            for query, key, count, row in clicks
        ],
        columns=["query", "document", "clicks", "position", "shown"],
    )
    log["shown"] = log["shown"].fillna(1).clip(lower=log["clicks"])
    total = log["shown"].sum()
    if total < FEWEST_IMPRESSIONS or log["position"].nunique() < 2 or log["clicks"].sum() in (0, total):
        return None
    mean = log["clicks"].sum() / total
    at = log.groupby("position")[["clicks", "shown"]].transform("sum")
    rate = (at["clicks"] + PRIOR_IMPRESSIONS * mean) / (at["shown"] + PRIOR_IMPRESSIONS)
    pairs = (
        log.assign(expected=rate * log["shown"]).groupby(["query", "document"])[["clicks", "expected"]].sum()
    )
    logger.info("Grading %d impressions by clicks over those expected at their positions.", total)
    grades = (pairs["clicks"] / (pairs["expected"] + mean)).round(4)
    return dict(zip(grades.index, grades.tolist(), strict=True))
