import io
import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer

from deploy.export import exporter as stage
from deploy.export.exporter import check_exportable, export_model
from deploy.export.release import CONFIG, MODEL_ZIP, PROBES
from deploy.export.served import ServedModel
from deploy.export.settings import ExportSettings
from deploy.export.source import default_name
from searchfit_core.errors import SearchfitError
from searchfit_core.files import content_hash, read_json, sha256
from searchfit_core.models.embedding import load_model
from tests import tiny
from tests.runtimes import models

FORMATS = ["torchscript", "onnx"]
LONG_TEXT = " ".join(doc["text"] for doc in tiny.documents(20))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A model that neither normalises nor has prefixes."""
    return models.save(tmp_path_factory.mktemp("plain"), positions=128)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "export"


def export(model, out, *ml_config, **settings):
    """Export, and return the model_config that was written."""
    export_model(str(model), out, ExportSettings(ml_config=ml_config, **settings))
    return read_json(out / CONFIG)["model_config"]


def embed(out, text):
    return ServedModel(out / MODEL_ZIP).embed([text])[0]


def member(out, name):
    with zipfile.ZipFile(out / MODEL_ZIP) as archive:
        return archive.read(name)


@pytest.mark.parametrize(("format", "graph"), [("torchscript", "model.pt"), ("onnx", "model.onnx")])
def test_the_config_describes_the_zip(tiny_encoder, out, format, graph):
    result = export_model(str(tiny_encoder), out, ExportSettings(format=format, model_name="my model"))

    config, model_zip = read_json(out / CONFIG), out / MODEL_ZIP
    assert zipfile.ZipFile(model_zip).namelist() == [graph, "tokenizer.json"]
    assert config["model_content_hash_value"] == sha256(model_zip) == result.sha256
    assert config["model_content_size_in_bytes"] == model_zip.stat().st_size
    assert (config["name"], config["version"]) == ("my model", "1")
    assert list(config).index("function_name") < list(config).index("model_config")
    assert config["model_config"] == {
        "model_type": "bert",
        "embedding_dimension": 32,
        "framework_type": "sentence_transformers",
        "pooling_mode": "CLS",
        "normalize_result": True,
        "model_max_length": 128,
        "additional_config": {"space_type": "cosinesimil"},
    }


def test_the_same_model_gives_the_same_bytes_from_another_folder_and_process(plain, tmp_path):
    """The checkpoint lacks its pooler, so each load draws another."""
    plain = shutil.copytree(plain, tmp_path / "model")
    weights = load_file(plain / "model.safetensors")
    save_file({name: it for name, it in weights.items() if "pooler" not in name}, plain / "model.safetensors")
    variants = [{}, {"format": "onnx"}, {"format": "onnx", "int8": True}]
    here = [export_model(str(plain), tmp_path / "here", ExportSettings(**given)).sha256 for given in variants]
    script = (
        "import sys, pathlib\n"
        "from deploy.export.exporter import ExportSettings, export_model\n"
        f"for given in reversed({variants}):\n"
        "    print(export_model(sys.argv[1], pathlib.Path(sys.argv[2]), ExportSettings(**given)).sha256)"
    )
    command = [sys.executable, "-c", script, shutil.copytree(plain, tmp_path / "copy"), tmp_path / "there"]
    there = subprocess.check_output(command, text=True, env={**os.environ, "PYTHONHASHSEED": "7"})
    assert there.split()[::-1] == here
    assert len(set(here)) == len(variants)
    assert sys.prefix.encode() not in member(tmp_path / "here", "model.onnx")


def test_prefixes_go_in_the_config_and_into_the_probes_vectors(plain, out):
    config = export(shutil.copytree(plain, out.with_name("e5-small-v2")), out)

    assert (config["query_prefix"], config["passage_prefix"]) == ("query: ", "passage: ")
    probes = read_json(out / PROBES)["probes"]
    assert {probe["kind"] for probe in probes} == {"query", "passage"}
    prefixed = [f"{probe['kind']}: {probe['text']}" for probe in probes]
    np.testing.assert_allclose([p["vector"] for p in probes], load_model(plain).encode(prefixed), atol=1e-5)


def test_one_probe_is_past_every_length_limit(plain, out):
    export(plain, out)
    probes = read_json(out / PROBES)
    tokenizer = load_model(plain).tokenizer
    assert max(len(tokenizer.tokenize(probe["text"])) for probe in probes["probes"]) > 512
    assert probes["min_cosine"] == 0.9999


@pytest.mark.parametrize(("similarity", "space"), [("dot", "innerproduct"), ("euclidean", "l2")])
def test_the_space_type_follows_the_similarity(tmp_path, out, similarity, space):
    model = models.save(tmp_path / "model", model_options={"similarity_fn_name": similarity})
    assert export(model, out)["additional_config"] == {"space_type": space}


@pytest.mark.parametrize("format", FORMATS)
def test_overrides_change_the_vectors_as_well_as_the_config(plain, out, format):
    overrides = ["normalize_result=true", "model_max_length=20", "query_prefix=find: ", "space_type=l2"]
    config = export(plain, out, *overrides, 'all_config={"a": 1}', "model_group_id=g1", format=format)

    source = load_model(plain)
    source.max_seq_length = 20
    expected = source.encode(LONG_TEXT, normalize_embeddings=True)
    np.testing.assert_allclose(embed(out, LONG_TEXT), expected, atol=1e-5)
    assert (config["normalize_result"], config["model_max_length"]) == (True, 20)
    assert (config["query_prefix"], config["passage_prefix"]) == ("find: ", "")
    assert (config["additional_config"], config["all_config"]) == ({"space_type": "l2"}, '{"a": 1}')
    assert read_json(out / CONFIG)["model_group_id"] == "g1"


def test_normalising_can_be_turned_off(tiny_encoder, out):
    assert export(tiny_encoder, out, "normalize_result=false")["normalize_result"] is False
    assert np.linalg.norm(embed(out, "tide")) > 2


def test_onnx_inputs_follow_an_overridden_model_type(plain, out):
    export(plain, out, "model_type=custom", format="onnx")
    inputs = onnx.load(io.BytesIO(member(out, "model.onnx"))).graph.input
    assert [given.name for given in inputs] == ["input_ids", "attention_mask"]


def test_a_truncated_dimension_is_kept_and_not_normalised_again(tmp_path, out):
    model = models.save(tmp_path / "model", head="mean-normalized", model_options={"truncate_dim": 6})
    config = export(model, out, format="onnx")
    assert (config["embedding_dimension"], config["normalize_result"]) == (6, False)
    np.testing.assert_allclose(embed(out, "tide"), load_model(model).encode("tide"), atol=1e-5)


def test_int8_quantises_the_encoder_and_leaves_the_heads_exact(tmp_path, out):
    export(models.save(tmp_path / "model", head="lexical"), out, format="onnx", int8=True)
    operations = [node.op_type for node in onnx.load(io.BytesIO(member(out, "model.onnx"))).graph.node]
    assert operations.count("MatMulInteger") == 6  # Query, key, value, output and two feed-forward matrices.
    assert read_json(out / PROBES)["min_cosine"] < 0.9999


@pytest.mark.parametrize(
    ("options", "message", "way_out"),
    [
        ({"model_options": {"similarity_fn_name": "manhattan"}}, "manhattan", ["space_type=l2"]),
        (
            {"head": "prefix-unpooled", "model_options": {"prompts": {"query": "q: "}}},
            "include_prompt",
            ["query_prefix=", "passage_prefix="],
        ),
    ],
)
def test_a_model_that_the_server_would_run_differently_is_refused_with_a_way_out(
    tmp_path, out, options, message, way_out
):
    model = models.save(tmp_path / "model", **options)
    with pytest.raises(SearchfitError, match=message):
        export(model, out)
    assert not out.exists()
    assert "query_prefix" not in export(model, out, *way_out)


def test_a_model_that_reads_more_than_the_server_is_cut_with_a_warning(tmp_path, out, caplog):
    assert (
        export(models.save(tmp_path / "model", positions=1024, max_length=1024), out)["model_max_length"]
        == 512
    )
    assert "cuts every text at 512" in caplog.text


def test_a_length_beyond_the_models_positions_is_refused(plain, out):
    with pytest.raises(SearchfitError, match="only 128 positions"):
        export(plain, out, "model_max_length=256")


def test_a_model_without_a_transformer_is_refused(plain, tmp_path, out):
    table = StaticEmbedding(Tokenizer.from_file(f"{plain}/tokenizer.json"), embedding_dim=4)
    SentenceTransformer(modules=[table], device="cpu").save(str(tmp_path / "static"), create_model_card=False)
    with pytest.raises(SearchfitError, match="starts with a StaticEmbedding"):
        export(tmp_path / "static", out)


def test_a_model_that_gives_nan_is_refused(plain, tmp_path, out):
    model = load_model(plain)
    torch.nn.init.constant_(next(model.parameters()), torch.nan)
    model.save(str(tmp_path / "broken"), create_model_card=False)
    with pytest.raises(SearchfitError, match="not finite"):
        export(tmp_path / "broken", out)


@pytest.mark.parametrize(
    ("truncation", "message"), [({"max_length": 32}, "differ from the source's"), (None, "does not run")]
)
def test_a_zip_that_fails_its_check_leaves_the_earlier_export(plain, out, monkeypatch, truncation, message):
    export(plain, out)
    before = content_hash(out)
    tokenizer = json.loads(member(out, "tokenizer.json"))
    tokenizer["truncation"] = truncation and tokenizer["truncation"] | truncation
    monkeypatch.setattr(stage, "_tokenizer_json", lambda _: json.dumps(tokenizer).encode())

    with pytest.raises(SearchfitError, match=message):
        export(plain, out)
    assert content_hash(out) == before
    assert list(out.parent.iterdir()) == [out]


def test_vectors_of_the_right_direction_but_the_wrong_length_fail_the_check(plain, out, monkeypatch):
    embed = ServedModel.embed
    monkeypatch.setattr(ServedModel, "embed", lambda self, texts: 1.01 * embed(self, texts))
    with pytest.raises(SearchfitError, match=r"length off by 1\.00%"):
        export(plain, out)


@pytest.mark.parametrize("name", ["notes.txt", MODEL_ZIP])
def test_a_folder_of_other_files_is_left_alone(plain, out, name):
    out.mkdir()
    (out / name).write_text("mine")
    with pytest.raises(SearchfitError, match="choose another --out"):
        export(plain, out)
    assert (out / name).read_text() == "mine"


def test_with_no_tracer_the_default_names_the_ways_out_and_onnx_works(plain, out, monkeypatch):
    monkeypatch.delattr("torch.jit._trace.trace")
    monkeypatch.delattr("torch.jit._trace._get_trace_graph")
    monkeypatch.delattr("torch.jit._serialization.load")
    ways_out = r"--format onnx.*\[torchscript\]"
    with pytest.raises(SearchfitError, match=ways_out):
        check_exportable("no such model", None, ExportSettings())
    with pytest.raises(SearchfitError, match=ways_out):
        export("no such model", out)
    export(plain, out, "model_max_length=8", format="onnx")
    np.testing.assert_allclose(embed(out, "tide"), load_model(plain).encode("tide"), atol=1e-5)


@pytest.mark.parametrize("library", ["onnx", "onnxscript"])
def test_a_missing_onnx_extra_is_named_before_the_model_loads(out, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, "deploy.export.onnx_format", raising=False)
    with pytest.raises(SearchfitError, match="'onnx' extra"):
        export("no such model", out, format="onnx")


@pytest.mark.parametrize(
    ("source", "name"),
    [("intfloat/e5-small-v2", "e5-small-v2"), ("runs/legal/model/", "legal"), ("runs/lr=1e-4", "lr-1e-4")],
)
def test_the_default_name_is_one_that_the_server_accepts(source, name):
    assert default_name(source) == name
