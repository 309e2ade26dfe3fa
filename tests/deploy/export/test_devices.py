"""An export runs wherever it is put. The meta device, which has shapes and no numbers, stands for a GPU."""

import io
import zipfile

import numpy as np
import pytest
import torch
from torch.jit._serialization import load
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from deploy.export.exporter import export_model
from deploy.export.release import MODEL_ZIP
from deploy.export.served import ServedModel
from deploy.export.settings import ExportSettings
from tests import tiny
from tests.runtimes import models

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


class Devices(TorchDispatchMode):
    """Where the operands are. A GPU takes a single number from the CPU, so those do not count."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [it for it in tree_leaves((args, kwargs, result)) if isinstance(it, torch.Tensor)]
        self.seen |= {tensor.device.type for tensor in tensors if tensor.ndim}
        return result


@pytest.mark.parametrize(
    ("architecture", "head"),
    [
        ("bert", "lexical"),
        ("distilbert", "cls"),
        ("mpnet", "mean-dense"),
        ("granite", "tuned"),
        ("modernbert", "tuned"),
    ],
)
def test_the_graph_names_no_device_and_follows_its_module(tmp_path, architecture, head):
    layers = 2 if architecture == "modernbert" else 1  # Its second is the first with a sliding window.
    export_model(
        models.save(tmp_path / "model", architecture, head, layers=layers), tmp_path / "out", ExportSettings()
    )
    with zipfile.ZipFile(tmp_path / "out" / MODEL_ZIP) as archive:
        module = load(io.BytesIO(archive.read("model.pt")))
    assert "cpu" not in module.code

    module.to("meta")  # As the server does, which leaves constants where they are.
    ids = torch.ones(1, 40, dtype=torch.int64, device="meta")
    with Devices() as devices, torch.jit.optimized_execution(False):
        vector = module({"input_ids": ids, "attention_mask": ids})["sentence_embedding"]
    assert devices.seen == {"meta"}
    assert vector.is_meta


@pytest.mark.parametrize("format", ["torchscript", "onnx"])
def test_batches_give_the_vectors_of_single_texts_in_their_order(exported_head, monkeypatch, format):
    monkeypatch.setattr("deploy.export.served.BATCH_TOKENS", 130)
    served = ServedModel(exported_head("tuned", format) / MODEL_ZIP)
    texts = [text for one in tiny.documents(9) for text in (one["title"], one["text"] * 3, "")]
    np.testing.assert_allclose(served.embed_in_batches(texts), served.embed(texts), atol=1e-5)
