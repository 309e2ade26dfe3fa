"""TorchScript, as ml-commons calls a sentence_transformers model: one dict in, one dict out."""

import io
import zipfile

import torch
from sentence_transformers import SentenceTransformer
from torch.jit._trace import trace  # torch 2.16 dropped the name torch.jit.trace.

from deploy.export.graph import recording
from searchfit_core.archive.zips import zip_bytes

# These records hold the exporting process's file paths and call stack, and a hash of them.
UNSTABLE_RECORDS = (".debug_pkl", "serialization_id")


def to_torchscript(model: SentenceTransformer) -> bytes:
    with recording(model) as (pipeline, example):
        # A traced module numbers its classes from a counter of the process. A traced function has none.
        def embed(features: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
            return {"sentence_embedding": pipeline(features["input_ids"], features["attention_mask"])}

        traced = trace(embed, (example,), strict=False, check_trace=False)
    with zipfile.ZipFile(io.BytesIO(traced.save_to_buffer())) as saved:
        kept = [name for name in saved.namelist() if not name.endswith(UNSTABLE_RECORDS)]
        return zip_bytes({name: saved.read(name) for name in kept})
