"""Reports of search terms from analytics tools, with their comments, totals and other tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

from searchfit_core.logs import logger
from searchfit_core.readers import names
from searchfit_core.readers.file import HEAD_LINES, Line, Reading
from searchfit_core.readers.rows import Tally

BANNER = re.compile(r'"?#\s*-{3,}')
_COMMENT = re.compile(r"#(\s|-{3}|$)")
_FENCE = re.compile(r"```\w*")
_TITLE_LINES = 5
_NUMBER = re.compile(r"[-+<>$€£]?\s?(\d[\d.,:/'’\s-]*)[%€]?")

# Stems of what Google's tools call these columns in their main languages.
_QUERIES = re.compile(
    r"quer(y|ies)|keyword|\bterm(s|es?|o|os|ine|ini)?\b|término|phrase|requête|mots?.cl[ée]|consult[ae]|"
    r"suchanfrage|suchbegriff|suchwort|zoekopdracht|zoekterm|zapytan|wyszukiwane|dotaz|sökfråg|sökord|"
    r"søgninger|forespørg|søkeord|kysely|hakutermi|sorgu|kueri|truy vấn|lekérdezés|interogări|запрос|запит|"
    r"ερωτήματα|クエリ|キーワード|查询|查詢|搜索字词|검색어",
    re.IGNORECASE,
)
_LONE_HEADER = re.compile(r"keywords?|terms?|phrases?|suchbegriffe?|suchanfragen?", re.IGNORECASE)
_COUNTS = re.compile(
    r"impress|impresion|vertoning|wyświetl|zobrazení|exponering|gösterim|показ|表示回数|展示|曝光|노출|"
    r"searches|\bcount\b|anzahl|suchen|nombre d|número de|numero de|conteggio|contagem|recuento|aantal|"
    r"recherches|búsquedas|ricerche|pesquisas|"
    r"liczba|количество|イベント数|检索次数|事件数",
    re.IGNORECASE,
)
_NO_QUERIES = re.compile(
    r"\b(pages?|urls?|countr(y|ies)|devices?|dates?|day|appearance|event|source|channel|city)\b",
    re.IGNORECASE,
)


def without_comments(grid: Iterable[Line], skipped: Tally, *, at_the_top: bool) -> Iterator[Line]:
    """Google Analytics opens a file with a banner of `#` lines, and puts more of them between its tables.

    With `at_the_top`, such lines at the start of any other file are comments too. So is a
    Markdown fence around the table.
    """
    lines, rules, kept, is_fenced = iter(grid), 0, 0, False
    for where, cells in lines:
        first, is_alone = "".join(cells[:1]), not any(cells[1:])
        if is_alone and BANNER.fullmatch(first):
            rules, is_comment = rules + 1, True
        elif is_alone and _FENCE.fullmatch(first) and (is_fenced or not kept):
            is_fenced = is_comment = True
        elif rules:
            is_comment = bool(_COMMENT.match(first)) and (rules % 2 == 1 or not _has_numbers(cells))
        else:
            is_comment = bool(_COMMENT.match(first)) and at_the_top and is_alone and not kept
        if is_comment:
            skipped.add("a comment", where)
            continue
        yield where, cells
        kept += any(cells)
        if kept > _TITLE_LINES and not (rules or is_fenced):
            break
    yield from lines


def names_queries(name: str) -> bool:
    return bool(names.find_column([name], *names.QUERY) or _QUERIES.search(names.in_words(name)))


def has_query_header(head: Sequence[list[str]]) -> bool:
    return _named_header(head) is not None


def query_tables(lines: Iterable[Line], reading: Reading) -> Iterator[tuple[Iterable[Line], tuple[str, ...]]]:
    """The tables whose header names queries, or else the first. Each comes with its `headerless` names."""
    first: list[Line] | None = None
    others: list[str] = []
    is_found = False
    for table in _tables(lines):
        head = list(islice(table, HEAD_LINES))
        if named := _named_header([cells for _, cells in head]):
            is_found = True
            yield _from_header(head, table, *named, reading.skipped), ()
        else:
            others.append(head[0][0])
            if first is None and not is_found:
                first = [*head, *table]
    for where in others[0 if is_found else 1 :]:
        reading.skipped.add("a table with no queries", where)
    if first and not is_found:
        yield _by_contents(first, reading)


def _tables(lines: Iterable[Line]) -> Iterator[Iterator[Line]]:
    """A table ends where numbers give way to names: known ones, or those of the first header."""
    number, previous, has_begun = 0, [""], False
    headers: list[list[str]] = []

    def table_of(line: Line) -> int:
        nonlocal number, previous, has_begun
        cells = line[1]
        if _has_numbers(cells):
            has_begun = True
        elif not has_begun and len(headers) < 2 and _is_like_a_header(cells):
            headers.append(cells)  # A second may be a row.
        elif _has_numbers(previous) and _is_like_a_header(cells):
            pairs = zip(cells[1:], previous[1:], strict=False)
            named = [name for name, above in pairs if name and _is_number(above)]
            is_repeat = len(headers) == 1 and any(name in headers[0] for name in named)
            number += is_repeat or any(map(_names_counts, named))
        previous = cells
        return number

    return (table for _, table in groupby(lines, table_of))


def _named_header(head: Sequence[list[str]]) -> tuple[int, int] | None:
    """The line and the column of a name for queries. One that we know by a stem must be over numbers."""
    headers = [at for at, cells in enumerate(head) if _is_like_a_header(cells)]
    for at in headers:
        is_like_a_row = at and len(head[at]) == len(head[0]) == 2 and all(head[0])
        known = sum(names.is_usual(cell) or _names_counts(cell) for cell in head[at])
        if (name := names.find_column(head[at], *names.QUERY_TEXT)) and (known > 1 or not is_like_a_row):
            return at, head[at].index(name)
    for at in headers:
        if _is_over_numbers(head[at:]):
            named = (column for column in _word_columns(head[at:]) if names_queries(head[at][column]))
            if (column := next(named, None)) is not None:
                return at, column
    return None


def _by_contents(table: list[Line], reading: Reading) -> tuple[Iterable[Line], tuple[str, ...]]:
    """A report in any language has one column of words, beside numbers."""
    head = [cells for _, cells in table[:HEAD_LINES]]
    if len(head[0]) == 1 and _LONE_HEADER.fullmatch(head[0][0]):
        return [(table[0][0], ["query"]), *table[1:]], ()
    below = next((at for at, cells in enumerate(head) if _has_numbers(cells)), None)
    if below is None:
        return table, reading.headerless
    if not (below and _is_like_a_header(header := head[below - 1]) and _is_over_numbers(head[below - 1 :])):
        is_counted = all(
            len(cells) == 2 and _has_numbers(cells) for cells in head if sum(map(bool, cells)) > 1
        )
        return table, ("query", "count") if is_counted and _word_columns(
            [["", ""], *head]
        ) else reading.headerless
    columns = _word_columns(head[below - 1 :])
    if len(columns) != 1 or _NO_QUERIES.search(header[columns[0]]):
        return table, ()
    logger.warning(
        "%s: the queries are taken from %r, its only words.", table[below - 1][0], header[columns[0]]
    )
    return _from_header(table, (), below - 1, columns[0], reading.skipped), ()


def _from_header(
    head: list[Line], rest: Iterable[Line], at: int, column: int, skipped: Tally
) -> Iterator[Line]:
    """The table from its header on, with our names for its queries and their counts."""
    for where, _ in head[:at]:
        skipped.add("above the header", where)
    where, given = head[at]
    header = ["" if name in given[:place] else name for place, name in enumerate(given)]
    if not names.find_column([header[column]], *names.QUERY_TEXT):
        header[column] = "query"
    if not names.find_column(header, *names.ASKED):
        worded = _word_columns([cells for _, cells in head[at : at + HEAD_LINES]])
        counts = [place for place, name in enumerate(header) if _COUNTS.search(name) and place not in worded]
        rates = [cells[3] for _, cells in head[at : at + 2] if len(cells) == 5 and not column]
        if any(rate == "CTR" or rate.endswith("%") for rate in rates):
            counts.append(2)  # Search Console's order is clicks, impressions, their ratio and position.
        for place in counts[:1]:
            header[place] = "count"
    yield where, header
    for where, cells in chain(head[at + 1 :], rest):
        if cells == given:
            skipped.add("the header again", where)
        elif not any(cells[column : column + 1]) and any(cells[len(header) :]):
            skipped.add("a total", where)
        else:
            yield where, cells


def _is_over_numbers(table: Sequence[list[str]]) -> bool:
    """Whether the first line heads rows of numbers. In a list of ids and queries, a few are numbers too."""
    header, *rows = table
    numbered = sum(map(_has_numbers, rows))
    is_enough = numbered > 1 or len(header) > 2 or any(map(_names_counts, header))
    return is_enough and 2 * numbered > len(rows) and _has_numbers(rows[0])


def _word_columns(table: Sequence[list[str]]) -> list[int]:
    """The columns in which most cells below the header are neither numbers nor addresses."""
    found = []
    for column in range(len(table[0])):
        cells = [row[column] for row in table[1:] if any(row[column : column + 1])]
        words = [cell for cell in cells if any(map(str.isalpha, cell)) and not re.match("/|https?:", cell)]
        if 2 * len(words) > len(cells):
            found.append(column)
    return found


def _names_counts(name: str) -> bool:
    return bool(names.find_column([name], *names.ASKED, *names.CLICKS, "views") or _COUNTS.search(name))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _has_numbers(cells: list[str]) -> bool:
    """After the first cell, which may be an id."""
    return any(map(_is_number, cells[1:]))


def _is_like_a_header(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and not any(map(_is_number, cells))
