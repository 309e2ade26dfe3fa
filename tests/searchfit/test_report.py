"""report.html in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import searchfit
from tests import tiny

HOSTILE = '</td><script>document.title = "run"</script><img src="x.png" onerror="alert(1)"> {{ 7 * 7 }}'
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser.new_page(offline=True)
        browser.close()


def test_the_page_opens_with_the_recommendation_works_offline_and_shows_text_as_text(page, fast, tmp_path):
    pairs = tiny.pairs()
    pairs.passages["text"] = f"{HOSTILE} " + pairs.passages["text"]
    pairs.passages["doc_id"] = "<b>" + pairs.passages["doc_id"]
    pairs.queries["query"] = f"{HOSTILE} " + pairs.queries["query"]
    searchfit.train(pairs, tmp_path, **fast["train"])
    report = searchfit.evaluate(tmp_path, **fast["evaluate"])
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    text = page.inner_text("body")
    assert text.startswith(f"Recommended: {report.recommended}\n\n{report.recommendation}")
    assert f"Verdict: {report.verdict}" in text
    assert HOSTILE in text
    assert page.locator("script, img").count() == 0
    assert len(requests) == 1
    assert [plot.bounding_box()["height"] > 80 for plot in page.locator("svg").all()] == [True] * 3
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
