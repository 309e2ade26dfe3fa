"""What the layouts share."""

from collections.abc import Iterable, Mapping
from typing import Any

from searchfit_core.readers.rows import join_parts, texts

Flat = Iterable[Mapping[str, Any]]


def is_list_with(value: Any, *keys: str) -> bool:
    """Whether a value is a list of objects that all have these keys."""
    return isinstance(value, list) and all(
        isinstance(item, Mapping) and all(key in item for key in keys) for item in value
    )


def passage(title: Any, text: Any) -> str:
    """The text that the same document has in a corpus."""
    return join_parts(texts([title, text]))
