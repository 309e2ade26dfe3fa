import inspect
import json
import subprocess
import sys

import pytest

import searchfit
from deploy.cluster.settings import ConnectionSettings
from deploy.release.settings import DeploySettings
from finetune.training.settings import RecipeSettings
from searchfit.cli.app import USUAL, build
from searchfit.commands import COMMANDS, _resolve
from searchfit.options import flag
from searchfit.presets import PRESETS
from searchfit_core.settings import ComputeSettings
from sqg.generators.settings import GenerateSettings, GeneratorTrainingSettings


def test_help_imports_nothing_heavy():
    program = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import searchfit.__main__"
    shown = subprocess.run([sys.executable, "-c", program, "run", "--help"], capture_output=True, text=True)
    assert "--preset" in shown.stdout
    assert not {"torch", "pandas", "opensearchpy"} & set(shown.stdout.split())


def test_version_and_completion(cli):
    assert cli("--version")[1][0].isdigit()
    assert "--toxic-cutoff" in build().generate_completion(shell="bash")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_short_and_full_help_and_a_python_function(cli, name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    (status, short, _), (_, full, _) = (cli(flag(name)[2:], asked) for asked in ("--help", "--help-all"))
    assert (status, "--json" in short) == (0, True)
    assert len(short.splitlines()) <= 40
    assert short == full or "--help-all" in short
    assert all(flag(setting) in short for setting in USUAL.get(name, "").split())
    monkeypatch.setenv("COLUMNS", "200")  # So that no long flag is wrapped.
    full = cli(flag(name)[2:], "--help-all")[1]
    assert all(flag(setting) in full for setting in COMMANDS[name].fields())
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
        ("run CORPUS --out OUT --device gpu", "cuda:N"),
        ("run CORPUS --out OUT --index articles", "--index needs --url"),
        ("run CORPUS --out OUT --queries missing.tsv", "missing.tsv"),
        ("run CORPUS --out OUT --config EMPTY.toml", "--config"),
        ("run CORPUS --out CORPUS", "is a file"),
        ("train CORPUS --out OUT", "searchfit generate"),
        ("evaluate OUT", "no trained model"),
        ("export some/model", "--out"),
        ("deploy OUT", "no model to deploy"),
        ("rollback OUT", "nothing was deployed"),
        ("status OUT", "not a run folder"),
        ("cleanup OUT", "not a run folder"),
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
    assert set(systems) > {"bm25", "base", "tuned", "base+bm25", "tuned+bm25"}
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


def test_under_run_each_table_applies_to_its_own_stage(corpus, fast, tmp_path):
    config = tmp_path / "s.toml"
    config.write_text(
        "seed = 1\n[run]\nhead_steps = 9\n[generate]\ntoxic_cutoff = 0.3\n"
        "[train]\nhead_steps = 2\nseed = 7\nlexical_weight = 0.1\n[export]\nmodel_name = 'mine'\n"
    )
    settings = {name: value for name, value in fast["run"].items() if name != "head_steps"}
    result = searchfit.run(corpus, tmp_path / "run", config=config, lexical_weight=0.2, **settings)
    assert (len(result.trained.curves["head"]), result.exported.name) == (2, "mine")
    record = tmp_path / "run" / "run.json"
    generate, train = (json.loads(record.read_text())["stages"][n]["settings"] for n in ("generate", "train"))
    assert (generate["seed"], generate["toxic_cutoff"]) == (1, 0.3)
    assert (train["seed"], train["toxic_cutoff"], train["lexical_weight"]) == (7, None, 0.2)
    again = _resolve("run", {"config": record})
    assert [again.of(stage)[ComputeSettings].seed for stage in ("generate", "train")] == [1, 7]


def test_the_deploy_table_does_not_make_a_run_deploy(tmp_path):
    (config := tmp_path / "s.toml").write_text('[deploy]\nurl = "http://localhost:1"\nindex = "docs"')
    unasked, asked = (
        _resolve("run", {"config": config, **more}) for more in ({}, {"url": "http://localhost:2"})
    )
    assert (unasked.of("deploy")[ConnectionSettings].url, unasked[DeploySettings].index) == (None, None)
    assert (asked[ConnectionSettings].url, asked[DeploySettings].index) == ("http://localhost:2", "docs")


@pytest.mark.parametrize(
    ("text", "meant"), [("[train]\nepoks = 3", "epochs"), ("[trian]\nepochs = 3", "train")]
)
def test_a_misspelling_in_a_stages_table_stops_a_run(tmp_path, corpus, text, meant):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(searchfit.SearchfitError, match=f"Did you mean '{meant}'"):
        searchfit.run(corpus, tmp_path / "run", config=tmp_path / "s.toml")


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
