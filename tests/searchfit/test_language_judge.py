"""The language model as the judge, against a mock whose grades follow a rule."""

import json
import logging
import re
from contextlib import contextmanager

import pandas as pd
import pytest

import searchfit
from finetune.training.record import Training
from searchfit.evaluation.query_sets import sound_questions
from tests import tiny
from tests.cluster.web import Reply, serving

LOG = list(dict.fromkeys(" ".join(one["title"].split()[3:]) for one in tiny.documents()))[:20]


def by_first_word(query, passages):
    return "\n".join(f"**{n}**: {3 * (query.split()[0] in text)}" for n, text in enumerate(passages, 1))


@contextmanager
def endpoint(answer=by_first_word):
    """Yield the settings that name it, and the query and passages of each request."""
    asked = []

    def respond(call):
        prompt = call.json()["messages"][0]["content"]
        query, *passages = map(json.loads, re.findall(r'^(?:Query|\d+): (".*")$', prompt, re.M) or ['""'])
        asked.append((query, passages))
        return Reply.of({"choices": [{"message": {"content": answer(query, passages)}}]})

    with serving(respond) as url:
        yield {"endpoint": f"{url}/v1", "generator": "large"}, asked


def test_it_judges_real_queries_says_the_cost_first_and_pays_for_no_pair_twice(run, caplog):
    log = [*LOG, *[LOG[0]] * 4, "zzkjh vbnmq"]
    with endpoint() as (settings, asked), caplog.at_level(logging.INFO, "searchfit"):
        report = searchfit.evaluate(run, queries=log, **settings)
        assert f"take {len(asked)} requests" in caplog.text
        searchfit.evaluate(run, queries=[*log, "yeast and flour"], **settings)
    pairs = [(query, text) for query, passages in asked for text in passages]
    assert len(pairs) == len(set(pairs))
    assert (report.graded_by, report.judged_by) == ("language model", "synthetic")
    assert report.comparison["count"] == len(LOG)  # Nothing answers the nonsense.
    assert all(words in report.basis for words in ("model-labelled", "large", "20 real queries", "weighted"))
    stored = json.loads((run / "judged-queries.json").read_text())
    assert sorted(stored["weights"][key] for key in stored["queries"]) == [1] * 20 + [5]
    assert {grade for own in stored["qrels"].values() for grade in own.values()} == {0, 3}
    assert searchfit.evaluate(run).graded_by == "language model"


@pytest.mark.parametrize("reply", ["What is yeast?\nHow do tides work?", "1: 3", "1: 3\n1: 0\n2: 7"])
def test_replies_that_are_not_grades_stop_the_spending_and_are_no_evidence(
    run, monkeypatch, tiny_reranker, reply
):
    monkeypatch.setattr("searchfit.evaluation.judge.ENGLISH_JUDGE", str(tiny_reranker))
    with endpoint(lambda _, passages: reply * (len(passages) > 1)) as (settings, asked):
        report = searchfit.evaluate(run, queries=LOG, **settings)
    assert len(asked) < len(LOG)
    assert report.graded_by == "small judge"
    assert "did not answer with grades" in report.warnings[0]


def test_with_no_real_or_good_queries_no_judge_runs_and_no_gain_is_claimed(run, monkeypatch):
    monkeypatch.setattr("searchfit.evaluation.measuring.SmallJudge", None)
    with endpoint() as (settings, asked):
        report = searchfit.evaluate(run, **settings)
    assert (asked, report.graded_by, report.comparison, report.verdict) == ([], None, None, "same")
    assert "safe default" in report.recommendation
    assert not re.search(r"\d\.\d", report.recommendation + report.basis)


def test_poor_questions_and_those_in_another_language_are_no_evidence():
    pairs = tiny.pairs(4)
    texts = [
        "Warum geht der Teig mit Hefe nicht richtig auf?",
        "Why does my dough not rise with yeast?",
        "yeast",
    ]
    pairs.queries.loc[:2, ["query", "kind"]] = pd.DataFrame({"query": texts, "kind": "question"})
    training = Training("", "", 0, held_out=["d0"], toxic_cutoff=None, lexical=False, curves={})
    assert sorted(sound_questions(pairs, training, are_good=True).queries.values()) == texts[1:]
    assert not sound_questions(pairs, training, are_good=False)
