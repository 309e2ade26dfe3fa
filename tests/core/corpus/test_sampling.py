from hypothesis import given
from hypothesis import strategies as st

from searchfit_core.corpus.sampling import varied_sample

TEXTS = st.lists(st.lists(st.sampled_from(["oven", "tide", "comet", "x", "7"])).map(" ".join), max_size=30)


@given(TEXTS, TEXTS, st.integers(1, 20))
def test_a_sample_only_gains_from_more_room_and_takes_only_new_texts_from_growth(texts, more, n):
    chosen = varied_sample(texts, n, 0)
    assert len(set(chosen)) == min(n, len(texts))
    assert set(chosen) <= set(varied_sample(texts, n + 1, 0))
    assert {index for index in varied_sample(texts + more, n, 0) if index < len(texts)} <= set(chosen)


def test_small_subjects_get_more_than_their_share():
    texts = [f"invoices {n}" for n in range(900)] + [f"subject{n % 20} {n}" for n in range(100)]
    chosen = varied_sample(texts, 50, 0)
    assert 15 < sum(index >= 900 for index in chosen) < 45
    assert chosen != varied_sample(texts, 50, 1)


def test_copies_come_last():
    assert varied_sample(["the same"] * 50 + ["another"], 2, 0) == [0, 50]


def test_in_a_large_corpus_a_random_choice_competes_and_copies_do_not_crowd_it(monkeypatch):
    monkeypatch.setattr("searchfit_core.corpus.sampling.MOST_COMPARED", 40)
    texts = ["the same"] * 500 + [f"subject{n % 20} {n}" for n in range(100)]
    chosen = {texts[row] for row in varied_sample(texts, 30, 0)}
    assert len(chosen) == 30
    assert chosen == {texts[::-1][row] for row in varied_sample(texts[::-1], 30, 0)}
