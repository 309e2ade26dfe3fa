import re
from contextlib import contextmanager

import pytest

import searchfit
from searchfit import SearchfitError
from searchfit.run_folder import RECIPE_VERSIONS, RunFolder
from searchfit_core.files import content_hash, files_in, read_json, write_json

RESULTS = {"generate": "pairs.zip", "train": "model", "evaluate": "report.json", "export": "export"}


def inodes(run):
    return {stage: (run / name).stat().st_ino for stage, name in RESULTS.items()}


@contextmanager
def spoiled(path, content):
    whole = path.read_bytes()
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(SearchfitError, match=re.escape(str(path))):
        yield
    path.write_bytes(whole)


@pytest.mark.parametrize("stage", RECIPE_VERSIONS)
def test_a_result_of_another_recipe_version_is_made_again_once(run, corpus, fast, monkeypatch, stage):
    before = inodes(run)
    monkeypatch.setitem(RECIPE_VERSIONS, stage, RECIPE_VERSIONS[stage] + 1)
    searchfit.run(corpus, run, **fast["run"])
    after = inodes(run)
    assert [name for name in RESULTS if after[name] != before[name]] == [stage]
    searchfit.run(corpus, run, **fast["run"])
    assert inodes(run) == after


def test_a_model_with_no_version_is_version_1_and_still_serves(run, monkeypatch, caplog):
    hits, record = searchfit.search(run, "bread"), read_json(run / "run.json")
    del record["stages"]["train"]["recipe"]
    write_json(run / "run.json", record)
    monkeypatch.setitem(RECIPE_VERSIONS, "train", 7)
    assert searchfit.search(run, "bread") == hits
    assert caplog.text.count("trained by version 1 of the recipe, and this is version 7") == 1
    assert searchfit.export(run).cosine > 0.999


def test_any_cut_off_json_file_is_named(run, corpus, fast):
    names = [name for name in files_in(run) if name.endswith(".json") and not name.startswith(".")]
    assert len(names) > 10
    for name in names:
        with spoiled(run / name, (run / name).read_bytes()[:1]):
            searchfit.export(run) if name.startswith("export") else searchfit.search(run, "bread")
    with spoiled(run / "training.json", b'{"base"'):
        searchfit.run(corpus, run, **fast["run"])


@pytest.mark.parametrize("content", [b"", b"null", b"[1]", b"{}", b"\xff\0", b'{"searchfit_format": 1}'])
def test_a_record_of_the_wrong_shape_is_named(run, content):
    for name in ("run.json", "training.json", "report.json"):
        with spoiled(run / name, content):
            searchfit.search(run, "bread")


def test_any_missing_file_of_the_model_is_named_or_does_no_harm(run):
    hits = searchfit.search(run, "bread", mode="neural")
    for name in files_in(run / "model"):
        if name == "README.md":
            (run / "model" / name).unlink()
        else:
            with spoiled(run / "model" / name, None):
                searchfit.search(run, "bread")
    assert [hit.id for hit in searchfit.search(run, "bread", mode="neural")] == [hit.id for hit in hits]


def test_a_file_managers_litter_changes_nothing(run, corpus, fast):
    before = inodes(run)
    for folder in [run, *filter(lambda path: path.is_dir(), run.rglob("*"))]:
        for name in (".DS_Store", "Thumbs.db", "._config.json", "._a.npz", "._a.parquet"):
            (folder / name).write_bytes(b"\0\5\26\7")
    searchfit.run(corpus, run, **fast["run"])
    assert inodes(run) == before
    searchfit.run(corpus, run, **fast["run"], seed=1)
    assert inodes(run)["train"] != before["train"]


def test_a_verdict_recorded_with_litter_in_the_hash_still_holds(run):
    (run / "model" / ".DS_Store").write_bytes(b"\0")
    record = read_json(run / "run.json")
    record["stages"]["evaluate"]["inputs"]["model"] = content_hash(run / "model", litter=True)
    write_json(run / "run.json", record)
    assert RunFolder(run).current("evaluate")


def test_damaged_stored_vectors_are_computed_again(run):
    shards = list(run.glob(".searchfit/vectors/*/*.sqlite"))
    for shard in shards:
        shard.write_bytes(shard.read_bytes()[:50])
    assert shards and searchfit.search(run, "bread")


@pytest.mark.parametrize("flag", [{"tracker": "wandb"}, {"checkpoint_seconds": 5}, {"mini_batch_size": 4}])
def test_a_flag_that_changes_no_result_trains_no_encoder(run, fast, flag):
    before = content_hash(run / "model")
    assert "encoder" not in searchfit.train(run, run, **fast["train"], **flag).curves
    assert content_hash(run / "model") == before
