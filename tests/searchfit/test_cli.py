import inspect
import json
import subprocess
import sys

import pytest

import searchfit
from finetune.training.settings import RecipeSettings
from searchfit.cli.app import build
from searchfit.commands import COMMANDS, _resolve
from searchfit.presets import PRESETS
from sqg.generation.settings import GenerateSettings, GeneratorTrainingSettings


def test_help_imports_nothing_heavy():
    program = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import searchfit.__main__"
    shown = subprocess.run([sys.executable, "-c", program, "run", "--help"], capture_output=True, text=True)
    assert "--queries-per-passage" in shown.stdout
    assert not {"torch", "pandas", "opensearchpy"} & set(shown.stdout.split())


def test_version_and_completion(cli):
    assert cli("--version")[1][0].isdigit()
    assert "--toxic-cutoff" in build().generate_completion(shell="bash")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_a_python_function(cli, name):
    status, output, _ = cli(name.replace("_", "-"), "--help")
    assert (status, "--json" in output) == (0, True)
    assert set(COMMANDS[name].fields()) <= set(inspect.signature(getattr(searchfit, name)).parameters)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.jsonl --out OUT", "missing.jsonl"),
        ("run EMPTY --out OUT", "empty.jsonl"),
        ("run CORPUS --out OUT --fields body", "body"),
        ("run CORPUS --out OUT --base ./no-such-model", "Cannot load the model"),
        ("run CORPUS --out OUT --device cuda:99", "no device"),
        ("run CORPUS --out OUT --queries-per-passage 0", "--queries-per-passage"),
        ("run CORPUS --out OUT --budget soon", "30m"),
        ("run CORPUS --out OUT --index articles", "--index needs --url"),
        ("run CORPUS --out OUT --queries missing.tsv", "missing.tsv"),
        ("run CORPUS --out OUT --config EMPTY.toml", "--config"),
        ("run CORPUS --out CORPUS", "is a file"),
        ("train CORPUS --out OUT", "searchfit generate"),
        ("evaluate OUT", "no trained model"),
        ("export some/model", "--out"),
        ("deploy OUT", "no model to deploy"),
        ("rollback OUT", "Nothing was deployed"),
        ("search OUT text", "no trained model"),
        ("doctor", "--url"),
    ],
)
def test_bad_input_is_a_message_and_writes_nothing(cli, corpus, tmp_path, arguments, message):
    (empty := tmp_path / "empty.jsonl").touch()
    for name, path in {"CORPUS": corpus, "EMPTY": empty, "OUT": tmp_path / "out"}.items():
        arguments = arguments.replace(name, str(path))
    status, output, errors = cli(*arguments.split())
    assert (status, output) == (1, "")
    assert errors.startswith("Error: ")
    assert message in errors
    assert not (tmp_path / "out").exists()


def test_inspect_prints_a_summary_json_or_passages(cli, corpus):
    assert "48 documents" in cli("inspect", corpus)[1]
    assert json.loads(cli("inspect", corpus, "--json")[1])["fields_used"] == ["title", "text"]
    for fields in (
        ["--fields", "title", "--fields", "id"],
        ["--fields", "title", "id"],
        ["--fields", "title,id"],
    ):
        first = json.loads(cli("inspect", corpus, "--jsonl", *fields)[1].splitlines()[0])
        assert first["id"] == "d0"
        assert first["text"].startswith("baking notes")
        assert first["text"].endswith(" d0")


def test_results_print_for_people_and_as_json(cli, run, corpus):
    again = ["run", corpus, "--out", run, "--config", run / "run.json"]
    assert "Verdict: " in cli(*again)[1]
    systems = json.loads(cli(*again, "--json")[1])["report"]["systems"]
    assert list(systems) == ["bm25", "base", "tuned", "base+bm25", "tuned+bm25"]
    hits = json.loads(cli("search", run, "violin chord", "--mode", "hybrid", "--top-k", "3", "--json")[1])
    assert [hit["text"].split()[0] for hit in hits] == ["music"] * 3


def test_users_text_cannot_steer_the_terminal(cli, tmp_path):
    (tmp_path / "c.jsonl").write_text(json.dumps({"text": "some words", "[red]\x1b[2J:smile:": 1}))
    output = cli("inspect", tmp_path / "c.jsonl")[1]
    assert "[red] [2J:smile:" in output


def test_flags_win_over_the_file_and_the_file_over_the_preset(tmp_path):
    config = tmp_path / "s.toml"
    config.write_text(
        'preset = "classic"\nquery-tokens = 9\nqueries_per_passage = 7\nbase = "mine"\nurl = "http://localhost"\n'
        "[generate]\nquery_tokens = 11\n[train-generator]\nepochs = 5\n"
    )
    settings = _resolve("generate", {"config": config, "queries_per_passage": 4})[GenerateSettings]
    assert (settings.queries_per_passage, settings.query_tokens, settings.sampling_top_k) == (4, 11, 50)
    assert _resolve("train", {"config": config})[RecipeSettings].base == "mine"
    assert _resolve("train_generator", {"config": config})[
        GeneratorTrainingSettings
    ] == GeneratorTrainingSettings(epochs=5)


def test_a_misspelt_setting_is_named(tmp_path, corpus):
    (tmp_path / "s.toml").write_text("epoks = 3")
    with pytest.raises(searchfit.SearchfitError, match="Did you mean 'epochs'"):
        searchfit.inspect(corpus, config=tmp_path / "s.toml")
    with pytest.raises(searchfit.SearchfitError, match="Did you mean 'fields'"):
        searchfit.inspect(corpus, feilds="text")


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_name_real_settings(preset):
    options = _resolve("run", {"preset": preset})
    assert options[RecipeSettings].tune_encoder is (None if preset == "quick" else True)
    assert all(set(values) <= set(kind.model_fields) for kind, values in PRESETS[preset].items())
