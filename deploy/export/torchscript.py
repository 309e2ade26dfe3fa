"""TorchScript, as ml-commons calls a sentence_transformers model: one dict in, one dict out."""

import io
import re
import zipfile
from collections.abc import Callable
from functools import partial

import torch
from sentence_transformers import SentenceTransformer

from deploy.export.graph import Pipeline, recording
from searchfit_core.errors import SearchfitError
from searchfit_core.files import zip_bytes

# These records hold the exporting process's file paths and call stack, and a hash of them.
UNSTABLE_RECORDS = (".debug_pkl", "serialization_id")
# From its second trace on, a process puts a counter into the class's name and the path of its code.
COUNTER = r"[./]___torch_mangle_\d+"
# The tracer writes the device of each tensor that the model makes as a constant.
TRACED_DEVICE, INPUTS_DEVICE = b'torch.device("cpu")', b'ops.prim.device(features["input_ids"])'


class Embedder(torch.nn.Module):
    """The pipeline as one class with one method.

    The server moves a module's parameters and buffers to its device, and leaves constants on the CPU.
    """

    def __init__(self, pipeline: Pipeline, weights: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.embed = pipeline.forward
        for name, weight in weights.items():
            self.register_buffer(name, weight)

    def forward(self, features: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {"sentence_embedding": self.embed(features["input_ids"], features["attention_mask"])}


def tracer() -> Callable[..., "torch.jit.ScriptModule"]:
    """torch is removing TorchScript, and 2.16 has dropped the public names of these two."""
    try:
        from torch.jit._serialization import load  # noqa: F401
        from torch.jit._trace import trace
    except ImportError as error:
        raise SearchfitError(
            f"torch {torch.__version__} cannot export TorchScript. In your searchfit checkout, either run "
            'pip install ".[onnx]" and pass --format onnx, or run pip install ".[torchscript]" for an '
            "older torch."
        ) from error
    return trace


def to_torchscript(model: SentenceTransformer) -> bytes:
    trace = partial(tracer(), strict=False, check_trace=False)
    with recording(model) as (pipeline, example):
        weights = {f"weight_{n}": it for n, it in enumerate([*pipeline.parameters(), *pipeline.buffers()])}
        # Only the weights that are read are kept. An unread pooler may be drawn at random at each load.
        read = set(re.findall(r"self\.(\w+)", trace(Embedder(pipeline, weights), (example,)).code))
        traced = trace(Embedder(pipeline, {name: weights[name] for name in sorted(read)}), (example,))
    with zipfile.ZipFile(io.BytesIO(traced.save_to_buffer())) as saved:
        kept = [name for name in saved.namelist() if not name.endswith(UNSTABLE_RECORDS)]
        return zip_bytes({re.sub(COUNTER, "", name): _portable(name, saved.read(name)) for name in kept})


def _portable(name: str, record: bytes) -> bytes:
    """The record, less what it says of the process and the device that traced it."""
    if name.endswith((".py", "/data.pkl")):
        record = re.sub(COUNTER.encode(), b"", record).replace(TRACED_DEVICE, INPUTS_DEVICE)
    return record
