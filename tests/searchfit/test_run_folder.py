import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sentence_transformers import SentenceTransformer

import searchfit
from searchfit import SearchfitError
from searchfit.run_folder import RunFolder
from searchfit_core.archive.loading import load_pairs
from searchfit_core.files import content_hash
from tests import tiny

RESULTS = ("pairs.zip", "model", "training.json", "report.json", "export")


def hashes(folder):
    return {name: content_hash(folder / name) for name in RESULTS}


def written(folder):
    return {name: (folder / name).stat().st_ino for name in RESULTS}


def test_separate_stages_give_the_files_of_a_run(finished, corpus, fast, tmp_path):
    folder = tmp_path / "run"
    searchfit.generate(corpus, folder, **fast["generate"], base=fast["train"]["base"])
    searchfit.train(folder / "pairs.zip", folder, **fast["train"])
    searchfit.evaluate(folder, **fast["evaluate"])
    searchfit.export(folder)
    assert hashes(folder) == hashes(finished)


def test_a_run_repeats_from_its_record(finished, corpus, tmp_path):
    searchfit.run(corpus, tmp_path / "run", config=finished / "run.json")
    assert hashes(tmp_path / "run") == hashes(finished)
    assert "torch" in json.loads((finished / "run.json").read_text())["stages"]["train"]["versions"]


def test_only_what_a_change_reaches_is_made_again(run, corpus, fast):
    before = written(run)
    searchfit.run(corpus, run, **fast["run"])
    assert written(run) == before
    searchfit.run(corpus, run, **fast["run"] | {"head_steps": 2})
    assert [name for name in RESULTS if written(run)[name] == before[name]] == ["pairs.zip"]


def test_nothing_stale_serves_another_corpus_or_generator(run, fast):
    other = [document | {"id": f"b{n}"} for n, document in enumerate(tiny.documents(30, seed=9))]
    searchfit.generate(other, run, **fast["generate"])
    for stage in (searchfit.evaluate, searchfit.export, lambda folder: searchfit.search(folder, "bread")):
        with pytest.raises(SearchfitError, match="trained on other pairs"):
            stage(run)
    searchfit.run(other, run, **fast["run"], text_queries="keywords")
    assert set(load_pairs(run).queries["kind"]) == {"keywords"}
    assert all(hit.id.startswith("b") for hit in searchfit.search(run, "bread"))
    assert list(json.loads((run / "report.json").read_text())["queries"]["kept"]) == ["keywords"]


@pytest.mark.parametrize("name", ["pairs.zip", "model/notes.txt", "report.html", "export/mine", "run.json"])
def test_a_users_file_is_never_replaced(corpus, fast, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(SearchfitError, match="Move it"):
        searchfit.run(corpus, tmp_path, **fast["run"])
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_a_file_added_to_the_model_stops_retraining(run, fast):
    (run / "model" / "notes.txt").write_text("mine")
    with pytest.raises(SearchfitError, match="was changed after"):
        searchfit.train(run, run, **fast["train"], seed=1)
    assert (run / "model" / "notes.txt").exists()


def test_a_full_disk_is_a_message_and_the_last_result_stays(run, fast, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before = hashes(run)
    monkeypatch.setattr("finetune.training.train.write_card", full)
    with pytest.raises(SearchfitError, match="No space left"):
        searchfit.train(run, run, **fast["train"], seed=1)
    assert hashes(run) == before
    assert RunFolder(run).current("evaluate")


@pytest.mark.parametrize("moves", range(3))
def test_a_stop_while_results_move_in_is_mended_by_running_again(run, fast, monkeypatch, moves):
    rename, done = Path.rename, []

    def stopping(self, target):
        if len(done) == moves:
            raise KeyboardInterrupt
        done.append(rename(self, target))

    other = tiny.pairs(20)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Path, "rename", stopping)
        searchfit.train(other, run, **fast["train"])
    assert not RunFolder(run).current("train")
    searchfit.train(other, run, **fast["train"])
    assert len(searchfit.search(run, "bread", top_k=100)) == 20


def test_two_runs_cannot_write_one_folder(corpus, tmp_path):
    command = [sys.executable, "-m", "searchfit", "generate", corpus, "--out", tmp_path]
    with RunFolder(tmp_path).locked():
        second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 1
    assert second.stderr.startswith("Error: Another run is writing")


def test_a_moved_run_still_opens_and_a_newer_one_is_refused(run, finished):
    shutil.rmtree(run / ".searchfit")
    moved, original = (searchfit.search(folder, "orbit of a comet") for folder in (run, finished))
    assert [hit.id for hit in moved] == [hit.id for hit in original]
    (run / "run.json").write_text('{"searchfit_format": 2}')
    with pytest.raises(SearchfitError, match="newer searchfit"):
        searchfit.search(run, "orbit")


def test_a_run_loads_each_model_once_and_another_copy_to_trace(corpus, fast, tmp_path, monkeypatch):
    loaded, load = [], SentenceTransformer.__init__

    def counting(self, name, **settings):
        loaded.append(Path(name).name)
        load(self, name, **settings)

    monkeypatch.setattr(SentenceTransformer, "__init__", counting)
    searchfit.run(corpus, tmp_path, **fast["run"], system="tuned")
    assert loaded == [Path(fast["train"]["base"]).name, "model", "model"]
