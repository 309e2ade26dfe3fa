"""The default search pipeline of a live index, which carries the index's name.

An index has only one, so ours is the source's with what our queries need added. Nothing that the
application's own queries rely on is changed.
"""

from typing import Any

from deploy.cluster.calls import Request, call, escaped
from deploy.cluster.connection import Client
from deploy.index.catalog import Note
from deploy.index.plan import VECTOR

ENRICHER = "neural_query_enricher"
FUSION = "phase_results_processors"


def their_pipeline(client: Client, note: Note) -> dict[str, Any]:
    name = note.their_search_pipeline
    return call(client, "GET", f"/_search/pipeline/{escaped(name)}")[name] if name else {}


def search_pipeline_request(client: Client, index: str, note: Note) -> Request:
    theirs = their_pipeline(client, note)
    body = with_our_fusion(theirs, note) | ({FUSION: theirs[FUSION]} if theirs.get(FUSION) else {})
    return Request("PUT", f"/_search/pipeline/{escaped(index)}", body)


def with_our_fusion(theirs: dict[str, Any], note: Note) -> dict[str, Any]:
    """A pipeline of the application's, with our model added and our fusion in place of any that it has."""
    return theirs | {
        "description": "searchfit: the model for its vectors, and keyword and neural weights",
        "request_processors": _with_model(theirs.get("request_processors", []), note.model_id),
        FUSION: [_fusion(note)],
    }


def _with_model(processors: list[dict[str, Any]], model_id: str) -> list[dict[str, Any]]:
    """Name the model for our field alone: a default model would override a `semantic` field's own.

    The enricher then fails on any other clause that names no model, which leaves that clause as it was.
    """
    for position, processor in enumerate(processors):
        if theirs := processor.get(ENRICHER):
            models = theirs.get("neural_field_default_id", {}) | {VECTOR: model_id}
            merged = {ENRICHER: theirs | {"neural_field_default_id": models}}
            return [*processors[:position], merged, *processors[position + 1 :]]
    return [*processors, {ENRICHER: {"neural_field_default_id": {VECTOR: model_id}, "ignore_failure": True}}]


def _fusion(note: Note) -> dict[str, Any]:
    """Weights fix the number of clauses, so equal ones are left out."""
    neural = float(note.plan.neural_weight)  # The server fails on a weight that is written as an integer.
    weights = [round(1 - neural, 6), neural]
    parameters = {} if weights[0] == weights[1] else {"parameters": {"weights": weights}}
    combination = {"technique": "arithmetic_mean"} | parameters
    return {
        "normalization-processor": {"normalization": {"technique": "min_max"}, "combination": combination}
    }
