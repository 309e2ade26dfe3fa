"""A document's whole text, put together from its passages, and matching a query to it by words."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import pandas as pd

from searchfit_core.corpus.words import words
from searchfit_core.files import ROWS_AT_ONCE, table_rows
from searchfit_core.logs import logger
from searchfit_core.readers.judgments import Judgments

_SHORTEST_QUOTE = 3


def documents(passages: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each document's `_id`, `title`, whole `text`, which begins with the title, and kept fields.

    The `start` column says where passages overlap. Without it they are joined by a space, in order.
    """
    table = passages[["doc_id", "title", "text"]].assign(
        start=passages.get("start", 0), fields=passages.get("fields")
    )
    order = passages["doc_id"].factorize()[0].argsort(kind="stable")
    blocks = (table.iloc[order[start : start + ROWS_AT_ONCE]] for start in range(0, len(order), ROWS_AT_ONCE))
    for doc_id, rows in groupby(chain.from_iterable(map(table_rows, blocks)), itemgetter(0)):
        group = [  # Later passages open with the title and their headings.
            (start, title, text.removeprefix(f"{title} ") if start and title else text, fields)
            for _, title, text, start, fields in rows
        ]
        (_, title, text, fields), *rest = sorted(group, key=itemgetter(0))
        for start, repeated, more, _ in rest:
            if title == text and repeated.startswith(title):  # It was longer than the first passage.
                title = repeated
            text += more[len(text) - start :] if 0 < start <= len(text) else f" {more}"
        kept = json.loads(fields) if fields and isinstance(fields, str) else {}
        yield {"_id": doc_id, "title": title, "text": text, **kept}


def most_alike(query: str, passages: Sequence[str]) -> str:
    """The first passage with the most of the query's words. A word counts less the more passages have it."""
    wanted = set(words(query))
    shared = [wanted.intersection(words(passage)) for passage in passages]
    spread = Counter(word for found in shared for word in found)
    scores = [sum(1 / spread[word] for word in sorted(found)) for found in shared]
    return passages[scores.index(max(scores))] if passages else ""


def own_documents(judgments: Judgments, documents: Mapping[str, str]) -> dict[str, str]:
    """For each query that is itself a document, that document's id, which is no fair hit and no fair miss.

    Many sets number both from 1, so the document with the query's id must also hold the query's words.
    """
    own = {}
    for key, query in judgments.queries.items():
        if key in documents and key not in judgments.qrels.get(key, {}):
            asked, text = words(query), words(documents[key])
            is_quote = len(asked) >= _SHORTEST_QUOTE and f" {' '.join(asked)} " in f" {' '.join(text)} "
            if asked == text or is_quote:
                own[key] = key
    if own:
        logger.warning("%d queries are themselves documents. Each is left out of its own hits.", len(own))
    return own
