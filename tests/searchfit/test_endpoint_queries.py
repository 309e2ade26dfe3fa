"""What is asked of an endpoint, in a run and for later documents, and that nothing is asked twice."""

import json
import logging
import re
import shutil
from types import SimpleNamespace

import pytest

import searchfit
from searchfit import SearchfitError
from searchfit.options import Options
from searchfit.run_folder import RunFolder
from searchfit.stages import generation
from searchfit.stages.sources import RealQueries
from searchfit_core.corpus.corpus import read_corpus
from sqg.generators.local import LocalGenerator
from sqg.generators.settings import GenerateSettings, LaterQuerySettings
from tests.cluster.web import Reply, serving
from tests.tiny_generators import own_cache, save_classifier, save_gpt2  # noqa: F401


def documents(numbers):
    return [{"id": f"d{n}", "text": f"All about item{n} and its care."} for n in numbers]


@pytest.fixture
def served(tmp_path):
    """An endpoint that names the items in each passage. It fails once it has `paid` for `credit` items."""
    state = SimpleNamespace(prompts=[], paid=[], credit=10**6, folder=RunFolder(tmp_path / "run"))

    def answer(call):
        prompt = json.loads(call.body)["messages"][0]["content"]
        if len(state.paid) >= state.credit:
            return Reply.error(402, "Payment required")
        shown = prompt.partition("<document>")[2].partition("</document>")[0]
        state.prompts += [prompt] if shown else []
        state.paid += re.findall(r"item\d+", shown)
        lines = (
            f"[{one}]" if one.isdigit() else f"buy {one}" for one in re.findall(r"(?<=\[)\d|item\d+", shown)
        )
        return Reply.of({"choices": [{"message": {"content": "\n".join(lines) or "Hi"}}]})

    def generate(corpus, **changes):
        queries = searchfit.generate(corpus, state.folder.path, **state.settings | changes).queries()
        return list(queries["query"])

    def later(corpus, **given):
        options = Options([LaterQuerySettings], given)
        return generation.later_queries(state.folder, read_corpus(corpus).passages, options)

    with serving(answer) as url:
        state.settings = {
            "endpoint": url,
            "generator": "served",
            "toxicity_filter": False,
            "text_queries": (),
        }
        state.generate, state.later, state.url = generate, later, url
        yield state


def rows(table):
    return sorted(zip(table["passage_id"], table["query"], strict=True))


def test_the_whole_corpus_is_asked_about_after_its_cost_is_stated(served, caplog):
    caplog.set_level(logging.INFO)
    assert served.generate(documents(range(410))) == [f"buy item{n}" for n in range(410)]
    tokens = int(
        re.search(r"410 passages take 410 requests and about ([\d,]+)", caplog.text)[1].replace(",", "")
    )
    assert 1 < tokens / (sum(map(len, served.prompts)) / 4) < 1.6


def test_no_passage_is_paid_for_twice(served):
    served.credit = 3
    with pytest.raises(SearchfitError, match="402"):
        served.generate(documents(range(12)), generator_passages=6)
    (store,) = served.folder.cache.rglob("endpoint-*.jsonl")
    store.write_text(store.read_text() + '\n{"cut off by a ki')
    served.credit = 100
    assert len(served.generate(documents(range(12)), generator_passages=8, endpoint_concurrency=1)) == 8
    served.generate(documents(range(15)), endpoint=served.url + "/v1")
    shutil.rmtree(served.folder.cache)
    assert len(served.generate(documents(reversed(range(16))))) == 16
    assert sorted(served.paid) == sorted(f"item{n}" for n in range(16))


def test_a_request_holds_one_document_and_only_its_changed_passages(served):
    def book(*items):
        return {"id": f"b{items[0]}", "text": " ".join(f"Item item{n} is {'very ' * 26}good." for n in items)}

    cut = {"passage_tokens": 30, "passage_overlap": 0}
    assert served.generate([book(1, 2, 3), book(4, 5)], **cut) == [f"buy item{n}" for n in range(1, 6)]
    assert sorted(len(re.findall(r"item\d", prompt)) for prompt in served.prompts) == [2, 3]
    served.paid.clear()
    assert len(served.generate([book(1, 7, 3), book(4, 5)], **cut)) == 5
    assert served.paid == ["item7"]


