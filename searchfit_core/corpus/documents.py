"""A document's whole text, put together again from its passages."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

import pandas as pd

from searchfit_core.files import ROWS_AT_ONCE, table_rows


def documents(passages: pd.DataFrame) -> Iterator[dict[str, str]]:
    """Each document's `_id`, `title` and whole `text`, which begins with the title.

    The `start` column says where passages overlap. Without it they are joined by a space, in order.
    """
    table = passages[["doc_id", "title", "text"]].assign(start=passages.get("start", 0))
    order = passages["doc_id"].factorize()[0].argsort(kind="stable")
    blocks = (table.iloc[order[start : start + ROWS_AT_ONCE]] for start in range(0, len(order), ROWS_AT_ONCE))
    for doc_id, rows in groupby(chain.from_iterable(map(table_rows, blocks)), itemgetter(0)):
        group = [  # Later passages repeat the title.
            (start, title, text.removeprefix(f"{title} ") if start and title else text)
            for _, title, text, start in rows
        ]
        (_, title, text), *rest = sorted(group, key=itemgetter(0))
        for start, repeated, more in rest:
            title = repeated or title
            text += more[len(text) - start :] if 0 < start <= len(text) else f" {more}"
        yield {"_id": doc_id, "title": title, "text": text}
