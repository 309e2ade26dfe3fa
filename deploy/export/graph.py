"""The computation that both formats record, and its TorchScript form: one dict in, one dict out."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import WordEmbeddings
from torch.nn.functional import embedding

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.files import zip_bytes

TRACED_TEXT = "A short text to record the graph with."

# These records hold the exporting process's file paths and call stack, and a hash of them.
UNSTABLE_RECORDS = (".debug_pkl", "serialization_id")
# From its second trace on, a process puts a counter into the class's name and the path of its code.
COUNTER = r"[./]___torch_mangle_\d+"
# The tracer writes the device of each tensor that the model makes as a constant.
TRACED_DEVICE, INPUTS_DEVICE = b'torch.device("cpu")', b'ops.prim.device(features["input_ids"])'


class Pipeline(torch.nn.Module):
    """Every module of the model, from token ids to the final vector.

    The server can apply no Dense layer and only some kinds of pooling, so none of it is left to the server.
    """

    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model({"input_ids": input_ids, "attention_mask": attention_mask})["sentence_embedding"]


class CompactTable(torch.nn.Module):
    """An embedding table that stores each distinct row once, in a byte a value if that loses nothing.

    A head's table has a row for every token of the vocabulary, and most are zero or repeat another.
    """

    def __init__(self, table: torch.Tensor) -> None:
        super().__init__()
        used = table.any(dim=1)
        rows, places = table[used].unique(dim=0, return_inverse=True)
        rows = torch.cat([table.new_zeros(1, table.shape[1]), rows])
        index = torch.zeros(len(table), 1, dtype=torch.int32)
        index[used, 0] = places.int() + 1
        steps = rows.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
        levels = (rows / steps).round()
        exact = torch.allclose(levels * steps, rows)
        self.register_buffer("index", index)
        self.register_buffer("rows", levels.to(torch.int8) if exact else rows)
        self.register_buffer("steps", steps if exact else torch.ones_like(steps))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        places = embedding(ids, self.index).squeeze(-1).long()
        return embedding(places, self.rows).float() * embedding(places, self.steps)


@contextmanager
def recording(model: SentenceTransformer) -> Iterator[tuple[Pipeline, dict[str, torch.Tensor]]]:
    """Yield the pipeline and example inputs to trace it with.

    The TorchScript tracer warns of every Python branch. Checking the result at other lengths settles those.
    """
    # libtorch 1.13.1 has no scaled_dot_product_attention.
    model[0].model.set_attn_implementation("eager")
    for module in model:
        if isinstance(module, WordEmbeddings):
            module.emb_layer = CompactTable(module.emb_layer.weight)
    encoded = model.tokenizer(TRACED_TEXT, return_tensors="pt")
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            yield Pipeline(model).eval(), {name: encoded[name] for name in ("input_ids", "attention_mask")}
    except RuntimeError as error:
        raise SearchfitError(
            f"Cannot trace this {model[0].config.model_type} model: {first_line(error.__cause__ or error)} "
            "Try the other --format, or a BERT, DistilBERT, RoBERTa or MPNet model."
        ) from error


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
    """torch's tracer. torch is removing TorchScript, and 2.16 has dropped its public names."""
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
        # A CPU multiplies faster by a matrix that is stored column by column.
        for layer in pipeline.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.data = layer.weight.data.T.contiguous().T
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
