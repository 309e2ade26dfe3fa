"""The text that the ingest pipeline embeds for a document, worked out here."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from deploy.index.numbers import Number
from deploy.index.plan import SearchPlan
from searchfit_core.corpus.passages import passage_spans, repeated_title
from searchfit_core.readers.markup import strip_markup
from searchfit_core.readers.rows import join_parts

# What Java's trim removes.
BLANKS = "".join(map(chr, range(33)))


def document_text(source: dict[str, Any], plan: SearchPlan) -> str:
    return join_parts([part for field in plan.text_fields for part in _parts(source, field, plan)])


def document_passages(source: dict[str, Any], plan: SearchPlan) -> list[str]:
    """In the order of the document's vectors."""
    return text_passages(document_text(source, plan), source, plan)


def text_passages(text: str, source: dict[str, Any], plan: SearchPlan) -> list[str]:
    """`document_passages`, for a caller who has the text."""
    passages = [
        text[start:end] for start, end in passage_spans(text, plan.passage_tokens, plan.passage_overlap)
    ]
    title = " ".join(_parts(source, plan.repeated_title, plan)) if plan.repeated_title else ""
    return passages[:1] + [f"{title} {it}" if repeated_title(title) else it for it in passages[1:]]


def _parts(source: dict[str, Any], field: str, plan: SearchPlan) -> list[str]:
    values = field_values(source, field)
    cleaned = (
        value.strip(BLANKS)
        for value in (map(strip_markup, values) if field in plan.markup_fields else values)
    )
    return [value for value in cleaned if value]


def text_digest(model_id: str, text: str) -> str:
    """What the pipeline stores with a document's vectors, to say which model and text they came from."""
    return hashlib.sha1((model_id + text).encode(errors="replace"), usedforsecurity=False).hexdigest()


def field_values(value: Any, path: str) -> Iterator[str]:
    """The values at a path of objects or lists, or under a key with dots in it."""
    if isinstance(value, list):
        for item in value:
            yield from field_values(item, path)
    elif isinstance(value, dict):
        for key in sorted(value):
            if f"{path}.".startswith(f"{key}."):
                yield from field_values(value[key], path[len(key) + 1 :])
    elif isinstance(value, Number) and not path:
        yield value.copied
    elif value is not None and not path:
        yield value if isinstance(value, str) else json.dumps(value)