def test_a_large_job_needs_agreement_and_the_cap_that_is_offered_does_not(served, monkeypatch):
    monkeypatch.setattr("searchfit.stages.endpoint.ASK_ABOVE_TOKENS", 2000)
    with pytest.raises(SearchfitError, match=r"30 requests.*--yes") as refused:
        served.generate(documents(range(30)))
    assert not served.paid
    cap = int(re.search(r"--generator-passages (\d+)", str(refused.value))[1])
    assert len(served.generate(documents(range(30)), generator_passages=cap)) == cap > 5
    assert len(served.generate(documents(range(30)), yes=True)) == 30
    assert "yes" not in served.folder.last_settings("generate")


def test_the_trained_half_of_a_log_sets_the_style_and_the_order_and_a_new_log_costs_nothing(served):
    from finetune.training.holdout import split_log

    seen, unseen = split_log([f"item{n} manual" for n in range(12)])
    mail = split_log([f"someone{n}@example.com" for n in range(9)])[0]
    corpus, options = read_corpus(documents(range(40))), served.settings | {"generator_passages": 1}
    for log in ((*seen, *unseen, *mail), seen[-1:]):
        real = RealQueries(log=log, counts={seen[-1]: 9, unseen[0]: 99})
        generation.generate(corpus, served.folder, Options([GenerateSettings], options), real)
    assert served.paid == seen[-1].split()[:1]
    assert [query for query in (*seen, *unseen, *mail) if query in served.prompts[0]] == list(seen)


def test_later_documents_pay_only_for_new_text(served):
    served.generate(documents(range(3)))
    served.paid.clear()
    corpus = [*documents([0, 5]), {"id": "d1", "text": "Now item9."}]
    later = served.later(corpus)
    assert (later.cost.passages, later.cost.requests, served.paid) == (2, 2, [])
    expected = [("d0", "buy item0"), ("d1", "buy item9"), ("d5", "buy item5")]
    assert rows(later.get()) == expected
    served.credit = 0
    assert not served.later(corpus).cost
    assert rows(served.later(corpus).get()) == expected


def test_later_queries_keep_the_runs_cap_and_need_the_whole_address(served):
    address = f"{served.url}/secret/v1"
    served.generate(documents(range(5)), generator_passages=2, endpoint=address)
    assert len(served.later(documents(range(5))).get()) == 2
    with pytest.raises(SearchfitError, match="whole address"):
        served.later(documents(range(6))).get()
    assert served.later(documents(range(6)), endpoint=address).cost.passages == 4
    assert len(served.later(documents(range(6)), endpoint=address, generator_passages=1).get()) == 3


def test_a_files_queries_are_filtered_kept_for_their_text_and_not_given_to_new_text(served, tmp_path):
    filters = {"toxicity_model": save_classifier(tmp_path / "toxicity"), "toxic_cutoff": 1}
    searchfit.generate(documents([0, 1]), served.folder.path, synthetic_queries=[("d0", "old")], **filters)
    given = [("d2", "new"), ("d2", "spam " * 99), ("d8", "unknown")]
    assert rows(served.later(documents([0, 2]), synthetic_queries=given).get()) == [
        ("d0", "old"),
        ("d2", "new"),
    ]
    assert rows(served.later([*documents([2]), {"id": "d0", "text": "Rewritten."}]).get()) == [("d2", "new")]
    assert rows(served.later(documents([3]), endpoint=served.url, generator="served").get()) == [
        ("d3", "buy item3")
    ]
    filters["toxic_cutoff"] = 0
    searchfit.generate(documents([0, 1]), served.folder.path, synthetic_queries=[("d0", "old")], **filters)
    assert served.later(documents([0, 2, 3])).get().empty


def test_a_taught_generator_writes_only_for_passages_without_paid_queries(served, tmp_path, monkeypatch):
    paid = served.generate(documents(range(6)), generator_passages=2)
    asked, write = [], LocalGenerator.__call__
    monkeypatch.setattr(
        LocalGenerator, "__call__", lambda self, texts: asked.extend(texts) or write(self, texts)
    )
    settings = {
        "generator": save_gpt2(tmp_path / "gpt2"),
        "query_tokens": 3,
        "toxicity_filter": False,
        "text_queries": (),
    }
    made = searchfit.generate(
        documents(range(6)), tmp_path / "all", synthetic_queries=served.folder.path, **settings
    )
    assert set(paid) < set(made.queries()["query"])
    assert (made.passages_without_queries, len(asked)) == (0, 4)
    served.folder = RunFolder(tmp_path / "all")
    assert set(served.later(documents([0, 9])).get()["passage_id"]) == {"d0", "d9"}
    assert len(asked) == 5
