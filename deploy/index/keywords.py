"""The field of an expanded index in which BM25 searches a document's text and its generated queries.

`copy_to` feeds it, so `_source` holds no second copy of the text, and it follows even a write that runs no
pipeline. The application's own searches do not meet it: `*` passes over a name that starts with `_`, and
highlighting and `fields` trace copies back through one level of multi-fields, where this field has two.
"""

import warnings
from collections.abc import Collection
from copy import deepcopy
from typing import Any

from deploy.index.plan import SearchPlan
from deploy.index.scanning import MADE_BY_THE_PIPELINE, mapped_fields

COPIES, MIDDLE, LEAF = "_searchfit", "searchfit_copy", "searchfit_bm25"
KEYWORDS = f"{COPIES}.{MIDDLE}.{LEAF}"
QUERIES = "queries"
"""The key, beside a passage's vector, of its generated queries."""
# Its values go to its multi-fields and copies, and are neither indexed nor fetched.
CONDUIT = {"type": "keyword", "index": False, "doc_values": False, "ignore_above": 0}
COPIED_TYPES = ("text", "match_only_text", "search_as_you_type", "keyword", "wildcard", "long", "integer")
WITHOUT_MARKUP = "searchfit_without_markup"

warnings.filterwarnings("ignore", message=rf"At least one multi-field, \[{MIDDLE}\]")


def keywords_mapping(analyser: str, plan: SearchPlan) -> dict[str, Any]:
    leaf = {"type": "text", "analyzer": WITHOUT_MARKUP if plan.markup_fields else analyser}
    return CONDUIT | {"fields": {MIDDLE: CONDUIT | {"fields": {LEAF: leaf}}}}


def markup_analysis(analyser: str) -> dict[str, Any]:
    """Settings for an analyser that strips HTML and then does much as this built-in one, which cannot."""
    special = {
        "standard": ["lowercase"],
        "thai": ["lowercase"],
        "persian": ["lowercase", "arabic_normalization", "persian_normalization"],
        "cjk": ["cjk_width", "lowercase", "cjk_bigram"],
    }
    stemmers = {}
    if not (filters := special.get(analyser)):
        stemmers = {f"{WITHOUT_MARKUP}_stems": analyser}
        filters = ["lowercase", *(["elision"] if analyser in ("catalan", "french", "italian") else [])]
        if analyser == "english":
            stemmers[f"{WITHOUT_MARKUP}_possessives"] = "possessive_english"
            filters += [f"{WITHOUT_MARKUP}_possessives", "stop"]
        filters.append(f"{WITHOUT_MARKUP}_stems")
    own = {
        "type": "custom",
        "char_filter": ["html_strip"],
        "tokenizer": "thai" if analyser == "thai" else "standard",
        "filter": filters,
    }
    settings = {f"index.analysis.analyzer.{WITHOUT_MARKUP}.{key}": value for key, value in own.items()}
    for name, language in stemmers.items():
        settings[f"index.analysis.filter.{name}.type"] = "stemmer"
        settings[f"index.analysis.filter.{name}.language"] = language
    return settings


def with_copies(mappings: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The mappings with these fields copied into ours."""
    mappings = deepcopy(mappings)
    for name, field in mapped_fields(mappings):
        copied = name in names and field.get("type") in COPIED_TYPES
        if copied and COPIES not in field.get("copy_to", ()):
            field["copy_to"] = [*field.get("copy_to", ()), COPIES]
    return mappings


def without_ours(mappings: dict[str, Any]) -> dict[str, Any]:
    """The mappings as the application has them."""
    ours = (COPIES, *MADE_BY_THE_PIPELINE)
    own = {name: field for name, field in mappings.get("properties", {}).items() if name not in ours}
    mappings = deepcopy(mappings | {"properties": own})
    for _, field in mapped_fields(mappings):
        if others := [target for target in field.pop("copy_to", ()) if target != COPIES]:
            field["copy_to"] = others
    return mappings


def copied_fields(mappings: dict[str, Any]) -> set[str]:
    return {name for name, field in mapped_fields(mappings) if COPIES in field.get("copy_to", ())}


def lost_copies(mappings: dict[str, Any], plan: SearchPlan) -> list[str]:
    """The fields that should feed ours and do not, as after the application has put their mapping again."""
    wanted = copied_fields(with_copies(mappings, plan.text_fields)) if plan.system.expanded else set()
    return sorted(wanted - copied_fields(mappings))
