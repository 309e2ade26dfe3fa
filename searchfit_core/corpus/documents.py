"""A document's whole text, put together again from its passages."""

from collections.abc import Iterator

import pandas as pd


def documents(passages: pd.DataFrame) -> Iterator[dict[str, str]]:
    """Each document's `_id`, `title` and whole `text`, which begins with the title.

    The `start` column says where passages overlap. Without it they are joined by a space, in order.
    """
    parts: dict[str, list[tuple[int, str, str]]] = {}
    starts = passages["start"] if "start" in passages else [0] * len(passages)
    rows = zip(passages["doc_id"], starts, passages["title"], passages["text"], strict=True)
    for doc_id, start, title, text in rows:
        own = text.removeprefix(f"{title} ") if start and title else text  # Later passages repeat the title.
        parts.setdefault(doc_id, []).append((start, title, own))
    for doc_id, group in parts.items():
        (_, title, text), *rest = sorted(group, key=lambda part: part[0])
        for start, repeated, more in rest:
            title = repeated or title
            text += more[len(text) - start :] if 0 < start <= len(text) else f" {more}"
        yield {"_id": doc_id, "title": title, "text": text}
