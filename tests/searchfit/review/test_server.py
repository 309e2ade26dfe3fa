"""The review command and its server, without a browser."""

import io
import re
import signal
import socket
import subprocess
import sys
import zipfile
from functools import partial
from subprocess import PIPE

import pytest
import requests
from bs4 import BeautifulSoup

import searchfit
from searchfit import SearchfitError
from searchfit.review.exports import EXPORTS
from searchfit.run_folder import GRADES
from searchfit_core.readers.judgments import read_judgments
from tests import tiny


def part(review, name, **arguments):
    response = requests.get(f"{review.url}parts/{name}", arguments)
    assert response.ok, response.text
    return BeautifulSoup(response.text, "html.parser")


def ids(page, selector):
    return [one["data-id"] for one in page.select(selector)]


def test_the_command_prints_its_address_and_stops_cleanly(run):
    command = [sys.executable, "-m", "searchfit", "review", run, "--port", "0"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores Ctrl-C.
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True, preexec_fn=heed) as process:
        try:
            (url,) = re.findall(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())
            assert requests.get(f"{url}static/review.css").ok
            process.send_signal(signal.SIGINT)
            assert (process.wait(120), "Traceback" in process.stderr.read()) == (0, False)
        finally:
            process.kill()


def test_bad_requests_are_refused_and_change_nothing(run):
    with searchfit.review(run, port=0) as review:
        key = ids(part(review, "grade", q="tide"), ".card")[0]

        def post(headers=None, **changes):
            body = {"q": "tide", "id": key, "grade": 1} | changes
            return requests.post(f"{review.url}grades", json=body, headers=headers).status_code

        assert [post(grade=4), post(grade="1"), post(id="none"), post(q=" ")] == [400] * 4
        assert [post({"Origin": "http://other.example"}), post({"Sec-Fetch-Site": "same-site"})] == [403] * 2
        assert requests.get(review.url, headers={"Host": "other.example"}).status_code == 400
        assert requests.get(f"{review.url}parts/compare?q=a&after_weight=2").status_code == 400
        assert not (run / GRADES).exists()
        assert post() == 200


def test_a_models_grades_are_called_model_labelled(run, fast):
    log = [f"{word} violin" for topic in tiny.TOPICS.values() for word in topic.split()[:3]]
    assert searchfit.evaluate(run, queries=log, **fast["evaluate"]).graded_by == "small judge"
    with searchfit.review(run, port=0) as review:
        changes, hits = part(review, "changes"), part(review, "compare", q=log[0])
    assert {tag.text for tag in changes.select(".graded")} == {"model-labelled"}
    assert {tag.text.partition(":")[0] for tag in hits.select(".graded")} == {"model-labelled"}


def test_what_stops_the_page_from_starting_is_named(run, tmp_path):
    with pytest.raises(SearchfitError, match="no trained model"):
        searchfit.review(tmp_path / "nothing")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SearchfitError, match="--port"):
        searchfit.review(run, port=taken.getsockname()[1])
    (run / GRADES).parent.mkdir()
    (run / GRADES).write_text('{"mine": 1}')
    with pytest.raises(SearchfitError, match=r"grades\.json is damaged"):
        searchfit.review(run)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_back(name, tmp_path):
    qrels = {"=1+1, größer": {"-a_1": 3, "b": 0}, "tent": {"b": 1, "007": 2}}
    content, path = EXPORTS[name][1](qrels), tmp_path / name
    if name.endswith(".zip"):
        zipfile.ZipFile(io.BytesIO(content)).extractall(path := tmp_path / "unpacked")
        path = path / "judgments.json" if "workbench" in name else path
    else:
        path.write_bytes(content)
    found = read_judgments(None, path)
    ranked = {found.queries[key]: sorted(own, key=own.get) for key, own in found.qrels.items()}
    assert ranked == {"=1+1, größer": ["-a_1"], "tent": ["b", "007"]}
    assert name != "grades.csv" or not re.search(r'^"?=', content.decode(), re.M)


def test_the_cluster_answers_through_the_applications_query(run, cluster, unique_name):
    """That query searches titles alone, and hides every second document."""
    documents = [one | {"open": number % 12 < 6} for number, one in enumerate(tiny.documents())]
    lines = [line for one in documents for line in ({"index": {"_id": one["id"]}}, one)]
    cluster.bulk(index=unique_name, body=lines, refresh=True)
    words = {"must": {"match": {"title": "%SearchText%"}}, "filter": {"term": {"open": True}}}
    with pytest.raises(SearchfitError, match="no search to show"):
        searchfit.review(run, client=cluster, index=unique_name)

    settings = {"client": cluster, "index": unique_name, "current_query": {"query": {"bool": words}}}
    with searchfit.review(run, port=0, **settings) as review:
        page = part(review, "compare", q="sailing")
        weighted = part(review, "compare", q="sailing", after_weight=0.4)
        cards = ids(part(review, "grade", q="sailing"), ".card")
        renamed = {"doc": {"title": "zebrawood", "text": "A grinder."}}
        cluster.update(index=unique_name, id="d1", body=renamed, refresh=True)
        changed = part(review, "compare", q="zebrawood").select_one("#before .hit").text
    assert ("zebrawood" in changed, documents[1]["title"] in changed) == (True, False)
    visible = {one["id"] for one in documents if one["open"]}
    assert page.select_one("#before h2").text == f"Your current search answered by {unique_name}"
    assert set(ids(page, "#before .hit")) == {"d1", "d13", "d25", "d37"} <= set(cards) <= visible
    assert len(ids(page, "#after .hit")) >= 4
    assert set(ids(page, "#after .hit")) <= visible
    assert {tag.text for tag in page.select("#before .tag")} == {"your query"}
    assert any("your query" in tag.text for tag in weighted.select("#after .tag"))
