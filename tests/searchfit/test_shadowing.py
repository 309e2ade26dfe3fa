"""A user's files may have the names of the stage packages."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import searchfit

ROOT = Path(searchfit.__file__).parents[1]
STAGES = ("sqg", "finetune", "deploy")

PICKLING = """
import pickle
import joblib
import searchfit

with open("tuners/ContrastiveTuner.pickle", "rb") as file:
    old = pickle.load(file)
print(pickle.loads(pickle.dumps(old)).n_features_in_)
print(joblib.load("tuners/ContrastiveLearner.pickle").shape_out)
"""
PROCESSES = """
from joblib.externals.loky import get_reusable_executor

tuner = searchfit.ContrastiveTuner(2, epochs=1).fit([[0.0] * 16, [1.0] * 16], [0, 1])
print(*get_reusable_executor(1).submit(tuner.transform, [[0.5] * 16]).result().shape)
searchfit.train("labels.csv", "new", base="base", epochs=1, num_gpus=2, device="cpu")
print(searchfit.export("new").dimension)
"""


@pytest.fixture
def python(tmp_path):
    """Run Python in a folder that has a module for each stage's name, and give what it prints."""
    for name in STAGES:
        (tmp_path / f"{name}.py").write_text(f"open('ran-{name}', 'w')\nWHOSE = 'mine'\n")

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("name", "imports"),
    [("deploy", "deploy, searchfit"), ("deploy", "searchfit, deploy"), ("finetune", "searchfit, finetune")],
)
def test_the_name_stays_the_users_and_importing_stays_pythons(python, tmp_path, name, imports):
    program = (
        f"import builtins; own = builtins.__import__; import {imports}; import searchfit.stages.deployment; "
        f"print({name}.WHOSE, searchfit.inspect(['some words']).summary.documents, own is __import__)"
    )
    assert python("-c", program) == "mine 1 True\n"
    assert [path.name for path in tmp_path.glob("ran-*")] == [f"ran-{name}"]


def test_the_command_line_works_beside_such_modules(python, tmp_path):
    assert "--preset" in python("-m", "searchfit", "run", "--help")
    assert not list(tmp_path.glob("ran-*"))


@pytest.mark.parametrize(
    ("name", "script", "printed"),
    [("finetune.py", PICKLING, "16 4"), ("main.py", PICKLING + PROCESSES, "16 4 1 2 16")],
    ids=["the script itself", "modules beside it"],
)
def test_a_script_can_pickle_tuners_and_start_processes(python, tmp_path, name, script, printed):
    shutil.unpack_archive(ROOT / "tests" / "released" / "version-1.zip", tmp_path)
    (tmp_path / name).write_text(script)
    assert " ".join(python(name).split()) == printed
    assert not list(tmp_path.glob("ran-*"))


def test_no_code_needs_a_stage_packages_own_module():
    """Where a name is the user's, only sub-packages are registered, and their __init__.py does not run."""
    assert [path for stage in STAGES for path in (ROOT / stage).glob("[!_]*.py")] == []
    inits = [path for stage in STAGES for path in (ROOT / stage).glob("*/__init__.py")]
    assert [path for path in inits if not re.fullmatch(r'"""[^"]*"""\n', path.read_text())] == []
    names = "|".join(STAGES)
    whole = re.compile(rf"^\s*(import ({names})\b|from ({names}) import)", re.M)
    sources = [path for package in ("searchfit", *STAGES) for path in (ROOT / package).rglob("*.py")]
    assert [path for path in sources if whole.search(path.read_text())] == []
