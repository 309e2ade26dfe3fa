"""Which build of torch `make` installs, with stand-ins for the programs that it calls."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.mark.parametrize(
    ("system", "gpu", "reachable", "cpu_only"),
    [
        ("Linux", False, True, [True]),
        ("Linux", False, False, [True, False]),
        ("Linux", True, True, [False]),
        ("Darwin", False, True, [False]),
    ],
)
def test_the_cpu_build_is_taken_where_it_helps_and_can_be_had(tmp_path, system, gpu, reachable, cpu_only):
    programs = {
        "uname": f"echo {system}",
        "nvidia-smi": f"exit {int(not gpu)}",
        "uv": f'echo "$@" >> calls; case "$*" in *--torch-backend*) exit {int(not reachable)};; esac',
    }
    (folder := tmp_path / ".venv/bin").mkdir(parents=True)
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    (tmp_path / "pyproject.toml").touch()
    command = ["make", "-f", Path(__file__).parents[1] / "Makefile", "install"]
    subprocess.run(command, cwd=tmp_path, env={"PATH": f"{folder}:{os.environ['PATH']}"}, check=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert ["--torch-backend cpu" in call for call in calls] == cpu_only
    assert (tmp_path / ".venv/installed").exists()
