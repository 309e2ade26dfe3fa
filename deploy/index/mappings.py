"""The settings and mappings of a new index: the source's, with a vector field and our pipelines."""

from typing import Any

from deploy.cluster.calls import Request, cluster_settings, cluster_version, escaped
from deploy.cluster.connection import Client
from deploy.index.chunking import SPAN_MAPPING
from deploy.index.fields import with_word_fields
from deploy.index.ingest_pipeline import DIGEST
from deploy.index.keywords import (
    ANALYSER,
    CONDUIT,
    COPIES,
    QUERIES,
    keywords_mapping,
    ngram_analysis,
    with_copies,
    without_ours,
)
from deploy.index.plan import VECTORS, SearchPlan
from deploy.index.scanning import LOADED, TEXT_DIGEST, mapped_fields
from deploy.index.state import Index, IndexState
from deploy.upload.package import Package

# These describe the source's own history or state, not how it indexes.
NOT_INHERITED = (
    "index.uuid",
    "index.history.uuid",
    "index.creation_date",
    "index.provided_name",
    "index.version.",
    "index.blocks.",
    "index.resize.",
    "index.shrink.",
    "index.routing.allocation.initial_recovery.",
    "index.verified_before_close",
    "index.remote_store.",
    "index.plugins.index_state_management.",
    "index.opendistro.index_state_management.",
    "index.plugins.replication.",
)
DERIVED_VECTORS_VERSION = (3, 0)
SORTING_WITH_NESTED_VERSION = (3, 3)
ANY_CODEC_WITH_KNN_VERSION = (3, 6)
# Each limit's default, and how much of it our field takes.
FIELD_LIMIT = "index.mapping.total_fields.limit"
LIMITS = {
    FIELD_LIMIT: (1000, 4),
    "index.mapping.nested_fields.limit": (50, 1),
    "index.mapping.nested_objects.limit": (10_000, 10_000),
    "index.mapping.depth.limit": (20, 1),
}
EXPANSION_FIELDS = 5
UNREAD = {"type": "object", "enabled": False}
MARK_MAPPING = {LOADED: UNREAD}
DIGEST_MAPPING = {DIGEST: CONDUIT}
# Up to version 3.5 the Lucene engine has no other. From 3.6 it also has 1 bit, and `bits` is required.
QUANTISER = {"name": "sq", "parameters": {"bits": 7}}
# A column of whole numbers may later gain a fraction, and any column a value such as "N/A".
_NUMBER = {"type": "double", "ignore_malformed": True}
KEPT_TYPES: dict[str, dict[str, Any]] = {
    "keyword": {"type": "keyword", "ignore_above": 8191},  # Lucene refuses a term of over 32,766 bytes.
    "number": _NUMBER,
    "decimal": _NUMBER,
    "price": _NUMBER,
    "date": {"type": "date", "format": "strict_date_optional_time", "ignore_malformed": True},
    "boolean": {"type": "boolean"},
    "stored": UNREAD,
}
AWARENESS = "cluster.routing.allocation.awareness."
ANALYSERS = {
    "ar": "arabic",
    "bg": "bulgarian",
    "bn": "bengali",
    "ca": "catalan",
    "cs": "czech",
    "da": "danish",
    "de": "german",
    "el": "greek",
    "en": "english",
    "es": "spanish",
    "et": "estonian",
    "eu": "basque",
    "fa": "persian",
    "fi": "finnish",
    "fr": "french",
    "ga": "irish",
    "gl": "galician",
    "hi": "hindi",
    "hu": "hungarian",
    "hy": "armenian",
    "id": "indonesian",
    "it": "italian",
    "ja": "cjk",
    "ko": "cjk",
    "lt": "lithuanian",
    "lv": "latvian",
    "nb": "norwegian",
    "nl": "dutch",
    "no": "norwegian",
    "pt": "portuguese",
    "ro": "romanian",
    "ru": "russian",
    "sv": "swedish",
    "th": "thai",
    "tr": "turkish",
    "zh": "cjk",
}


