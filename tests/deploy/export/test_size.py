"""A tuned model costs little more disk than its base, as an export and in the run folder."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy import sparse
from sentence_transformers import SentenceTransformer

from deploy.export.exporter import export_model
from deploy.export.settings import ExportSettings
from finetune.head.model import Encoded, Head, save_with_head
from searchfit_core.models.embedding import load_model

WIDTH = 32
TEXTS = ["the anchor drags in the tide", "yeast and dough"]


def add_head(model, terms, out):
    """Save the model with a head that gives a term to every second token, and return the head's vectors."""
    torch.manual_seed(0)
    tokens = np.arange(0, len(model.tokenizer), 2)
    weights = np.linspace(1, 3, terms, dtype=np.float32)[tokens // 2 % terms]
    table = sparse.csr_array((weights, (tokens, tokens // 2 % terms)), (len(model.tokenizer), terms))
    head = Head(torch.eye(WIDTH), torch.randn(terms, WIDTH), 1.0, 0.05)
    save_with_head(model, head, table, out)
    rows = [table[ids].sum(axis=0) / len(ids) ** 0.5 for ids in model.tokenizer(TEXTS)["input_ids"]]
    return head(Encoded(torch.from_numpy(model.encode(TEXTS)), sparse.csr_array(np.array(rows)))).detach()


@pytest.mark.parametrize("format", ["torchscript", "onnx"])
@pytest.mark.parametrize(("terms", "error"), [(2000, 1e-5), (10_000, 5e-3)])
def test_an_export_is_at_most_15_percent_larger_than_its_bases(tiny_encoder, tmp_path, format, terms, error):
    trained = add_head(load_model(str(tiny_encoder), "cpu"), terms, tmp_path / "model")
    base, tuned = (
        export_model(str(model), tmp_path / name, ExportSettings(format=format))
        for name, model in (("base", tiny_encoder), ("tuned", tmp_path / "model"))
    )
    assert base.size_bytes < tuned.size_bytes <= 1.15 * base.size_bytes
    assert tuned.cosine > 0.999999
    np.testing.assert_allclose(
        SentenceTransformer(str(tmp_path / "model")).encode(TEXTS), trained, atol=error
    )


def test_a_base_published_in_bfloat16_is_saved_at_that_size_and_loads_exactly(tiny_encoder, tmp_path):
    base = shutil.copytree(tiny_encoder, tmp_path / "base")
    weights = {name: one.bfloat16() for name, one in load_file(tiny_encoder / "model.safetensors").items()}
    save_file(weights, base / "model.safetensors")
    for source in (base, tiny_encoder):
        model, out = load_model(str(source), "cpu"), tmp_path / f"from-{source.name}"
        add_head(model, 100, out)
        assert (out / "model.safetensors").stat().st_size < 1.01 * (
            source / "model.safetensors"
        ).stat().st_size
        torch.testing.assert_close(
            SentenceTransformer(str(out), device="cpu")[0].state_dict(), model[0].state_dict(), atol=0, rtol=0
        )
