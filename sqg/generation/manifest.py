"""What a set of queries depends on: for cache keys, and for the archive's record."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from searchfit_core.files import content_hash, fingerprint, model_identity
from sqg.generators.settings import GenerateSettings

# Raise these when a change to the code alters the queries or scores, so that older shards are not reused.
REVISION = 1
TEXT_REVISION = 2
TOXICITY_REVISION = 2

TEXT_FIELDS = {"text_queries", "sentences_per_passage", "keyword_sets_per_passage"}
QUESTION_FIELDS = {
    "queries_per_passage",
    "prompt",
    "language",
    "generator_tokens",
    "query_tokens",
    "sampling_top_k",
    "sampling_top_p",
    "sampling_temperature",
    "repetition_penalty",
    "no_repeat_ngram",
}
ENDPOINT_FIELDS = QUESTION_FIELDS - {
    "sampling_top_k",
    "repetition_penalty",
    "no_repeat_ngram",
    "query_tokens",
}


def text_key(settings: GenerateSettings, seed: int) -> str:
    return "text-" + fingerprint(TEXT_REVISION, settings.model_dump(include=TEXT_FIELDS), seed)


def questions_key(settings: GenerateSettings, seed: int) -> str:
    examples = settings.example_queries and content_hash(settings.example_queries)
    return "questions-" + fingerprint(
        REVISION,
        model_identity(settings.generator),
        examples,
        settings.model_dump(include=QUESTION_FIELDS),
        seed,
    )


def endpoint_key(settings: GenerateSettings, examples: Sequence[str], seed: int) -> str:
    """Only what the user chose to ask counts. The address does not, nor examples that a query log gave."""
    named = list(examples) if settings.example_queries else []
    asked = settings.model_dump(include=ENDPOINT_FIELDS)
    return "endpoint-" + fingerprint(settings.generator, named, asked, seed)


def toxicity_key(settings: GenerateSettings) -> str:
    return "toxicity-" + fingerprint(TOXICITY_REVISION, model_identity(settings.toxicity_model))


def manifest(settings: GenerateSettings, seed: int) -> dict[str, Any]:
    """The record of how queries were made. Archives get shared, so it names no local path or server."""
    recorded = settings.model_dump(mode="json", exclude={"endpoint", "legacy_archive", "synthetic_queries"})
    recorded["synthetic_queries"] = settings.synthetic_queries is not None
    for field in ("generator", "toxicity_model", "example_queries"):
        if recorded[field] and Path(recorded[field]).exists():
            recorded[field] = Path(recorded[field]).resolve().name
    return {
        "settings": recorded,
        "seed": seed,
        "toxic_cutoff": settings.toxic_cutoff if settings.toxicity_filter else None,
    }
