"""Texts with the source model's vectors, by which anything that serves the export is checked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer

from deploy.export.served import ServedModel
from searchfit_core.errors import SearchfitError, first_line

_PASSAGE = (
    "The harbour pilot boarded at dawn, checked the tide tables against the ship's draught, "
    "and brought her in past the breakwater before the wind rose. "
)
# None has the traced length. They cover case, accents, other scripts and a text past any length limit.
TEXTS = (
    ("query", "tides"),
    ("query", "How do I renew a TLS certificate on Ubuntu 24.04 without any downtime?"),
    ("passage", "Zoë's CAFÉ in São Paulo sells 3 crêpes for €7.50;\tthe one in 東京 does not."),
    ("passage", _PASSAGE * 2),
    ("passage", _PASSAGE * 20 + "Sourdough needs only flour, water, salt and a lively starter. " * 20),
)


@dataclass(frozen=True)
class Tolerance:
    """How far a served vector may stray from the source's, in direction and in relative length."""

    min_cosine: float
    max_length_error: float


EXACT = Tolerance(min_cosine=0.9999, max_length_error=0.001)
INT8 = Tolerance(min_cosine=0.9, max_length_error=0.1)


def make_probes(model: SentenceTransformer) -> list[dict[str, Any]]:
    """The texts carry no prefix; their vectors are the model's own, made with the prefix of their kind."""
    encode = {"query": model.encode_query, "passage": model.encode_document}
    probes = [
        {"text": text, "kind": kind, "vector": encode[kind](text, show_progress_bar=False).tolist()}
        for kind, text in TEXTS
    ]
    if not all(0 < np.linalg.norm(probe["vector"]) < np.inf for probe in probes):
        raise SearchfitError("The model gives vectors that are zero or not finite. Train it again.")
    return probes


def verify(
    model_zip: Path, model_config: dict[str, Any], probes: list[dict[str, Any]], tolerance: Tolerance
) -> float:
    """Embed the probes from the zip alone, and return the lowest cosine with the source's vectors."""
    texts = [model_config.get(f"{probe['kind']}_prefix", "") + probe["text"] for probe in probes]
    way_out = "Try without --int8." if tolerance == INT8 else "Try the other --format, or another model."
    try:
        served = ServedModel(model_zip).embed(texts)
    except Exception as error:  # onnxruntime's errors share no other base class.
        raise SearchfitError(f"The exported model does not run: {first_line(error)} {way_out}") from error
    expected = np.array([probe["vector"] for probe in probes])
    lengths, expected_lengths = np.linalg.norm(served, axis=1), np.linalg.norm(expected, axis=1)
    cosine = float(np.min(np.sum(served * expected, axis=1) / (lengths * expected_lengths)))
    length_error = float(np.max(np.abs(lengths / expected_lengths - 1)))
    if not (cosine >= tolerance.min_cosine and length_error <= tolerance.max_length_error):
        raise SearchfitError(
            f"The exported model's vectors differ from the source's: cosine {cosine:.5f} (at least "
            f"{tolerance.min_cosine} is needed), length off by {length_error:.2%}. {way_out}"
        )
    return min(cosine, 1.0)
