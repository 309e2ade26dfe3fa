"""Asking the cluster for vectors, and comparing them with ours."""

import numpy as np

from deploy.cluster.calls import ML, ClusterError, call
from deploy.cluster.connection import Client
from deploy.upload.package import Package
from searchfit_core.errors import SearchfitError

LOCAL_MODELS_OFF = "Local Model is currently disabled"


def embed(client: Client, model_id: str, texts: list[str], kind: str | None = None) -> np.ndarray:
    """The cluster's vectors. `kind` is query or passage for a prefixed model, and must be None otherwise."""
    body = {"text_docs": texts, "target_response": ["sentence_embedding"]}
    parameters = {"parameters": {"content_type": kind}} if kind else {}
    try:
        answer = call(client, "POST", f"{ML}/_predict/text_embedding/{model_id}", body | parameters)
    except ClusterError as error:
        if LOCAL_MODELS_OFF not in str(error):
            raise
        # OpenSearch 2.19 takes that route for a local model's, even when the model is remote.
        answer = call(client, "POST", f"{ML}/models/{model_id}/_predict", {"parameters": {"input": texts}})
    # A local model gives a result for each text, and a remote one a single result with an output for each.
    return np.array([output["data"] for result in answer["inference_results"] for output in result["output"]])


def agreement(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The lowest cosine between paired rows, and the largest relative difference in their lengths."""
    our_lengths, their_lengths = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)
    cosines = (ours * theirs).sum(axis=1) / (our_lengths * their_lengths)
    return float(cosines.min()), float(np.abs(their_lengths / our_lengths - 1).max())


def verify(client: Client, model_id: str, package: Package) -> float:
    """Raise unless the cluster's vectors equal ours in direction and length; return the lowest cosine."""
    ours = np.array([probe["vector"] for probe in package.probes])
    theirs = np.array(
        [
            embed(client, model_id, [probe["text"]], probe["kind"] if package.prefixed else None).ravel()
            for probe in package.probes
        ],
        dtype=float,
    )
    way_out = "No index uses it. Export again without overriding the config's fields."
    if theirs.shape != ours.shape:
        raise SearchfitError(
            f"Model {model_id} gives {theirs.shape[1]} numbers a text, not {ours.shape[1]}. {way_out}"
        )
    cosine, length_error = agreement(ours, theirs)
    if not (cosine >= package.min_cosine and length_error <= package.max_length_error):
        raise SearchfitError(
            f"Model {model_id} gives other vectors than ours: cosine {cosine:.5f} where "
            f"{package.min_cosine} is needed, lengths off by {length_error:.1%}. {way_out}"
        )
    return cosine
