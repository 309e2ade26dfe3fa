"""What character n-grams find that words do not."""

import pytest

from searchfit_core.pairs import Pairs
from searchfit_core.search.log_sum import add_up
from searchfit_core.search.ranking import Collection
from searchfit_core.search.system import SearchSystem

TEXTS = [
    "Bosch dishwasher with three racks",
    "Panasonic KX-TS108W corded phone",
    "Garmin 010-10704-00 friction mount",
    "Kraftfahrzeugmechatronikerin in der Werkstatt",
    "東京都の天気予報です",
    "The content of a different patent",
]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("dishwsher", ["0"]),
        ("dishw", ["0"]),
        ("KXTS108W", ["1"]),
        ("kx-ts108", ["1"]),
        ("0101070400", ["2"]),
        ("Mechatroniker", ["3"]),
        ("天気予報", ["4"]),
        ("tent", []),
        ("qzxv plorbent", []),
        ("?", []),
    ],
)
def test_a_hit_has_most_of_the_querys_ngrams(query, found):
    collection = Collection(Pairs.of_texts(TEXTS).passages)
    assert list(collection.by_keywords([query], ngrams=True)[0]) == found


def test_a_document_that_is_no_hit_still_has_a_score():
    collection = Collection(Pairs.of_texts(TEXTS).passages)
    assert list(collection.keyword_scores(["tent"], [["0", "5"]], ngrams=True)[0]) == ["5"]


def test_a_document_with_nearly_all_of_the_ngrams_scores_half_as_much_again():
    collection = Collection(Pairs.of_texts(["steel kettles", "kettle", "lamp"]).passages)
    plain, boosted = (
        collection.keyword_scores(["steel kettle"], [["0", "1"]], ngrams=True, boost_close=one)[0]
        for one in (False, True)
    )
    assert boosted == pytest.approx({"0": 1.5 * plain["0"], "1": plain["1"]})


def test_generated_queries_are_searched_with_their_document():
    collection = Collection(Pairs.of_texts(TEXTS).passages)
    assert collection.by_keywords(["landline"], ngrams=True) == [{}]
    expanded = collection.expanded({TEXTS[1]: ["landline for the desk"]})
    assert list(expanded.by_keywords(["landline"], ngrams=True)[0]) == ["1"]


@pytest.mark.parametrize(("words", "factor"), [(1, 1.5), (4, 1), (5, 0.8), (20, 0.6)])
def test_ngrams_count_for_more_in_a_short_search(words, factor):
    found = {"tuned": {}, "bm25": {}, "ngrams": {"a": 20.0}}
    ranking = add_up(SearchSystem.with_ngrams("tuned", 0.6), " ".join(["tent"] * words), found, None, 10)
    assert ranking.scores == pytest.approx({"a": 0.4 * factor})


def test_the_model_only_breaks_ties_for_a_code():
    found = {"tuned": {"alike": 0.9, "named": 0.3}, "bm25": {}, "ngrams": {"alike": 14.0, "named": 24.0}}
    system = SearchSystem.with_ngrams("tuned", 0.6)
    assert list(add_up(system, "TN-200", found, None, 10).scores) == ["named", "alike"]
    assert list(add_up(system, "tent", found, None, 10).scores) == ["alike", "named"]
