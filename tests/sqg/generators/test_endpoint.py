import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from searchfit_core.errors import SearchfitError
from searchfit_core.settings import ComputeSettings
from sqg.generation.generate import check_models, generate_pairs
from sqg.generation.settings import GenerateSettings
from sqg.generators import endpoint
from tests import llama_server
from tests.tiny_generators import serving, untitled


def completion(content, finish="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish}]}


@pytest.fixture
def server(monkeypatch):
    """Gives the `replies` in turn (None drops the connection), then whatever `answer` says."""
    state = SimpleNamespace(requests=[], replies=[], answer=lambda prompt: completion("1. fine"))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = body["messages"][0]["content"]
            state.requests.append(SimpleNamespace(path=self.path, headers=self.headers, prompt=prompt))
            if reply := state.replies.pop(0) if state.replies else state.answer(prompt):
                self.send_response(reply[0])
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(reply[1]).encode())

    def ask(passages, **changes):
        settings = GenerateSettings(**{"generator": "served", "endpoint": f"{url}/v1/", **changes})
        return [
            [query.query for query in found] for found in endpoint.EndpointGenerator(settings, 0)(passages)
        ]

    monkeypatch.setattr(endpoint, "RETRY", endpoint.RETRY.new(backoff_factor=0))
    with serving(Handler) as url:
        state.ask = ask
        yield state


def test_requests_overlap_up_to_the_limit_and_keep_their_order(server):
    together, threads = threading.Barrier(3), threading.Semaphore(3)

    def answer(prompt):
        if not threads.acquire(blocking=False):
            return 403, "too many at once"
        together.wait(30)
        threads.release()
        return completion(f"about {prompt}")

    server.answer = answer
    passages = [f"p{n}" for n in range(9)]
    found = server.ask(passages, prompt="{passage}", endpoint_concurrency=3)
    assert found == [[f"about {passage}"] for passage in passages]


def test_passing_faults_are_retried(server):
    server.replies = [(429, "slow down"), None, (503, "loading")]
    assert server.ask(["tide"]) == [["fine"]]
    assert [request.path for request in server.requests] == ["/v1/chat/completions"] * 4


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        ((500, "out of memory"), "500.*out of memory", 7),
        ((401, "bad key"), "SEARCHFIT_ENDPOINT_KEY", 1),
        ((307, "moved"), "307", 1),
        ((200, ["not a completion"]), "/v1", 1),
        (None, "No answer", 3),
    ],
)
def test_lasting_faults_end_with_the_reason(server, reply, message, requests):
    server.answer = lambda prompt: reply
    with pytest.raises(SearchfitError, match=message):
        server.ask(["tide"])
    assert len(server.requests) == requests


def test_a_server_that_is_down_is_named(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(SearchfitError, match="--endpoint"):
            server.ask(["tide"], endpoint=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")


def test_one_rejected_passage_is_reported_and_a_whole_shard_of_them_is_an_error(server, caplog):
    server.answer = lambda prompt: (400, "filtered") if "grim" in prompt else completion("fine")
    assert server.ask(["grim", "tide"], shard_size=2) == [[], ["fine"]]
    assert "'grim'" in caplog.text
    with pytest.raises(SearchfitError, match="no query for 2 passages"):
        server.ask(["grim", "grimmer"], shard_size=2)


def test_a_line_that_was_cut_short_and_extra_queries_go(server):
    server.replies = [completion("one\ntwo\nthr", "length"), completion("a1\na2\na3\na4"), completion(None)]
    found = server.ask(["a", "b", "c"], queries_per_passage=3, endpoint_concurrency=1)
    assert found == [["one", "two"], ["a1", "a2", "a3"], []]


def test_requests_are_spaced_to_the_rate(server, monkeypatch):
    waits = []
    monkeypatch.setattr(endpoint, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits)))
    server.ask(["a", "b", "c"], endpoint_requests_per_minute=30)
    assert waits == [0, 2, 2]


def test_the_prompt_carries_examples_and_language_and_no_other_key_is_sent(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another service")
    monkeypatch.delenv(endpoint.KEY_VARIABLE, raising=False)
    (tmp_path / "real.txt").write_text("kiel {passage} reparieren\n")
    server.ask(["uses {count} braces"], example_queries=tmp_path / "real.txt", language="German")
    (request,) = server.requests
    for part in ("uses {count} braces", "kiel {passage} reparieren", "Write 3 ", "in German"):
        assert part in request.prompt
    assert "Authorization" not in request.headers


def test_a_real_llama_cpp_server(tmp_path, monkeypatch):
    if not llama_server.executable() and not os.environ.get("CI"):
        pytest.skip("llama.cpp is not set up: run python -m tests.llama_server")
    with llama_server.running(tmp_path, key="test-key") as url:
        settings = GenerateSettings(generator="tiny", endpoint=url, text_queries=(), toxicity_filter=False)
        monkeypatch.setenv(endpoint.KEY_VARIABLE, "wrong")
        with pytest.raises(SearchfitError, match="401"):
            check_models(settings)
        monkeypatch.setenv(endpoint.KEY_VARIABLE, "test-key")
        check_models(settings)
        table = untitled(["Yeast makes dough rise.", "Bread needs a hot oven."])
        pairs = generate_pairs(table, settings, ComputeSettings(), tmp_path / "work")
    assert len(pairs.queries) == 4
    assert list(pairs.kept()["query"]) == ["how does yeast raise dough", "best oven for bread"]
    assert "127.0.0.1" not in json.dumps(pairs.manifest)
