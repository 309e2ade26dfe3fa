"""A document's whole text: joined from its fields, or put together again from its passages."""

from collections.abc import Iterator

import pandas as pd


def join_parts(parts: list[str]) -> str:
    """The parts with a space between them. A title that the next part opens with is not said twice."""
    repeated = len(parts) > 1 and f"{parts[1]} ".startswith(f"{parts[0]} ")
    return " ".join(parts[repeated:])


def documents(passages: pd.DataFrame) -> Iterator[dict[str, str]]:
    """Each document's `_id`, `title` and whole `text`, which begins with the title.

    The `start` column says where passages overlap. Without it they are joined by a space, in order.
    """
    parts: dict[str, list[tuple[int, str, str]]] = {}
    starts = passages["start"] if "start" in passages else [0] * len(passages)
    rows = zip(passages["doc_id"], starts, passages["title"], passages["text"], strict=True)
    for doc_id, start, title, text in rows:
        parts.setdefault(doc_id, []).append((start, title, text))
    for doc_id, group in parts.items():
        (_, title, text), *rest = sorted(group, key=lambda part: part[0])
        for start, _, more in rest:
            text += more[len(text) - start :] if 0 < start <= len(text) else f" {more}"
        yield {"_id": doc_id, "title": title, "text": text}
