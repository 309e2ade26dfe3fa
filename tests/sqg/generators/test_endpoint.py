import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

import searchfit
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from sqg.generation.purchase import MOST_FRUITLESS, Purchase
from sqg.generators import chat
from sqg.generators.prompts import named_examples
from sqg.generators.settings import GenerateSettings
from tests import llama_server
from tests.tiny_generators import serving, untitled


def completion(content, finish="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish}]}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Gives the `replies` in turn (None drops the connection), then whatever `answer` says."""
    state = SimpleNamespace(requests=[], replies=[], answer=lambda prompt: completion("1. fine"))
    state.check, state.real_check = lambda client: None, chat.ChatClient.check

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = body["messages"][0]["content"]
            state.requests.append(
                SimpleNamespace(path=self.path, headers=self.headers, prompt=prompt, body=body)
            )
            if reply := state.replies.pop(0) if state.replies else state.answer(prompt):
                self.send_response(reply[0])
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(reply[1]).encode())

    def ask(passages, one_document=False, **changes):
        """Each passage's stored queries, or None. Every call uses the same folder."""
        settings = GenerateSettings(**{"generator": "served", "endpoint": f"{url}/v1/", **changes})
        purchase = Purchase(settings, "en", named_examples(settings), 0, tmp_path)
        table = untitled(passages).assign(**{"doc_id": "d"} if one_document else {})
        purchase.make(sorted(purchase.requests(table)), len(passages))
        return list(map(Purchase(settings, "en", named_examples(settings), 0, tmp_path).store.get, passages))

    monkeypatch.setattr(chat, "RETRY", chat.RETRY.new(backoff_factor=0))
    monkeypatch.setattr(chat.ChatClient, "check", lambda self: state.check(self))
    with serving(Handler) as url:
        state.ask, state.url = ask, url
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
    server.replies = [(429, "slow down"), None, (503, "loading"), (529, "overloaded")]
    assert server.ask(["tide"]) == [["fine"]]
    assert [request.path for request in server.requests] == ["/v1/chat/completions"] * 5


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


def test_one_rejected_passage_is_reported_and_many_in_a_row_are_an_error_and_not_stored(server, caplog):
    server.answer = lambda prompt: (400, "filtered") if "grim" in prompt else completion("fine")
    assert server.ask(["grim", "tide"]) == [[], ["fine"]]
    assert "'grim'" in caplog.text
    many, server.requests = [f"grim {n}" for n in range(100)], []
    with pytest.raises(SearchfitError, match=r"in a row gave no query.*filtered"):
        server.ask(many, endpoint_concurrency=1)
    assert len({request.prompt for request in server.requests}) == MOST_FRUITLESS
    server.answer = lambda prompt: completion("fine")
    assert server.ask(many[:2]) == [["fine"]] * 2


def test_the_last_passages_are_not_stored_as_refused_when_credit_runs_out(server):
    server.check, server.replies = server.real_check, [completion("Hi"), completion("one")]
    server.answer = lambda prompt: (400, "no credit")
    with pytest.raises(SearchfitError, match="no credit"):
        server.ask(["a", "b"], endpoint_concurrency=1)
    server.answer = lambda prompt: completion("two")
    assert server.ask(["a", "b"]) == [["one"], ["two"]]


@pytest.mark.parametrize(
    "reply",
    [
        "[1]\nhull paint\n[2]\n1. tall mast\n2. mast height",
        "Sure:\n**Passage 1:**\n- hull paint\n\n### Passage 2\n- tall mast\n- mast height\n[7]\nstray",
        "[2] tall mast\n[1] hull paint\n[2] mast height",
        "1.\nhull paint\n2.\ntall mast\nmast height",
        "1. tall mast\n2. hull paint\n3. mast height",
    ],
)
def test_one_request_answers_several_passages_of_a_document(server, reply):
    server.replies = [completion(reply)]
    found = server.ask(["the hull", "the mast", "copyright"], one_document=True)
    assert found == [["hull paint"], ["tall mast", "mast height"], []]
    assert "[1] the hull\n\n[2] the mast" in server.requests[0].prompt
    assert len(server.requests) == 1


def test_passages_that_a_reply_did_not_reach_or_a_server_refused_together_are_asked_again(server):
    server.replies = [completion("[1]\nhull paint\n[2]\ntall m", "length")]
    server.answer = lambda prompt: (413, "too long") if "[2]" in prompt else completion("fine")
    found = server.ask(["the hull", "the mast", "the keel"], one_document=True)
    assert found == [["hull paint"], ["fine"], ["fine"]]
    assert sum("the hull" in request.prompt for request in server.requests) == 1


def test_a_line_that_was_cut_short_and_extra_queries_go(server):
    server.replies = [completion("one\ntwo\nthr", "length"), completion("a1\na2\na3\na4"), completion(None)]
    found = server.ask(["a", "b", "c"], queries_per_passage=3, endpoint_concurrency=1)
    assert found == [["one", "two"], ["a1", "a2", "a3"], []]


def refusal(message):
    return 400, {"error": {"message": message, "type": "invalid_request_error"}}


def gpt_5(body, efforts=("minimal", "low"), reasoning=0):
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if body.get("temperature", 1) != 1:
        return refusal("Unsupported value: 'temperature' does not support 0.7 with this model.")
    if "top_p" in body:
        return refusal("Unsupported parameter: 'top_p' is not supported with this model.")
    if body["reasoning_effort"] not in efforts:
        return refusal("Unsupported value: 'reasoning_effort' does not support that with this model.")
    if body["max_completion_tokens"] < reasoning:
        return refusal("Could not finish the message because max_tokens or model output limit was reached.")
    return completion("fine")


