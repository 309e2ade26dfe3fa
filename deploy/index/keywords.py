"""The field in which BM25 searches the n-grams of a document's text, and of any generated queries.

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
from searchfit_core.search import ngrams

COPIES, MIDDLE, LEAF = "_searchfit", "searchfit_copy", "searchfit_ngrams"
KEYWORDS = f"{COPIES}.{MIDDLE}.{LEAF}"
QUERIES = "queries"
"""The key, beside a passage's vector, of its generated queries."""
# Its values go to its multi-fields and copies, and are neither indexed nor fetched.
CONDUIT = {"type": "keyword", "index": False, "doc_values": False, "ignore_above": 0}
COPIED_TYPES = ("text", "match_only_text", "search_as_you_type", "keyword", "wildcard", "long", "integer")
ANALYSER, FOR_QUERIES = "searchfit_ngrams", "searchfit_ngrams_of_queries"

warnings.filterwarnings("ignore", message=rf"At least one multi-field, \[{MIDDLE}\]")


def keywords_mapping() -> dict[str, Any]:
    leaf = {"type": "text", "analyzer": ANALYSER, "search_analyzer": FOR_QUERIES, "index_options": "freqs"}
    return CONDUIT | {"fields": {MIDDLE: CONDUIT | {"fields": {LEAF: leaf}}}}


def ngram_analysis(plan: SearchPlan) -> dict[str, Any]:
    """The settings of the analysers that do as `searchfit_core.search.ngrams` does."""
    replaced = {
        "dropped": (ngrams.DROPPED, ""),
        "doubled": (ngrams.DOUBLED, "$0$0"),
        "edges": (ngrams.WORD, f" {ngrams.EDGE}$0{ngrams.EDGE} "),
    }
    characters = {
        f"{ANALYSER}_{name}": {"type": "pattern_replace", "pattern": pattern, "replacement": replacement}
        for name, (pattern, replacement) in replaced.items()
    }
    tokenizer = {
        "type": "ngram",
        "min_gram": ngrams.SIZE,
        "max_gram": ngrams.SIZE,
        "token_chars": ["letter", "digit", "custom"],
        "custom_token_chars": ngrams.EDGE,
    }
    shared = {"type": "custom", "tokenizer": ANALYSER, "char_filter": [*characters], "filter": ["lowercase"]}
    analysis: dict[str, dict[str, Any]] = {
        "char_filter": characters,
        "tokenizer": {ANALYSER: tokenizer},
        "filter": {FOR_QUERIES: {"type": "limit", "max_token_count": ngrams.MOST_IN_QUERY}},
        "analyzer": {
            ANALYSER: shared | ({"char_filter": ["html_strip", *characters]} if plan.markup_fields else {}),
            FOR_QUERIES: shared | {"filter": ["lowercase", FOR_QUERIES]},
        },
    }
    return {
        f"index.analysis.{kind}.{name}.{key}": value
        for kind, named in analysis.items()
        for name, options in named.items()
        for key, value in options.items()
    }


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
    wanted = copied_fields(with_copies(mappings, plan.text_fields)) if plan.system.has_ngrams else set()
    return sorted(wanted - copied_fields(mappings))
