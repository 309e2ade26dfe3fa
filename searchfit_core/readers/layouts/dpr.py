"""A query with lists of right and wrong passages, as DPR, Tevatron and MS MARCO's question set keep them."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any

from searchfit_core.files import fingerprint
from searchfit_core.readers.file import Reading
from searchfit_core.readers.layouts.shapes import Flat, is_list_with, passage

RIGHT = ("positive_ctxs", "positive_passages")
WRONG = ("hard_negative_ctxs", "negative_ctxs", "negative_passages")


def read(example: Mapping[str, Any], reading: Reading) -> Flat | None:
    right, wrong = ([example.get(name) or [] for name in names] for names in (RIGHT, WRONG))
    if not all(is_list_with(contexts, "text") for contexts in right + wrong):
        return None
    return _records(example, list(chain(*right)), list(chain(*wrong)), reading)


def read_selected(example: Mapping[str, Any], reading: Reading) -> Flat | None:
    """MS MARCO marks the right ones among `passages`, a list of objects or an object of lists."""
    found = example["passages"]
    if isinstance(found, Mapping) and all(isinstance(column, Collection) for column in found.values()):
        found = [dict(zip(found, values, strict=False)) for values in zip(*found.values(), strict=False)]
    if not found or not is_list_with(found, "passage_text", "is_selected"):
        return None
    right, wrong = (
        [{"text": one["passage_text"]} for one in found if bool(one["is_selected"]) == selected]
        for selected in (True, False)
    )
    return _records(example, right, wrong, reading)


def _records(
    example: Mapping[str, Any], right: list, wrong: list, reading: Reading
) -> Iterator[dict[str, Any]]:
    asked = {"query_id": example.get("query_id"), "query": example.get("question") or example.get("query")}
    if reading.wanted == "queries":
        yield asked
        return
    for column, contexts in (
        ("passage", right),
        ("negative", [] if reading.wanted == "judgments" else wrong),
    ):
        for context in contexts:
            title, text = context.get("title"), context["text"]
            given = (context[name] for name in ("passage_id", "psg_id", "docid", "id") if name in context)
            key = next(given, fingerprint(str(title), str(text)))
            if reading.wanted == "documents":
                yield {"id": key, "title": title, "text": text}
            else:
                yield {**asked, "doc_id": key, column: passage(title, text)}
