"""report.html in a real browser, and the terminal's account of it."""

import re
from dataclasses import replace

import searchfit
from searchfit.cli.summaries import SUMMARIES
from searchfit.report.page import write_page
from searchfit.run_folder import RunFolder
from tests import tiny

HOSTILE = '</td><script>document.title = "run"</script><img src="x.png" onerror="alert(1)"> {{ 7 * 7 }}'
SIGNED = re.compile(r"[+-]\d+\.\d")


def test_the_first_screen_has_the_whole_answer_works_offline_and_shows_text_as_text(page, fast, tmp_path):
    pairs = tiny.pairs()
    pairs.passages["text"] = f"{HOSTILE} " + pairs.passages["text"]
    pairs.passages["doc_id"] = "<b>" + pairs.passages["doc_id"]
    pairs.queries["query"] = f"{HOSTILE} " + pairs.queries["query"]
    qrels = [{"query": f"<i> {one['title']}", "doc_id": f"<b>{one['id']}"} for one in tiny.documents()]
    searchfit.train(pairs, tmp_path, **fast["train"])
    report = searchfit.evaluate(tmp_path, qrels=qrels, **fast["evaluate"])
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto((tmp_path / "report.html").as_uri())

    first, lines = page.inner_text("#brief"), "\n".join(SUMMARIES["Report"](report))
    for text in (first, lines):
        assert report.recommendation in text
        assert report.basis in text
        assert not report.system().model or re.search(r"took \d+ ms.* 4 MB .* 48 passages about 1 MB", text)
        assert all(one["query"] in text for one in report.losses[:3])
        assert not re.search(r"bm25|\+current|@0", text)
    assert f"searchfit review {tmp_path}" in lines
    assert len(lines.strip().splitlines()) <= 8
    assert sum(page.locator("#brief").bounding_box()[side] for side in ("y", "height")) <= 720
    assert page.locator("#systems tr").count() == 1 + len(report.scores)
    assert HOSTILE in page.inner_text("body")
    assert page.locator("script, img, i").count() == 0
    assert len(requests) == 1
    assert page.locator("svg").bounding_box()["height"] > 80
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_gain_is_shown_only_where_it_was_measured(page, finished, tmp_path):
    folder, path = RunFolder(finished), tmp_path / "report.html"
    gain = {
        "measure": "nDCG",
        "count": 40,
        "base": 0.5,
        "tuned": 0.56,
        "baseline": "current",
        "system": "tuned",
    }
    gain["change"] = {"mean": 0.052, "low": 0.011, "high": 0.093}
    report = replace(
        folder.report(), recommendation="Do so.", basis="", evidence=[gain], floors={}, warnings=[]
    )

    def opened(**changes):
        write_page(replace(report, **changes), vars(folder.trained()), {"train": 1}, path)
        page.goto(path.as_uri())
        return page.inner_text("h1"), " ".join(page.inner_text("#gain").split())

    headline, card = opened(verdict="better", graded_by="language model", comparison=gain, baseline="current")
    assert headline == "The new search is better"
    assert "+5.2 points Probably between +1.1 and +9.3, against your current search." in card
    assert "model-labelled" in page.inner_text("body")
    headline, card = opened(verdict="same", model_verdict="same", graded_by=None, comparison=None, scores={})
    assert (headline, "Not measured" in card) == ("This is the safe default", True)
    assert not SIGNED.search(page.inner_text("body").replace(report.base, ""))
