"""The manual against the product."""

import json
import re
import shlex
from pathlib import Path

import pytest

from searchfit.cli import reference
from searchfit.cli.app import build
from searchfit.commands import COMMANDS
from searchfit.options import flag
from tests import tiny

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands(page):
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("searchfit ")]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    return [
        f"{target.name}#{anchor}"
        for target, anchor in targets
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_the_changelog_the_notebook_and_the_messages_name_pages_that_exist():
    assert broken_links(ROOT / "CHANGELOG.md") + broken_links(ROOT / "notebooks" / "demo.ipynb") == []
    packages = "searchfit", "searchfit_core", "deploy", "finetune", "sqg"
    source = "".join(file.read_text() for name in packages for file in (ROOT / name).rglob("*.py"))
    assert [name for name in re.findall(r"docs/[\w-]+\.md", source) if not (ROOT / name).exists()] == []


def test_the_settings_page_is_current():
    assert (ROOT / "docs" / "settings.md").read_text() == reference.page(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_flags_exist(page):
    text, app = page.read_text(), build()
    assert broken_links(page) == []
    for arguments in commands(page):
        app.parse_args(arguments, exit_on_error=False)
    known = {flag(name) for command in COMMANDS.values() for name in command.fields()}
    known |= {
        "--out",
        "--json",
        "--jsonl",
        "--quiet",
        "--help",
        "--help-all",
        "--install-completion",
        "--no-",
    }
    named = set(re.findall(r"`(--[a-z0-9-]+)", text)) if page.name != "benchmarks.md" else set()
    assert {name for name in named - known if name.replace("--no-", "--") not in known} == set()


def test_the_readmes_commands_and_the_python_examples_run(
    cluster_url, unique_name, tmp_path, monkeypatch, capsys
):
    """With the default models, on a small corpus."""
    monkeypatch.setattr("searchfit.cli.display.install", lambda level: None)
    monkeypatch.chdir(tmp_path)
    Path("docs.jsonl").write_text("\n".join(map(json.dumps, tiny.documents(12))))
    ours = {"http://localhost:9200": cluster_url, "docs": unique_name}
    for arguments in commands(ROOT / "README.md"):
        status = build()([ours.get(word, word) for word in arguments], result_action="return_value")
        output = capsys.readouterr().out
        assert status == 0
        assert arguments[0] != "search" or "baking" in output.splitlines()[1]
    for page in (ROOT / "README.md", ROOT / "docs" / "python.md", ROOT / "docs" / "tuning.md"):
        for code in blocks(page, "python"):
            exec(code, {})
    assert "baking" in capsys.readouterr().out
