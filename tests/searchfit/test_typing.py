"""The public API as a user's type checker sees it."""

import re
import subprocess
import sys
from pathlib import Path

import searchfit
from searchfit.cli.reference import stub

ROOT = Path(searchfit.__file__).parents[1]
PROGRAM = """\
from pathlib import Path
import searchfit

run = searchfit.run("docs.jsonl", Path("run"), preset="thorough", fields=["title"], base=Path("base"))
verdict: str = run.report.verdict
score: float = searchfit.search("run", "yeast", mode="hybrid", config="settings.toml")[0].score
searchfit.ContrastiveTuner(hidden_dim=8).fit([], [])
searchfit.run("docs.jsonl", "run", epoks=2)  # call-arg
searchfit.run("docs.jsonl", "run", epochs="two")  # arg-type
searchfit.search("run", "yeast", mode="fuzzy")  # arg-type
searchfit.doctor(epochs=2)  # call-arg
searchfit.deploy("run").model  # attr-defined
searchfit.ContrastiveTuner(hidden_dim="8")  # arg-type
searchfit.Tuner  # attr-defined
"""


def test_the_stub_is_current():
    assert (ROOT / "searchfit" / "__init__.pyi").read_text() == stub(), "Run `make docs`."


def test_every_package_is_marked_as_typed():
    packages = [path.parent for path in ROOT.glob("*/__init__.py")]
    assert [package.name for package in packages if not (package / "py.typed").exists()] == []


def test_mypy_accepts_right_calls_and_rejects_wrong_ones():
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--no-site-packages"]
    command += ["--config-file=", "--ignore-missing-imports", "--cache-dir=/dev/null", "-c", PROGRAM]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wanted = [(str(n), line.split("# ")[1]) for n, line in enumerate(PROGRAM.splitlines(), 1) if "# " in line]
    assert re.findall(r":(\d+): error: .*\[([\w-]+)\]", said) == wanted, said
