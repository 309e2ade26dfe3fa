"""What a user sees while searchfit works."""

import io
import logging
import os
import re
import subprocess
import sys
from contextvars import copy_context

import datasets
import pytest
import transformers
from rich.console import Console

import searchfit
from searchfit.cli import display
from searchfit_core.logs import quietly
from searchfit_core.progress import progress, stage


@pytest.fixture
def on_a_terminal(monkeypatch):
    """Run a function under the command line's display. Give all that was drawn, and the lines that stay."""
    monkeypatch.setattr(display, "QUIET", {})
    monkeypatch.setattr(display, "quieten_libraries", lambda *_: None)
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=100, _environ={})
    monkeypatch.setattr(display, "console", console)

    def call(work):
        copy_context().run(lambda: (display.install(logging.INFO), work()))
        drawn, lines, row = console.file.getvalue(), [""] * 100, 0
        for part in re.split(r"(\n|\x1b\[\??\d+[A-Za-z])", drawn.replace("\r", "")):
            row += {"\n": 1, "\x1b[1A": -1}.get(part, 0)
            if part == "\x1b[2K":
                lines[row] = ""
            elif part[:1] not in "\n\x1b":
                lines[row] += part
        return drawn, "\n".join(lines).rstrip().splitlines()

    return call


def test_a_run_leaves_one_bar_for_each_stage(on_a_terminal, corpus, fast, tmp_path):
    drawn, lines = on_a_terminal(lambda: searchfit.run(corpus, tmp_path, **fast["run"]))
    titles = ["Checking the models", "Generating queries", "Training", "Evaluating", "Exporting"]
    assert [re.sub(r" +━+ 100% [\d:]+", "", line) for line in lines] == titles
    assert "Encoding passages" in drawn


def test_a_stage_that_fails_keeps_its_messages_and_leaves_no_bar(on_a_terminal):
    def work():
        with pytest.raises(KeyboardInterrupt), stage("Training"), progress("Encoding [b]", 2):
            display.say("A message")
            raise KeyboardInterrupt

    drawn, lines = on_a_terminal(work)
    assert "Encoding [b]" in drawn
    assert lines == ["A message"]
    assert drawn.rfind("\x1b[?25h") > drawn.rfind("\x1b[?25l")  # The cursor is shown again.


def test_the_python_api_prints_nothing_and_sets_no_variable(corpus, fast, tmp_path):
    program = f"""
import logging, os, searchfit
logging.basicConfig()
for ours in ("searchfit", "sqg", "finetune", "deploy"):
    logging.getLogger(ours).setLevel(logging.ERROR)
searchfit.run({str(corpus)!r}, "run", tune_encoder=True, **{fast["run"]!r})
searchfit.search("run", "yeast", mode="hybrid")
learner = searchfit.SbertLearner("run/model").fit(["yeast", "mast"], ["dough", "oven"], [1, 0])
learner.to_disk("learned")
searchfit.export(learner.model_, "exported", format="onnx")
assert not {set(display.QUIET)!r} & set(os.environ)
"""
    environment = {name: value for name, value in os.environ.items() if name not in display.QUIET}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_libraries_are_left_as_the_application_had_them(caplog, capsys):
    caplog.set_level(logging.INFO, "datasets")
    caplog.set_level(logging.WARNING, "transformers")

    def speaks():
        list(transformers.logging.tqdm(range(1), desc="A bar"))
        return [
            "A bar" in capsys.readouterr().err,
            not datasets.are_progress_bars_disabled(),
            logging.getLogger("transformers").isEnabledFor(logging.WARNING),
            logging.getLogger("datasets").isEnabledFor(logging.INFO),
        ]

    with quietly():
        with quietly():
            pass
        assert speaks() == [False, False, False, True]
    assert speaks() == [True, True, True, True]
