"""Column names: the usual ones, in order of preference, and matching them however they are spelled."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from searchfit_core.errors import SearchfitError

DOC_ID = ("doc_id", "corpus_id", "document_id", "docno", "passage_id", "pid")
ID = ("_id", "id", *DOC_ID)
STOCK_NUMBER = (
    *(f"{thing}_{number}" for thing in ("article", "item", "product") for number in ("number", "no", "no.")),
    *("item_code", "artikelnummer"),
)
# These identify a row only where no two rows share a value.
KEY = ("product_id", "item_id", "sku", "asin", "product_code", "article_id", "uuid", *STOCK_NUMBER)
TITLE = ("title", "headline", "heading", "subject", "question", "name")
BODY = (
    *("text", "body", "content", "contents", "passage", "passage_text", "page_content", "document"),
    *("article", "abstract", "description", "answer", "context", "paragraph", "summary"),
)
QUERY_ID = ("query_id", "qid", "topic_id", "question_id")
# In User Behavior Insights, "user_query" is what was typed and "query" is the search body.
QUERY = (
    *("user_query", "query", "queries", "query_text", "question", "anchor"),
    *("search_query", "search_term", "search_terms", "search_keyword", "search_phrase", "top_queries"),
)
QUERY_TEXT = (*QUERY, "keyword", "text", "title")
PASSAGE = ("passage", "passages", "positive", "pos", "context", "document", "doc", *BODY)
YES_OR_NO = ("relevant", "label", "is_duplicate", "duplicate", "is_similar", "match", "clicked")
GRADE = (
    *("relevance", "grade", "rel", *YES_OR_NO, "judgment", "judgement", "rating", "score"),
    *("similarity", "similarity_score", "relatedness_score"),
)
JUDGED_ID = (*DOC_ID, "doc_ids", "relevant_docs", "event_attributes.object.object_id", "object_id", *KEY)
ACTION = "action_name"
CLICKS = (ACTION, "clicked", "clicks", "click", "click_count", "count")
SHOWN = ("impressions", "views")
# How often a query was asked. "hits" is not among them, since it is as often the number of results.
ASKED = (
    *("count", "frequency", "freq", "searches", "search_count", "query_count", "total_searches"),
    *("total_unique_searches", "unique_searches", "event_count", "search_volume", "volume", "impressions"),
    *("popularity", "sessions", "total_users", "users"),
)
POSITION = ("position", "rank", "event_attributes.position.ordinal", "ordinal")
FRONT_MATTER = "front_matter"
_PRIVATE = re.compile(
    r"\b(costs?|cogs|margin|markup|profit|revenue|wholesale|suppliers?|commission|salary|internal|private|"
    r"confidential|secret|token|notes?|e ?mails?|phone|telephone|ssn|iban|birth|birthday|dob|ip|"
    r"(purchase|buying) price|downloads? \d+ url)\b"
)
_NEGATIVE = re.compile(r"(hard)?(neg|negs|negatives?)(passages?|texts?|docs?|documents?)?\d*")


@lru_cache(maxsize=4096)
def loose(name: str) -> str:
    """A name without its case, spaces, hyphens and underscores. A leading one stays: `_id` is not `id`."""
    return re.sub(r"(?<=.)[\s_-]+", "", unicodedata.normalize("NFKC", name).strip()).casefold()


@lru_cache(maxsize=4096)
def in_words(name: str) -> str:
    """`api version` for `apiVersion`, `api_version` and "API Version"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """The column that matches the first of `names` to have a match. An exact match beats a loose one."""
    columns = list(columns)
    by_loose_name = {loose(column): column for column in reversed(columns)}
    for name in names:
        if name in columns:
            return name
        if loose(name) in by_loose_name:
            return by_loose_name[loose(name)]
    return None


def named_column(columns: Iterable[str], name: str, flag: str) -> str:
    """The column, field or sheet that the user named with a flag."""
    if (found := find_column(columns := list(columns), name)) is None:
        raise SearchfitError(f"There is no {name!r} for {flag}. Give it one of: {listed(columns)}.")
    return found


def column_names(width: int, headerless: Sequence[str]) -> list[str]:
    """Names for cells that have none: the caller's where they fit, or else their numbers."""
    if 0 < len(headerless) - width <= 1 < width or len(headerless) == width:
        return list(headerless[:width])
    return [f"column {number}" for number in range(1, width + 1)]


def listed(columns: Iterable[str], most: int = 30) -> str:
    """Column names, to quote in a message."""
    names = [repr(column[:60]) for column in columns]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more or "none"


def is_negative(name: str) -> bool:
    """Whether a column holds passages that do not answer the row's query."""
    return bool(_NEGATIVE.fullmatch(loose(name)))


def is_private(name: str) -> bool:
    """Whether a column's name says that it is for the owner's eyes and not for those who search."""
    return bool(_PRIVATE.search(in_words(name)))


def is_placeholder(query: str) -> bool:
    """Whether this is what an analytics tool lists in place of the queries that it does not know."""
    return query.casefold() in ("(not set)", "(other)", "(not provided)", "(none)", "(not available)")


def is_usual(name: str) -> bool:
    return loose(name) in _USUAL


_USUAL = {loose(name) for name in (*ID, *KEY, *TITLE, *QUERY_ID, *QUERY, *PASSAGE, *GRADE)}
