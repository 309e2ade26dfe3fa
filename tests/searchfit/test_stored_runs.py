import shutil
from pathlib import Path

import pytest

import searchfit
from searchfit.run_folder import RunFolder

# A run folder and its base. Never write it again: it stands for users' runs.
VERSION_1 = Path(__file__).with_name("version-1.zip")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(VERSION_1, tmp_path)
    monkeypatch.chdir(tmp_path)
    return RunFolder("run")


def test_a_version_1_run_keeps_its_stages_and_verdict(stored):
    assert all(map(stored.current, ("generate", "train", "evaluate")))
    report = stored.report()
    assert (report.verdict, report.judged_by, report.neural_weight) == ("better", "real", 0.6)


def test_a_version_1_model_searches_as_it_did_and_exports(stored):
    hits = searchfit.search("run", "yeast and dough", top_k=3, mode="neural")
    assert {hit.id: hit.score for hit in hits} == pytest.approx(
        {"d12": 0.3886, "d16": 0.3573, "d3": 0.3477}, abs=1e-3
    )
    assert searchfit.export("run").cosine > 0.9999
