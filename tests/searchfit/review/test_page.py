"""The review page in a real browser."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import searchfit
from searchfit.pipeline import stale_stages
from searchfit.review.grades import read_book, read_graded
from searchfit.run_folder import RunFolder
from searchfit_core.archive.loading import load_pairs
from tests import tiny

HOSTILE = '"></td><script>document.title = "run"</script><img src="x.png" onerror="alert(1)"> {{ 7 * 7 }}'
QUERY = "comet violin"
WORDS = [word for topic in tiny.TOPICS.values() for word in topic.split()]
LOG = [f"{one} {other}" for one, other in zip(WORDS[:30], WORDS[30:], strict=True)]

expect.set_options(timeout=30_000)


def settle(page):
    page.wait_for_selector("#part:not([aria-busy]) > *")


def visit(page, review, path="", **arguments):
    page.goto(f"{review.url}{path}?{urlencode(arguments)}")
    settle(page)


def shown(page, selector):
    return [one.get_attribute("data-id") for one in page.locator(selector).all()]


def asked(page):
    return page.get_attribute("#cards", "data-query")


def grade_query(page, grade_of):
    """Grade every hit from the keyboard, and go on to the next query."""
    query = asked(page)
    for key in shown(page, ".card"):
        page.keyboard.press(str(grade_of(query, key)))
    page.keyboard.press("Enter")
    settle(page)
    return query


def is_narrow(page):
    page.set_viewport_size({"width": 375, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_typed_query_gets_the_hits_of_search_for_any_two_systems_and_any_weight(page, run):
    report = RunFolder(run).report()

    def hits(system, count=10):
        return [hit.id for hit in searchfit.search(run, QUERY, system=system, top_k=count)]

    with searchfit.review(run, port=0) as review:
        visit(page, review)
        page.keyboard.type(QUERY)
        page.keyboard.press("Enter")
        settle(page)
        assert shown(page, "#after .hit") == hits(report.system().name)
        assert shown(page, "#before .hit") == hits(page.input_value("[name=before]")) != []
        assert not re.search(r"bm25|@", page.inner_text("main"))

        page.select_option("[name=before]", "bm25")
        page.select_option("[name=after]", "tuned+bm25")
        page.locator("[name=after_weight]").fill("0.3")
        settle(page)
        page.reload()
        settle(page)
        assert shown(page, "#after .hit") == hits("tuned+bm25@0.3") != hits("tuned+bm25")
        assert set(page.locator("#before .tag.words").all_inner_texts()) == {"keywords"}
        assert set() < set(page.locator("#before mark").all_inner_texts()) <= set(QUERY.split())
        earlier, moves = hits("bm25", 100), []
        for now, key in enumerate(shown(page, "#after .hit"), 1):
            was = earlier.index(key) + 1 if key in earlier else None
            moved = was and f"{'↑' if now < was else '↓'} {was} to {now}"
            moves.append("same place" if was == now else moved or "new")
        assert page.locator("#after .move").all_inner_texts() == moves
        assert is_narrow(page)

        visit(page, review, q="zzz", before="bm25")
        expect(page.locator("#before")).to_contain_text("No hits.")
        page.goto(f"{review.url}?q=tide&after=nothing")
        expect(page.get_by_role("alert")).to_contain_text("This run has no search 'nothing'")


def test_grades_are_blind_saved_at_once_and_outlast_a_second_tab_and_a_restart(page, run):
    def saved():
        expect(page.locator("#saved")).to_have_text("Saved")
        return read_book(RunFolder(run)).qrels()[query]

    with searchfit.review(run, port=0) as review:
        visit(page, review, "grade")
        query, cards = asked(page), shown(page, ".card")
        assert not re.search("model|keyword|before|after", page.inner_html("#cards"), re.I)
        other = page.context.new_page()
        visit(other, review, q=query)
        lists = [shown(other, f"#{side} .hit")[:5] for side in ("before", "after")]
        assert lists[0] != lists[1]
        assert sorted(cards) == sorted({*lists[0], *lists[1]})
        visit(other, review, "grade")

        page.keyboard.type("31")
        assert saved() == {cards[0]: 3, cards[1]: 1}
        other.locator(".card").last.get_by_text("Good").click()
        expect(other.locator("#saved")).to_have_text("Saved")
        for key in ("ArrowUp", "Backspace", "ArrowUp", "0"):
            page.keyboard.press(key)
        assert saved() == {cards[0]: 0, cards[-1]: 2}
        port = int(review.url.split(":")[2].strip("/"))

    page.keyboard.press("3")
    expect(page.get_by_role("alert")).to_contain_text("not saved yet")
    with searchfit.review(run, port=port) as review:
        page.get_by_text("Try again").click()
        assert saved() == {cards[0]: 0, cards[1]: 3, cards[-1]: 2}
        visit(page, review, "grade")
        assert (asked(page), page.locator("[aria-pressed=true] kbd").all_inner_texts()) == (
            query,
            list("032"),
        )
        assert is_narrow(page)
        page.keyboard.press("s")
        settle(page)
        assert asked(page) != query


def test_grades_settle_the_comparison_list_what_changed_and_reach_evaluate(page, run, fast):
    """The grader likes what the second search finds, and nothing else."""
    log = [query for rank, query in enumerate(LOG) for _ in range(1 + rank % 3)]
    name = RunFolder(run).report().system().name

    def grade_of(query, key):
        top = [hit.id for hit in searchfit.search(run, query, system=name, top_k=3)]
        return 3 - top.index(key) if key in top else 0

    with searchfit.review(run, port=0, queries=log) as review:
        visit(page, review, "grade")
        graded = [grade_query(page, grade_of) for _ in range(9)]
        assert len(set(graded)) == 9
        expect(page.locator("#finding")).to_have_text("Grade 1 more query for a first estimate.")
        graded += [grade_query(page, grade_of) for _ in range(7)]
        expect(page.locator("#finding")).to_contain_text(re.compile("After (is|looks) better"))
        expect(page.locator("#count")).to_contain_text("16 graded")
        estimate = float(page.inner_text(".estimate b"))
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert all(query in download.value.path().read_text() for query in graded)

        visit(page, review)
        baseline = page.input_value("[name=before]")
        visit(page, review, "changes")
        rows = [row.split("\t") for row in page.locator("#gains tr").all_inner_texts()[1:]]
        impacts = [int(count) * float(change) for _, count, change in rows]
        assert impacts == pytest.approx(sorted(impacts, reverse=True), abs=0.03)
        assert is_narrow(page)
        page.locator("#gains a").first.click()
        expect(page.locator("#after .graded").first).to_have_text("your grades: perfect")
        assert rows[0][0] == f"{page.input_value('[name=q]')} your grades"

    folder = RunFolder(run)
    assert read_graded(folder.copy_to(run.parent / "dry")).count == 16
    assert stale_stages(folder, folder, None, {}) == ["evaluate", "export"]
    report = searchfit.evaluate(run, **fast["evaluate"])
    assert (report.judged_by, report.graded_by) == ("real", "people")
    assert "16 real queries that were graded on the review page" in report.basis
    assert report.scores[name] - report.scores[baseline] == pytest.approx(estimate, abs=0.05)
    assert stale_stages(folder, folder, None, {}) == []


def test_text_stays_text_and_a_generated_query_explains_its_hit(page, fast, tmp_path):
    pairs = tiny.pairs(12)
    pairs.passages["text"] = pairs.passages["text"] + f" {HOSTILE}"
    pairs.passages["doc_id"] = HOSTILE + pairs.passages["doc_id"]
    pairs.queries["kind"] = "question"
    pairs.queries.loc[0::3, "query"] = [f"zebra{'s' * (number % 2)} {'x' * number}" for number in range(12)]
    pairs.queries.loc[1::3, ["query", "toxicity"]] = HOSTILE, 0.9
    searchfit.train(pairs, tmp_path, **fast["train"])
    training = tmp_path / "training.json"
    training.write_text(json.dumps(json.loads(training.read_text()) | {"query_share": 0.4}))
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    with searchfit.review(tmp_path, port=0, queries=[HOSTILE]) as review:
        visit(page, review, q="zebra")
        expect(page.locator("#after .generated").first).to_contain_text("zebra")
        assert page.locator("#before .generated").count() == 0
        page.locator("#after .title").first.click()
        expect(page.locator(".dropped")).to_have_text(f"{HOSTILE}Generated question Dropped: toxic (0.90)")
        expect(page.locator("dialog")).to_contain_text("Kept, and indexed")
        assert page.locator("body script, img").count() == 0

        for view in ("", "changes", "grade"):
            visit(page, review, view, q=HOSTILE)
            assert page.locator("body script, img").count() == 0
        page.keyboard.press("2")
        expect(page.locator("#saved")).to_have_text("Saved")
        assert page.inner_text("#cards h1") == HOSTILE
        assert read_book(RunFolder(tmp_path)).documents() < set(load_pairs(tmp_path).passages["doc_id"])
        assert all(url.startswith(review.url) for url in requests)


@contextmanager
def another_site():
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_site_can_neither_read_nor_write(page, run):
    attempts = """async ([url, body]) => {
        const read = await fetch(url + "parts/compare?q=tide").then((one) => one.text(), () => null);
        for (const options of [{ mode: "no-cors" }, { headers: { "Content-Type": "application/json" } }]) {
            await fetch(url + "skips", { method: "POST", body, ...options }).catch(() => {});
        }
        const frame = Object.assign(document.createElement("iframe"), { src: url });
        await new Promise((done) => document.body.append(Object.assign(frame, { onload: done })));
        return read;
    }"""
    with searchfit.review(run, port=0) as review, another_site() as site:
        page.goto(site)
        assert page.evaluate(attempts, [review.url, json.dumps({"q": "tide"})]) is None
        assert page.frames[1].locator("#search").count() == 0
        assert read_book(RunFolder(run)).skipped == []
        page.goto(review.url)
        assert "tide" in page.evaluate(attempts, [review.url, json.dumps({"q": "tide"})])
        assert read_book(RunFolder(run)).skipped == ["tide"]
