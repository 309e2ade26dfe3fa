"""Relevance grades, from any table's columns or from a click log. A grade above 0 means relevant."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import pandas as pd

from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger
from searchfit_core.readers import names
from searchfit_core.readers.rows import Row, columns_of

_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "relevant", "positive", "exact"), 1.0),
    **dict.fromkeys(("partial", "partially relevant"), 0.5),
    **dict.fromkeys(("false", "no", "n", "irrelevant", "not relevant", "negative"), 0.0),
}
_NOT_RATED = {"", "-", "na", "n/a", "#n/a", "nan", "null"}
# An event of User Behavior Insights shows interest if its action has one of these in its name.
_INTEREST = re.compile("click|cart|purchase|order|buy|checkout|conver", re.IGNORECASE)
_COUNT = re.compile(r"\d+|[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*")
_GRADE_NAME = re.compile("grade|relevan|judg|label|click|rater|annotator|assessor", re.IGNORECASE)
_SURE_NAME = re.compile("(grade|relevance|judge?ment)s?$", re.IGNORECASE)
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

    @property
    def are_clicks(self) -> bool:
        return any(
            names.find_column([name], *names.CLICKS) or "click" in name.lower() for name in self.columns
        )

    def of(self, row: Row) -> float | None:
        """The row's grade, or its raters' mean. None if no one rated it."""
        rated = [column for column in self.columns if _is_rated(row.text(column))]
        given = [count_in(row.text(column)) if self.are_counts else grade_of(row, column) for column in rated]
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
    return replace(grades, are_counts=grades.are_clicks and _are_counts(cells))


def count_in(text: str) -> float:
    """The number in a cell that counts something, such as 1,234 or 1.234. NaN if it has none."""
    if _COUNT.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    number = _number(text, "")
    return math.nan if number is None else number


def _are_counts(cells: Iterable[str]) -> bool:
    """A column that also has a value such as 0.5 holds rates or weights, and its 1.234 is no count."""
    return all(_COUNT.fullmatch(cell) for cell in cells if _is_rated(cell))


def grade_of(row: Row, column: str) -> float:
    if (grade := _number(text := row.text(column), column)) is None:
        raise SearchfitError(
            f"{row.where}: {column!r} is {text[:40]!r}, but a grade or a pair's label is a number, such as "
            "0 for not relevant and 1 for relevant. Fix it, or rename the column if it holds something else."
        )
    return grade


def _is_rated(text: str) -> bool:
    return text.casefold() not in _NOT_RATED


def _number(text: str, column: str) -> float | None:
    if names.loose(column) == names.loose(names.ACTION):
        return float(bool(_INTEREST.search(text)))
    text = unicodedata.normalize("NFKC", text)
    try:
        grade = float(_WORDS.get(text.casefold().replace("_", " "), text.replace(",", ".")))
    except ValueError:
        return None
    return grade if math.isfinite(grade) else None


def _unusual(source: str, rows: Sequence[Row], columns: Sequence[str]) -> list[str]:
    """Columns of numbers whose names say that they are grades. Others that look like grades are unclear."""
    numbers = {}
    for name in columns:
        cells = [text for row in rows if _is_rated(text := row.text(name))]
        values = [count_in(text) if _COUNT.fullmatch(text) else _number(text, name) for text in cells]
        found = [value for value in values if value is not None]
        if values and (len(found) >= len(values) / 2 or _SURE_NAME.search(name)):  # A slip is reported later.
            numbers[name] = found
    told = [name for name in numbers if _GRADE_NAME.search(name) or _RATER_NAME.search(name)]
    if len(told) == 1 or (told and all(map(_RATER_NAME.search, told))):
        logger.info("Reading the grades in %s from %s.", source, names.listed(told))
        return told
    if unclear := told or [name for name, found in numbers.items() if min(found) <= 0 < max(found) <= 10]:
        raise SearchfitError(
            f"It is not clear whether {source} has its grades in {names.listed(unclear)}. Rename the column "
            "of grades to 'relevance', or start each rater's column with 'rater' to use their mean. If "
            "every row is relevant, remove those columns."
        )
    return []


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
