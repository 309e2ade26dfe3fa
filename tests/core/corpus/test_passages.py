import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchfit_core.corpus.passages import passage_spans
from searchfit_core.corpus.words import WORD, most_words, word_starts, words

# Where the StandardTokenizer of Lucene 10.3.2 (OpenSearch 3.5.0) starts each word, in code points.
LUCENE = [
    json.loads(line) for line in Path(__file__).with_name("lucene_words.jsonl").read_bytes().splitlines()
]

TEXTS = st.text() | st.lists(
    st.sampled_from([*"ab1 ._'\n中カภ😀\u200d\u0301", "x" * 300, "𝐀" * 130, "_" * 300]), max_size=40
).map("".join)


def split(text, tokens, overlap):
    return [text[start:end] for start, end in passage_spans(text, tokens, overlap)]


@pytest.mark.parametrize("case", LUCENE, ids=range(len(LUCENE)))
def test_words_start_where_lucene_starts_them(case):
    assert word_starts(case["text"]) == case["starts"]


@pytest.mark.parametrize(
    ("text", "tokens", "overlap", "expected"),
    [
        ("(a b c) ", 3, 0.5, ["(a b c) "]),
        ("(a b, c d.)", 2, 0, ["(a b, ", "c d.)"]),
        ("a b c d e f g", 4, 0.5, ["a b c d ", "c d e f ", "e f g"]),
        ("a b c d e", 4, 0.2, ["a b c d ", "e"]),
        ("東京へ行く", 3, 0, ["東京へ", "行く"]),
        ("x" * 600, 2, 0, ["x" * 510, "x" * 90]),
        ("?!", 5, 0, []),
        ("_" * 100_000, 5, 0, []),
    ],
    ids=range(8),
)
def test_passages_keep_the_signs_between_words_and_round_the_overlap_down(text, tokens, overlap, expected):
    assert split(text, tokens, overlap) == expected


@given(TEXTS)
def test_the_quick_way_to_words_finds_the_tokenizers_own(text):
    assert words(text) == WORD.findall(text.lower())


def test_words_are_those_of_the_standard_analyzer():
    assert words("Can't fit a TN-200, v1.5 東京") == ["can't", "fit", "a", "tn", "200", "v1.5", "東", "京"]


@given(TEXTS)
def test_the_quick_count_is_never_too_low(text):
    assert most_words(text) >= len(word_starts(text))


@given(TEXTS.map("a {}".format), st.integers(1, 12), st.floats(0, 0.5))
def test_passages_cover_the_text_and_all_but_the_last_are_full(text, tokens, overlap):
    spans, starts = passage_spans(text, tokens, overlap), word_starts(text)
    counts = [sum(start <= word < end for word in starts) for start, end in spans]
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(before[0] < after[0] <= before[1] < after[1] for before, after in pairwise(spans))
    assert set(counts[:-1]) <= {tokens}
    assert 0 < counts[-1] <= tokens
