"""Which graded queries count, for how much, and whether the interval then holds."""

import numpy as np
import pytest

from benchmarks import review_interval
from searchfit.review.grades import Grade, GradeBook
from searchfit.review.sampling import difference, grading_order, thinned, weights

QUERIES = [f"query {number}" for number in range(200)]


def book_of(count):
    """Every fourth query is a tie, and `count` of the others are graded in their turn."""
    differences = {query: number % 4 / 3 for number, query in enumerate(QUERIES)}
    book = GradeBook(order=grading_order(dict.fromkeys(QUERIES, 2), differences), real=True)
    differing = [one.query for one in book.order if differences[one.query]]
    book.finished = [query for query in QUERIES if not differences[query]]
    for query in differing[:count]:
        finish(book, query)
    return book, differing


def finish(book, query):
    book.grades[query] = {"a": Grade(0, "the tent")}
    book.finished.append(query)


def by_text(graded):
    return {text: graded.weights[key] for key, text in graded.queries.items()}


def test_hits_differ_more_the_higher_they_change():
    same, low, high, wholly = (
        difference(list("abcdex"), list(one)) for one in ("abcdey", "abcdz", "zbcde", "vwxyz")
    )
    assert 0 == same < low < high < wholly == pytest.approx(1)


def test_frequent_and_differing_queries_come_first_and_the_weights_undo_that():
    totals, early = [], []
    for trial in range(200):
        texts = [f"{trial} {number}" for number in range(100)]
        differences = {text: 1 if number % 2 else 0.1 for number, text in enumerate(texts)}
        frequencies = thinned(dict.fromkeys(texts, 1) | {texts[0]: 200}, 60)
        found = weights(grading_order(frequencies, differences), 20)
        assert found.pop(texts[0]) == 200
        early += [differences[text] == 1 for text in found]
        totals.append(
            [sum(one for text, one in found.items() if differences[text] == size) for size in (1, 0.1)]
        )
    assert np.mean(early) > 0.7
    assert np.mean(totals, axis=0) == pytest.approx([50, 49], rel=0.1)


def test_the_interval_holds_where_an_uncorrected_one_does_not():
    found = review_interval.at_size(review_interval.make_world(1), 30, trials=150)
    assert found["holds"] >= 0.92
    assert found["plain holds"] < 0.85


def test_a_query_that_was_picked_out_counts_only_beside_a_sample_and_only_for_itself():
    for count in (0, 12):
        book, differing = book_of(count)
        for query in (differing[-1], "typed"):
            finish(book, query)
            book.chosen.append(query)
        found = by_text(book.graded())
        assert (found["typed"], found.get(differing[-1])) == (1, 2 if count else None)
        assert book.graded().drawn == bool(count)


def test_ties_count_only_beside_enough_graded_queries_and_skipped_ones_never():
    assert book_of(0)[0].graded() is None
    few, (book, differing) = book_of(9)[0].graded(), book_of(12)
    assert len(few.queries) == few.count == 9
    book.skipped.append(differing[0])
    assert len(book.graded().queries) > book.graded().count == 11
    assert differing[0] not in by_text(book.graded())


def test_a_grade_is_dropped_when_its_id_goes_to_another_document():
    book, _ = book_of(3)
    assert [book.without_stale(now).graded().count for now in ({}, {"a": "the tent"})] == [3, 3]
    assert book.without_stale({"a": "a kettle"}).graded() is None
