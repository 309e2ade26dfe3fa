from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings

PRODUCTS = Path(__file__).parents[2] / "samples/products.csv"


def texts(rows, **settings):
    return read_corpus(rows, CorpusSettings(**settings)).passages["text"].tolist()


def test_a_catalogue_is_read_with_its_brand_tags_and_code_and_without_markup():
    corpus = read_corpus(PRODUCTS)
    assert corpus.passages[["id", "text"]].values.tolist() == [
        [
            "TN-200",
            "Ridge tent Fellwick camping;shelter TN-200 Sleeps two & stays dry. Two doors Taped seams",
        ],
        ["KT-110", "Camp kettle Brindlepot cooking;steel KT-110 Boils a litre in 4 minutes."],
        ["LM-305", "Head lamp Glimmark lighting;night LM-305 Nine hours on one charge."],
    ]
    assert corpus.layout(CorpusSettings()) == {
        "text_fields": ["name", "brand", "tags", "sku", "description"],
        "markup_fields": ["description"],
        "repeated_title": "name",
        "passage_tokens": 384,
        "passage_overlap": 0.2,
        "kept_fields": [["sku", "keyword"], ["brand", "keyword"], ["tags", "keyword"]],
    }


@pytest.mark.parametrize(
    ("row", "text"),
    [
        (
            {"Title": "T", "Body (HTML)": "<p>d</p>", "Vendor": "V", "Variant SKU": "S1", "Handle": "h"},
            "T V S1 d",
        ),
        ({"product_title": "T", "product_description": "d", "product_brand": "B", "locale": "us"}, "T B d"),
        (
            {"name": "T", "brand": {"name": "B", "id": "b7"}, "categories": ["x", "y"], "text": "d"},
            "T B x y d",
        ),
        (
            {"productName": "T", "brand": "B", "ean": 4006381333931, "url": "https://a.test/t"},
            "T B 4006381333931",
        ),
        ({"name": "T", "brand": "B", "stock": "in stock", "size": "XL"}, "T B"),
        ({"title": "T", "text": "d", "code": "x = 1; " * 40}, "T d"),
        ({"text": "my card is late", "category": "card_arrival"}, "my card is late"),
    ],
)
def test_other_catalogues_names_are_known(row, text):
    assert texts([row]) == [text]


def test_a_code_that_rows_share_is_no_id():
    assert read_corpus([{"sku": "A", "name": name} for name in "xy"]).passages["id"].tolist() == ["0", "1"]


def test_unused_fields_are_named(caplog):
    summary = read_corpus(
        [{"id": 1, "title": "T", "text": "t", "author": "A", "year": 1999, "gap": ""}]
    ).summary
    assert summary.fields_unused == ("author", "year")
    assert "leaves out 'author'. --fields chooses" in caplog.text


@pytest.mark.parametrize(
    "plain",
    [
        ["if a <b and c> d,\n\nthen  AT&T"],
        ["Write `<p>text</p>` to make a paragraph."],
        ["List<String> names", "Map<K, V> pairs", "<b>bold</b>"],
        ["one <i>stray</i> tag", *(f"plain\n{number}" for number in range(200))],
    ],
)
def test_text_that_only_resembles_markup_is_left_as_it_is(plain):
    assert texts(plain) == plain


def test_later_passages_keep_the_title_unless_it_is_very_long():
    options = {"passage_tokens": 3, "passage_overlap": 0}
    assert texts([{"title": "Tent", "text": "a b c d"}], **options) == ["Tent a b ", "Tent c d"]
    assert texts([{"title": f"T {'-' * 299}", "text": "a b c d"}], **options)[1:] == ["c d"]


WORDS = st.lists(st.sampled_from(["a", "b", "中"]), min_size=1, max_size=12).map(" ".join)


@given(title=WORDS, text=WORDS, tokens=st.integers(1, 6), overlap=st.floats(0, 0.5))
def test_a_titled_document_comes_back_whole_from_its_passages(title, text, tokens, overlap):
    row = {"title": title, "text": f"{title} {text}"}
    passages = read_corpus([row], CorpusSettings(passage_tokens=tokens, passage_overlap=overlap)).passages
    assert list(documents(passages)) == [{"_id": "0", **row}]
