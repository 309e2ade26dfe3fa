import dataclasses
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError


def read(source, **settings):
    return read_corpus(source, CorpusSettings(**settings))


def test_blank_and_missing_text_is_counted_and_the_rest_is_kept():
    corpus = read(
        [
            {"_id": "empty", "text": ""},
            {"_id": "space", "text": " "},
            {"_id": "null", "text": None},
            {"_id": "missing"},
            {"_id": "title", "title": "A title"},
            {"_id": "list", "text": ["one", "", None, " two "]},
            {"_id": "signs", "text": "?!"},
        ]
    )
    summary = json.loads(json.dumps(dataclasses.asdict(corpus.summary)))
    assert corpus.passages[["id", "text"]].values.tolist() == [["title", "A title"], ["list", "one two"]]
    assert summary["skipped"] == [
        {"reason": "no text", "count": 4, "examples": ["item 1", "item 2", "item 3"]},
        {"reason": "no words, only signs", "count": 1, "examples": ["item 7"]},
    ]
    assert summary["notes"] == [{"reason": "a title and no text", "count": 1, "examples": ["item 5"]}]
    assert (summary["rows"], summary["documents"]) == (7, 2)
    assert summary["fields_found"] == {"_id": 7, "text": 2, "title": 1}


def test_ids_stay_the_text_that_they_were():
    ids = [3, "007", "NA", "a\tb", " c", 2**70, "3.0", 0]
    corpus = read([{"id": key, "text": "words"} for key in ids])
    assert corpus.passages["id"].tolist() == [str(key) for key in ids]


def test_a_gap_in_a_column_of_numbers_does_not_change_the_other_ids():
    corpus = read(pd.DataFrame({"id": [3, None], "text": ["one", "two"]}))
    assert corpus.passages["id"].tolist() == ["3", "row-1"]
    assert corpus.summary.notes[0].count == 1


@pytest.mark.parametrize("second", [3, "3"])
def test_a_clash_of_ids_names_both_rows(second):
    with pytest.raises(SearchfitError, match="'3' is repeated: item 1 and item 2"):
        read([{"id": 3, "text": "one"}, {"id": second, "text": "two"}])


def test_a_row_given_twice_is_kept_once_and_counted():
    summary = read([{"id": 3, "text": "one"}] * 2).summary
    assert (summary.documents, summary.skipped[0].count) == (1, 1)


@pytest.mark.parametrize(
    ("record", "settings", "title", "text"),
    [
        ({"body": "b", "url": "u", "Title": "T"}, {}, "T", "T b"),
        ({"title": "Same", "text": "Same again"}, {}, "Same", "Same again"),
        ({"title": "Cat", "text": "Cattle graze"}, {}, "Cat", "Cat Cattle graze"),
        ({"question": "Q", "answer": "a"}, {}, "Q", "Q a"),
        ({"question": "Q"}, {}, "", "Q"),
        ({"Inhalt": "i", "Jahr": 1999, "vector": [0.5] * 99}, {}, "", "i"),
        ({"author": {"name": "N"}, "text": "t"}, {}, "", "t"),
        ({"title": "T", "a": "x", "b": "y"}, {"fields": ("B", "a")}, "", "y x"),
        ({"title": "T", "a": "x"}, {"fields": ("a,title",)}, "T", "T x"),
        ({"head": "H", "a": {"b": "x"}}, {"fields": ("a.b",), "title_field": "head"}, "H", "H x"),
    ],
)
def test_fields_are_chosen_and_joined_title_first(record, settings, title, text):
    assert read([record], **settings).passages[["title", "text"]].values.tolist() == [[title, text]]


def test_two_unnamed_columns_are_a_number_and_its_text():
    assert read([(7, "one"), (9, "two")]).passages["id"].tolist() == ["7", "9"]


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ([{"a": "x", "b": "y"}], {}, "--fields some of: 'a', 'b'"),
        ([{"text": "x"}], {"fields": ("txet",)}, "no 'txet' for --fields. Give it one of: 'text'"),
        ([{"text": "x"}], {"id_field": "key"}, "--id-field"),
        ([], {}, "empty"),
        (["", None], {}, r"Skipped 2 \(no text\)"),
    ],
)
def test_an_unclear_or_empty_corpus_is_refused(source, settings, message):
    with pytest.raises(SearchfitError, match=message):
        read(source, **settings)


def test_passage_ids_cannot_clash_with_document_ids():
    source = [{"id": "a", "title": "T", "text": "one two three"}, {"id": "a#1", "text": "short"}]
    assert read(source, passage_tokens=2).passages.values.tolist() == [
        ["a##1", "a", "T", "T one ", 0],
        ["a##2", "a", "T", "T two three", 6],
        ["a#1", "a#1", "", "short", 0],
    ]


def test_passages_made_by_hand_are_joined_in_order():
    passages = pd.DataFrame({"doc_id": ["a", "b", "a"], "title": "", "text": ["one", "other", "two"]})
    assert [document["text"] for document in documents(passages)] == ["one two", "other"]


@given(
    texts=st.dictionaries(
        st.text("a#1", min_size=1, max_size=4),
        st.text("ab 1.\n中😀", max_size=60).map(lambda text: f"{text} end".strip()),
        min_size=1,
    ),
    tokens=st.integers(1, 9),
    overlap=st.floats(0, 0.5),
)
def test_documents_come_back_exactly_from_their_passages(texts, tokens, overlap):
    passages = read(texts, passage_tokens=tokens, passage_overlap=overlap).passages
    assert passages["id"].is_unique
    assert {document["_id"]: document["text"] for document in documents(passages[::-1])} == texts
