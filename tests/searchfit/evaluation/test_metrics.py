import math
import random

import pytest

from searchfit.evaluation.metrics import per_query


@pytest.mark.parametrize(
    ("measure", "depth", "theirs"),
    [
        ("ndcg", 10, "ndcg_cut.10"),
        ("recall", 10, "recall.10"),
        ("recall", 3, "recall.3"),
        ("mrr", 40, "recip_rank"),
    ],
)
def test_whole_grades_score_as_in_trec_eval(measure, depth, theirs):
    pytrec_eval = pytest.importorskip("pytrec_eval", reason="It has no wheel for some platforms")
    rng, ids = random.Random(0), [f"d{number}" for number in range(40)]
    qrels = {
        f"q{n}": {key: rng.randint(0, 3) for key in rng.sample(ids, rng.randint(1, 25))} for n in range(200)
    }
    run = {
        query: {key: -float(n) for n, key in enumerate(rng.sample(ids, rng.randint(1, 30)))}
        for query in qrels
    }
    found = pytrec_eval.RelevanceEvaluator(qrels, {theirs}).evaluate(run)
    expected = {query: scores[theirs.replace(".", "_")] for query, scores in found.items()}
    assert per_query(run, qrels, measure, depth).to_dict() == pytest.approx(expected)


def test_a_fractional_grade_is_its_own_gain_and_counts_as_relevant():
    run, qrels = {"q": {"low": 2.0, "high": 1.0}}, {"q": {"high": 2.5, "low": 0.5}, "unanswered": {"high": 1}}
    ndcg = (0.5 + 2.5 / math.log2(3)) / (2.5 + 0.5 / math.log2(3))
    assert per_query(run, qrels).tolist() == pytest.approx([ndcg, 0])
    assert per_query(run, qrels, "mrr")["q"] == per_query(run, qrels, "recall")["q"] == 1
