"""Running an exported zip with nothing but the zip, as the server does.

The SageMaker package carries a copy of this file, so it imports nothing of searchfit's.
"""

import io
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

Graph = Callable[[np.ndarray], np.ndarray]
"""From texts of equal length, as rows of token ids, to their vectors."""

BATCH_TOKENS = 4096


class ServedModel:
    """Embeds texts unpadded. Prefixes are the caller's to add.

    ONNX runs on the CPU whatever the device, and so do older exports, whose weights are constants.
    """

    def __init__(self, model_zip: Path, device: str = "cpu") -> None:
        with zipfile.ZipFile(model_zip) as archive:
            self._tokenizer = Tokenizer.from_str(archive.read("tokenizer.json").decode())
            if "model.onnx" in archive.namelist():
                self._graph = _onnx_graph(archive.read("model.onnx"))
            else:
                self._graph = _torchscript_graph(archive.read("model.pt"), device)

    def embed(self, texts: list[str]) -> np.ndarray:
        """One text at a time, as the server does."""
        encoded = (np.array([self._tokenizer.encode(text).ids], dtype=np.int64) for text in texts)
        return np.array([self._graph(ids)[0] for ids in encoded])

    def embed_in_batches(self, texts: list[str]) -> np.ndarray:
        """The same vectors, with texts of equal length run together."""
        ids = [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]
        by_length = defaultdict(list)
        for place, tokens in enumerate(ids):
            by_length[len(tokens)].append(place)
        vectors: dict[int, np.ndarray] = {}
        for length, places in by_length.items():
            size = BATCH_TOKENS // max(length, 1)
            for batch in (places[start : start + size] for start in range(0, len(places), size)):
                rows = np.array([ids[place] for place in batch], dtype=np.int64)
                vectors.update(zip(batch, self._graph(rows), strict=True))
        return np.array([vectors[place] for place in range(len(texts))])


def _torchscript_graph(content: bytes, device: str) -> Graph:
    from torch.jit._serialization import load  # torch 2.16 dropped the name torch.jit.load.

    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        module = load(io.BytesIO(content))
    if not module.state_dict():
        device = "cpu"
    module.to(device)

    @torch.inference_mode()
    def run(ids: np.ndarray) -> np.ndarray:
        tokens = torch.from_numpy(ids).to(device)
        # The optimiser would profile and recompile the graph over the first requests.
        with torch.jit.optimized_execution(False):
            outputs = module({"input_ids": tokens, "attention_mask": torch.ones_like(tokens)})
        return outputs["sentence_embedding"].cpu().numpy()

    return run


def _onnx_graph(content: bytes) -> Graph:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def run(ids: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {needed.name: inputs[needed.name] for needed in session.get_inputs()})[0]

    return lambda rows: np.concatenate([run(ids[None]) for ids in rows])