def create_index_request(
    client: Client, name: str, state: IndexState, source: Index | None, package: Package
) -> Request:
    query = state.plan.query
    settings: dict[str, Any] = (_inherited(client, source) if source else _corpus_settings(client)) | {
        "index.knn": True,
        # A final pipeline runs after whichever one a writer or the source's settings name.
        "index.final_pipeline": name,
        "index.search.default_pipeline": query.default_pipeline if query.keeps_pipeline else name,
        # Chunking fails a document with more tokens than this, and the default is 10,000.
        "index.analyze.max_token_count": 2**31 - 1,
    }
    mappings = without_ours(source.mappings) if source else corpus_mappings(state.plan)
    mappings = with_word_fields(mappings, state.plan)
    if state.plan.system.has_ngrams:
        mappings = with_copies(mappings, state.plan.text_fields)
    if not source and state.plan.kept_fields:
        settings["index.query.default_field"] = ["title", "text"]  # The others are for filters.
        settings[FIELD_LIMIT] = LIMITS[FIELD_LIMIT][0] + len(list(mapped_fields(mappings)))
    method = {"name": "hnsw", "engine": "lucene", "space_type": state.plan.space_of(package.space_type)}
    vector = {
        "type": "knn_vector",
        "dimension": package.dimension,
        "method": method | ({"parameters": {"encoder": QUANTISER}} if state.quantised else {}),
    }
    passages: dict[str, Any] = {"type": "nested", "properties": {"knn": vector} | DIGEST_MAPPING}
    passages["properties"] |= SPAN_MAPPING if state.plan.reader else {}
    properties = mappings.get("properties", {}) | {VECTORS: passages} | ({} if source else MARK_MAPPING)
    if state.plan.system.expanded:
        passages["properties"][QUERIES] = CONDUIT | {"copy_to": COPIES}
        properties[TEXT_DIGEST] = UNREAD
    if state.plan.system.has_ngrams:
        properties[COPIES] = keywords_mapping()
        settings |= ngram_analysis(state.plan)
        if source and COPIES not in source.mappings.get("properties", {}):
            settings[FIELD_LIMIT] = int(settings.get(FIELD_LIMIT, LIMITS[FIELD_LIMIT][0])) + EXPANSION_FIELDS
    meta = {key: value for key, value in mappings.get("_meta", {}).items() if key != "searchfit"}
    body = {"settings": settings, "mappings": mappings | {"properties": properties, "_meta": meta}}
    return Request("PUT", f"/{escaped(name)}", body)


def corpus_mappings(plan: SearchPlan) -> dict[str, Any]:
    """The fields of an index that is made from files."""
    text = {"type": "text", "analyzer": analyser_for(plan.language)}
    mappings: dict[str, Any] = {"properties": {"title": dict(text), "text": dict(text)}}
    for name, kind in plan.kept_fields:
        *parents, last = name.split(".")
        holder = mappings
        for parent in parents:
            holder = holder["properties"].setdefault(parent, {"properties": {}})
        holder["properties"][last] = text if kind == "text" else KEPT_TYPES[kind]
    return mappings


def digest_mapping_requests(index: Index | None) -> list[Request]:
    """Add the field for digests, if this index of ours was built before they were stored."""
    if not index or DIGEST in index.mappings["properties"][VECTORS]["properties"]:
        return []
    body = {"properties": {VECTORS: {"type": "nested", "properties": DIGEST_MAPPING}}}
    return [Request("PUT", f"/{escaped(index.name)}/_mapping", body)]


def clashing_settings(source: Index, version: tuple[int, ...]) -> list[str]:
    """The source's settings that this version refuses beside a nested vector field. None changes a hit."""
    prefixes = ["index.derived_source."]
    if version < SORTING_WITH_NESTED_VERSION:
        prefixes.append("index.sort.")
    if version < ANY_CODEC_WITH_KNN_VERSION and source.settings.get("index.codec", "").startswith(
        ("zstd", "qat")
    ):
        prefixes.append("index.codec")
    return [key for key in source.settings if key.startswith(tuple(prefixes))]


def _inherited(client: Client, source: Index) -> dict[str, Any]:
    version = cluster_version(client)
    clashing = clashing_settings(source, version)
    settings = {
        key: value
        for key, value in source.settings.items()
        if not key.startswith(NOT_INHERITED) and key not in clashing and ANALYSER not in key
    }
    if "index.codec" in clashing:
        settings["index.codec"] = "best_compression"
    if version >= DERIVED_VECTORS_VERSION and not (source.state and source.state.joined):
        settings["index.knn.derived_source.enabled"] = False  # It rounds every decimal of a document.
    if not source.state:
        settings |= {key: int(settings.get(key, limit)) + ours for key, (limit, ours) in LIMITS.items()}
    return settings


def _corpus_settings(client: Client) -> dict[str, Any]:
    """A cluster that balances over zones wants as many copies as it has zones.

    Amazon's service may hide that setting, and wants three copies on a domain with a standby zone.
    """
    settings = cluster_settings(client)
    zones = [2 if f"{AWARENESS}balance" in settings else 3]
    if settings.get(f"{AWARENESS}balance") == "true":
        forced = (value for key, value in settings.items() if key.startswith(f"{AWARENESS}force."))
        zones += [len(value.split(",") if isinstance(value, str) else value) for value in forced]
    return {
        "index.auto_expand_replicas": f"0-{max(zones) - 1}",
        # A filter on a field that is not kept must fail, or `must_not` would pass every document.
        "index.query.parse.allow_unmapped_fields": False,
    }


def analyser_for(language: str | None) -> str:
    """No code is taken as English, as in the local keyword search."""
    return ANALYSERS.get(language or "en", "standard")