def o3(body):
    return gpt_5(body, efforts=["low"], reasoning=1000)


def gpt_4o(body):
    unknown = "reasoning_effort" in body
    return refusal("Unrecognized request argument: reasoning_effort") if unknown else completion("fine")


def gemini(body):
    if "seed" in body:
        return 400, [refusal('Invalid JSON payload received. Unknown name "seed": Cannot find field.')[1]]
    return (
        refusal("This model only works in thinking mode.")
        if body["reasoning_effort"] == "none"
        else completion("fine")
    )


def ollama(body):
    return completion("fine") if body.get("reasoning_effort") == "none" else completion("", "length")


def always_reasoning(body):
    return completion("fine") if body["max_tokens"] > 1000 else completion(None, "length")


def template_opens_the_reasoning(body):
    thought = "Okay, the user wants queries.\n1. maybe tides\nOr the moon"
    return (
        completion(f"{thought}\n</think>\nfine")
        if body["max_tokens"] > 1000
        else completion(thought, "length")
    )


def content_in_parts(body):
    return completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "fine"}])


def names_nothing(body):
    return refusal("Bad request") if "seed" in body or "reasoning_effort" in body else completion("fine")


@pytest.mark.parametrize(
    "model",
    [
        gpt_5,
        o3,
        gpt_4o,
        gemini,
        ollama,
        always_reasoning,
        template_opens_the_reasoning,
        content_in_parts,
        names_nothing,
    ],
)
def test_each_service_gives_its_queries_and_its_ways_are_learnt_once(server, model):
    server.answer = lambda prompt: model(server.requests[-1].body)
    server.check = server.real_check
    found = server.ask(["a", "b", "c"], prompt="{passage}", sampling_temperature=0.7, endpoint_concurrency=1)
    assert found == [["fine"]] * 3
    assert [request.prompt for request in server.requests[-3:]] == ["a", "b", "c"]


def test_a_rejected_passage_that_names_a_parameter_changes_nothing(server):
    server.answer = lambda prompt: refusal(f"Filtered: {prompt}") if "grim" in prompt else completion("fine")
    server.ask(["tide", "grim seed temperature", "keel"], prompt="{passage}", endpoint_concurrency=1)
    assert server.requests[-1].body.keys() == server.requests[0].body.keys()


@pytest.fixture
def queries(server):
    """A function that generates for three passages, in the same folder each time."""
    return lambda: [
        one for found in server.ask(["tide", "keel", "mast"], prompt="{passage}") for one in found or ()
    ]


def test_a_reply_that_reasoning_used_up_is_not_stored_as_done(server, queries):
    server.answer = lambda prompt: completion("", "length")
    with pytest.raises(SearchfitError, match="ran out of tokens"):
        queries()
    server.answer = lambda prompt: completion("", "length") if prompt == "keel" else completion(prompt)
    assert queries() == ["tide", "mast"]
    server.answer, server.requests = completion, []
    assert queries() == ["tide", "keel", "mast"]
    assert len(server.requests) == 1


def test_a_fault_inside_a_200_costs_one_passage_and_is_not_stored_as_done(server, queries, caplog):
    fault = 200, {"error": {"message": "upstream is down"}, "choices": None}
    server.answer = lambda prompt: fault
    with pytest.raises(SearchfitError, match="upstream is down"):
        queries()
    server.answer = lambda prompt: fault if prompt == "keel" else completion(prompt)
    assert queries() == ["tide", "mast"]
    assert "'keel'" in caplog.text
    server.answer = completion
    assert queries() == ["tide", "keel", "mast"]


def test_requests_are_spaced_to_the_rate(server, monkeypatch):
    waits = []
    monkeypatch.setattr(chat, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits)))
    server.ask(["a", "b", "c"], endpoint_requests_per_minute=30)
    assert waits == [0, 2, 2]


def test_the_prompt_carries_examples_and_language_and_no_other_key_is_sent(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another service")
    monkeypatch.delenv(chat.KEY_VARIABLE, raising=False)
    (tmp_path / "real.txt").write_text("kiel {passage} reparieren\n")
    server.ask(["uses {count} braces"], example_queries=tmp_path / "real.txt", language="German")
    (request,) = server.requests
    for part in ("uses {count} braces", "kiel {passage} reparieren", "Write 4 ", "in German"):
        assert part in request.prompt
    assert "Authorization" not in request.headers


def test_a_real_llama_cpp_server(tmp_path, monkeypatch):
    if not llama_server.executable() and not os.environ.get("CI"):
        pytest.skip("llama.cpp is not set up: run python -m tests.llama_server")
    with llama_server.running(tmp_path, key="test-key") as url:
        settings = {"generator": "tiny", "endpoint": url, "text_queries": (), "toxicity_filter": False}
        corpus, out = ["Yeast makes dough rise.", "Bread needs a hot oven."], tmp_path / "run"
        monkeypatch.setenv(chat.KEY_VARIABLE, "wrong")
        with pytest.raises(SearchfitError, match="401"):
            searchfit.generate(corpus, out, **settings)
        monkeypatch.setenv(chat.KEY_VARIABLE, "test-key")
        pairs = load_pairs(searchfit.generate(corpus, out, **settings).path)
    assert list(pairs.kept()["query"]) == ["how does yeast raise dough", "best oven for bread"] * 2
    assert "127.0.0.1" not in json.dumps(pairs.manifest)
