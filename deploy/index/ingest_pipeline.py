"""The ingest pipeline of a live index, which carries the index's name.

`text_embedding` rebuilds the whole document that it is given: it merges or refuses dotted and empty keys, and
some versions reverse lists. So the user's fields wait in the ingest metadata, which it does not touch.
"""

from typing import Any

from deploy.cluster.calls import Request, escaped, get_if_there
from deploy.cluster.connection import Client
from deploy.index.painless import ACCEPT_OFFER, PARK, REPEAT_TITLE, UNPARK
from deploy.index.plan import VECTORS
from deploy.index.state import IndexState
from searchfit_core.corpus.passages import LONGEST_REPEATED_TITLE
from searchfit_core.readers.markup import ENTITIES, INLINE_TAGS

Processor = dict[str, Any]

DESCRIPTION = "searchfit: a vector for each passage"
COPIED = "searchfit_copied"
"""Marks a document that has been through the user's pipelines, and is not stored.

It may offer vectors, and lists the places of the numbers that travel as text.
"""
DIGEST = "digest"
"""The key, beside a document's first vector, of its `text_digest`."""
SEPARATOR = "\n"
"""Between the passages that the receipt of an offer is a hash of."""
METADATA = ["_index", "_id", "_routing", "_version", "_version_type", "_if_seq_no", "_if_primary_term"]
# In compact JSON: whatever leads up to an integer of 19 digits or more, outside any string, and that integer.
LONG_INTEGER = r'\G((?:"(?:[^"\\]++|\\.)*+"|(?!(?<=[:,\[])-?\d{19})[^"])*+)(-?\d++)'


def ingest_pipeline_request(index: str, state: IndexState, paused_until: int = 0) -> Request:
    """Until `paused_until`, in milliseconds on the cluster's clock, documents pass without vectors."""
    restore = {"metadata": METADATA, "vectors": VECTORS, "digest": DIGEST}
    processors = [
        _parking(index, state, paused_until),
        _rename("searchfit_parked", "_ingest.searchfit_parked"),
        *_embedding(state),
        _rename("_ingest.searchfit_parked", "searchfit_parked"),
        {"script": {"source": UNPARK, "params": restore}},
        {"json": {"field": "searchfit_json", "add_to_root": True, "if": "ctx.searchfit_json != null"}},
        {
            "json": {
                "field": "searchfit_offered",
                "target_field": VECTORS,
                "if": "ctx.searchfit_offered != null",
            }
        },
        {"remove": {"field": ["searchfit_json", "searchfit_offered"], "ignore_missing": True}},
    ]
    if state.their_final_pipeline:
        processors.insert(
            0, {"pipeline": {"name": state.their_final_pipeline, "if": f"ctx.{COPIED} == null"}}
        )
    body = {"description": DESCRIPTION, "processors": processors}
    return Request("PUT", f"/_ingest/pipeline/{escaped(index)}", body)


def users_pipeline(client: Client, name: str | None) -> str | None:
    """The pipeline of this name or, if that is one of ours, the user's pipeline that it runs first."""
    found = get_if_there(client, f"/_ingest/pipeline/{escaped(name)}") if name else None
    if not found or found[name].get("description") != DESCRIPTION:
        return name
    return found[name]["processors"][0].get("pipeline", {}).get("name")


def _parking(index: str, state: IndexState, paused_until: int) -> Processor:
    """No script accepts a document with an integer beyond 64 bits, so that one waits as JSON text.

    The script then reads a copy in which such integers are quoted.
    """
    plan = state.plan
    rules = {"inline": sorted(INLINE_TAGS), "entities": dict(ENTITIES)} if plan.markup_fields else {}
    params = {
        "index": index,
        "model_id": state.model_id,
        "fields": plan.text_fields,
        "title": plan.repeated_title,
        "markup": {"fields": plan.markup_fields} | rules,
        "metadata": METADATA,
        "vectors": VECTORS,
        "copied": COPIED,
        "paused_until": paused_until,
    }
    script = {"source": PARK, "params": params}
    exact, quoted = "_ingest.searchfit_json", "searchfit_quoted"
    as_text = [
        {"remove": {"field": [VECTORS, COPIED], "ignore_missing": True}},
        {"set": {"field": exact, "value": "{{#toJson}}_source{{/toJson}}"}},
        {"gsub": {"field": exact, "pattern": LONG_INTEGER, "replacement": '$1"$2"', "target_field": quoted}},
        {"json": {"field": quoted, "add_to_root": True}},
        {"script": script},
        _rename(exact, "searchfit_parked.json"),
    ]
    return {"script": script | {"on_failure": as_text}}


def _embedding(state: IndexState) -> list[Processor]:
    plan = state.plan
    chunking = {
        "token_limit": plan.passage_tokens,
        "overlap_rate": plan.passage_overlap,
        "tokenizer": "standard",
        "max_chunk_limit": -1,
    }
    titling = {"source": REPEAT_TITLE, "params": {"longest": LONGEST_REPEATED_TITLE}}
    accepting = {"source": ACCEPT_OFFER, "params": {"separator": SEPARATOR}}
    return [
        {
            "text_chunking": {
                "algorithm": {"fixed_token_length": chunking},
                "field_map": {"searchfit_text": "searchfit_passages"},
            }
        },
        *([{"script": titling}] if plan.repeated_title else []),
        {"script": accepting | {"if": "ctx.searchfit_offer != null"}},
        {"text_embedding": {"model_id": state.model_id, "field_map": {"searchfit_passages": VECTORS}}},
    ]


def _rename(field: str, target: str) -> Processor:
    return {"rename": {"field": field, "target_field": target}}
