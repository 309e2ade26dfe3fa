"""Base models as they are really published, and what a run makes of each."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer

import searchfit
from deploy.export.exporter import check_exportable
from deploy.export.settings import ExportSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.models.embedding import load_model, prefixes

MODEL_CONFIG = "config_sentence_transformers.json"
OWN_CLASSES = {"AutoConfig": "modeling_own.OwnConfig", "AutoModel": "modeling_own.OwnModel"}


@pytest.fixture
def base(tiny_encoder, tmp_path):
    return shutil.copytree(tiny_encoder, tmp_path / "base")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rename_weights(base, old, new):
    weights = load_file(base / "model.safetensors")
    save_file({name.replace(old, new): value.clone() for name, value in weights.items()}, base / "new")
    (base / "new").replace(base / "model.safetensors")


def own_weights(base):
    edit(base / "config.json", auto_map={"AutoModel": OWN_CLASSES["AutoModel"]})
    rename_weights(base, ".intermediate.dense.", ".mlp.up.")


def own_type(base):
    edit(base / "config.json", model_type="own_bert", auto_map=OWN_CLASSES)


def own_module(base):
    modules = json.loads((base / "modules.json").read_text())
    modules[0]["type"] = "modeling_own.OwnModel"
    (base / "modules.json").write_text(json.dumps(modules))


def static(base):
    table = StaticEmbedding(Tokenizer.from_file(str(base / "tokenizer.json")), embedding_dim=32)
    shutil.rmtree(base)
    SentenceTransformer(modules=[table], device="cpu").save(str(base), create_model_card=False)


def no_tokenizer(base):
    for path in [*base.glob("tokenizer*"), *base.glob("vocab*")]:
        path.unlink()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (own_weights, "lacks 2 of its weights.*needs its own code"),
        (own_type, "needs its own code.*not supported"),
        (own_module, "needs its own code.*not supported"),
        (lambda base: edit(base / "config.json", num_hidden_layers=2), "lacks 16 of its weights"),
        (no_tokenizer, "tokenizer"),
        (static, "StaticEmbedding"),
    ],
)
def test_a_base_that_cannot_serve_is_refused_before_any_query(base, corpus, fast, tmp_path, spoil, message):
    spoil(base)
    (base / "modeling_own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(SearchfitError, match=message) as refusal:
        searchfit.run(corpus, tmp_path / "run", **fast["run"] | {"base": str(base)})
    assert str(base) in str(refusal.value)
    assert not (tmp_path / "run/pairs.zip").exists()
    assert not (tmp_path / "ran").exists()


def test_a_missing_pooler_is_no_fault_and_unused_code_is_named(base, caplog):
    whole = load_model(str(base)).encode("tide")
    rename_weights(base, "pooler.", "other.")
    edit(base / "config.json", auto_map={"AutoModel": "modeling_spare.Spare"})
    np.testing.assert_array_equal(load_model(str(base)).encode("tide"), whole)
    assert "modeling_spare.Spare" in caplog.text


@pytest.mark.parametrize(
    ("prompts", "default", "expected"),
    [
        ({"query": "q: ", "passage": "p: "}, None, ("q: ", "p: ")),
        ({"query": "q: ", "document": "", "corpus": "p: "}, None, ("q: ", "p: ")),
        ({"search_query": "q: ", "search_document": "p: ", "clustering": "c: "}, None, ("q: ", "p: ")),
        ({"Retrieval-query": "q: ", "retrieval.passage": "p: "}, None, ("q: ", "p: ")),
        ({"s2s_query": "s: ", "s2p_query": "q: "}, None, ("q: ", "")),
        ({"all": "a: "}, "all", ("a: ", "a: ")),
        ({"query": "q: "}, "query", ("q: ", "")),
    ],
)
def test_prompts_are_found_under_their_usual_names(base, prompts, default, expected):
    edit(base / MODEL_CONFIG, prompts=prompts, default_prompt_name=default)
    model = load_model(str(base))
    assert prefixes(model) == expected
    for encode, prefix in zip((model.encode_query, model.encode_document), expected, strict=True):
        np.testing.assert_array_equal(encode("tide"), model.encode(prefix + "tide", prompt=""))


def test_a_prompt_that_is_not_understood_is_named(base, caplog):
    edit(base / MODEL_CONFIG, prompts={"anfrage": "q: "})
    assert prefixes(load_model(str(base))) == ("", "")
    assert "not used: anfrage" in caplog.text


def test_a_matryoshka_base_with_a_passage_prompt_runs_to_an_export(base, corpus, fast, tmp_path):
    edit(base / MODEL_CONFIG, truncate_dim=16, prompts={"query": "query: ", "passage": "passage: "})
    stock = SentenceTransformer(str(base), device="cpu").encode("tide")
    np.testing.assert_allclose(load_model(str(base)).encode("tide"), stock, atol=1e-6)
    searchfit.run(corpus, tmp_path / "run", **fast["run"] | {"base": str(base)})
    config = json.loads((tmp_path / "run/export/ml-commons_model_config.json").read_text())["model_config"]
    assert (config["query_prefix"], config["passage_prefix"]) == ("query: ", "passage: ")
    tuned = SentenceTransformer(str(tmp_path / "run/model"), device="cpu")
    assert tuned.encode("tide").shape == stock.shape == (config["embedding_dimension"],) == (16,)


def test_an_untested_architecture_is_exported_as_a_trial(base, monkeypatch):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.ElectraModel(transformers.ElectraConfig(**sizes, embedding_size=8)).save_pretrained(base)
    check_exportable(str(base), load_model(str(base)), ExportSettings())

    def untraceable(*_, **__):
        raise RuntimeError("no such operator")

    monkeypatch.setattr("torch.jit._trace.trace", untraceable)
    with pytest.raises(SearchfitError, match="Cannot trace this electra"):
        check_exportable(str(base), load_model(str(base)), ExportSettings())


def test_auto_stays_on_the_cpu_where_there_is_only_mps(tiny_encoder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert load_model(str(tiny_encoder)).device.type == "cpu"
