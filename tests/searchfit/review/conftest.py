import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from searchfit.run_folder import RunFolder

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def run(run, monkeypatch):
    """A run in which keywords are compared with the tuned model. A floor would silence so poor a model."""
    read = RunFolder.read_report

    def read_report(folder, kind):
        report = read(folder, kind)
        systems = {name: one.with_floors({}) for name, one in report.definitions.items()}
        return replace(report, definitions=systems, baseline="bm25", recommended="tuned")

    monkeypatch.setattr(RunFolder, "read_report", read_report)
    return run


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab, in which no script may fail."""
    faults = []
    with browser.new_context() as context:
        context.on("weberror", lambda fault: faults.append(fault.error))
        yield context.new_page()
    assert faults == []
