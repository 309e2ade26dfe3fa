"""Catalogues as shops export them."""

import gzip
from pathlib import Path
from zipfile import ZipFile

import pytest

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError

EXPORTS = Path(__file__).parents[2] / "samples/exports"


def read(source, **settings):
    return {one["_id"]: one for one in documents(read_corpus(source, CorpusSettings(**settings)).passages)}


def texts(source, **settings):
    return {key: one["text"] for key, one in read(source, **settings).items()}


@pytest.mark.parametrize("id_field", [None, "Handle"])
def test_shopifys_variants_join_their_product(id_field):
    found = read(EXPORTS / "shopify-products.csv", id_field=id_field)
    assert {key: one["text"] for key, one in found.items()} == {
        "ridge-tent": "Ridge tent Fellwick camping, rain TN-200-G TN-200-O "
        "Sleeps two and stays dry in heavy rain.",
        "camp-kettle": "Camp kettle Brindlepot cooking KT-110 Boils a litre in four minutes.",
        "trail-boots": "Trail boots Stridewell walking BT-040 BT-041 BT-042 Grip on wet rock.",
    }
    assert (found["ridge-tent"]["Option1 Value"], found["ridge-tent"]["Variant Price"]) == (
        ["Green", "Orange"],
        180,
    )


def test_variants_may_be_many_and_in_any_order_but_two_products_may_not_share_a_handle():
    codes = [f"TN-{number}" for number in range(100)]
    rows = [{"Title": "", "URL handle": "tent", "Vendor": "", "SKU": code} for code in codes]
    rows[50:50] = [
        {"Title": "Pot", "URL handle": "pot", "SKU": "'007"},
        {"Title": "Tent", "URL handle": "tent"},
    ]
    assert texts(rows) == {"tent": " ".join(["Tent", *codes]), "pot": "Pot 007"}
    with pytest.raises(SearchfitError, match="'pot' is repeated"):
        read([*rows, {"Title": "Pan", "URL handle": "pot"}])


def test_woocommerces_line_breaks_are_white_space_and_other_corpora_keep_theirs():
    assert texts(EXPORTS / "woocommerce-products.csv") == {
        "44": "Ridge tent Tents TN-200 A tent for two. Sleeps two. Stays dry in heavy rain.",
        "45": "Camp kettle Cooking KT-110 A steel kettle. Boils a litre. Folds flat for packing.",
    }
    row = {"ID": 1, "Type": "variable", "Name": "sep", "Description": r"Ends in \n"}
    assert texts([row]) == {"1": r"sep Ends in \n"}


def test_woocommerces_variations_join_their_parent():
    columns = ("ID", "Type", "SKU", "Name", "Description", "Regular price", "Parent")
    rows = [
        (1, "variable", "TN", "Tent", r"a\nb\\n", "", ""),
        (2, "variation", "TN-G", "Tent - Green", "", "180", "TN"),
        (3, "variation, virtual", "TN-O", "Tent - Orange", "", "190", "id:1"),
        (4, "variation", "PT-S", "Pot - Small", "", "9", "PT"),
    ]
    found = read([columns, *rows])
    assert [one["text"] for one in found.values()] == ["Tent TN TN-G TN-O a\nb\\n", "Pot - Small PT-S"]
    assert found["1"]["Regular price"] == [180, 190]


@pytest.mark.parametrize("form", ["plain", "gzip", "zip", "utf-16"])
def test_a_merchant_feed_gives_its_items(tmp_path, form):
    path = EXPORTS / "merchant-feed.xml"
    data = path.read_bytes()
    if form == "zip":
        with ZipFile(path := tmp_path / "feed.zip", "w") as archive:
            archive.writestr("feed.xml", data)
    elif form != "plain":
        (path := tmp_path / "feed").write_bytes(
            gzip.compress(data) if form == "gzip" else data.decode().encode(form)
        )
    assert texts(path) == {
        "TN-200": "Ridge tent Fellwick Sleeps two & stays dry.",
        "KT-110": "Camp kettle Brindlepot Boils a litre in four minutes.",
        "LM-305": "Head lamp Glimmark Nine hours on one charge.",
    }
    assert read(path)["KT-110"]["price"] == 24


def test_an_atom_feed_in_the_encoding_that_it_declares(tmp_path):
    (tmp_path / "feed.xml").write_text(
        '\n<?xml version="1.0" encoding="windows-1251"?>'
        '<feed xmlns:m="http://base.google.com/ns/1.0" xmlns:g="http://base.google.com/ns/1.0">'
        "<title>Shop</title><entry><id>tag:1</id><m:id>T1</m:id><title>Палатка</title>"
        '<link rel="self" href="/self"/><link href="/t1"/><summary><p>Stays</p><p>dry</p></summary>'
        "<g:shipping><g:country>DE</g:country></g:shipping><g:shipping><g:country>FR</g:country></g:shipping>"
        "</entry></feed>",
        encoding="cp1251",
    )
    assert read(tmp_path / "feed.xml")["T1"] == {
        "_id": "T1",
        "title": "Палатка",
        "text": "Палатка Stays dry",
        "link": "/t1",
        "shipping": {"country": ["DE", "FR"]},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '<!DOCTYPE rss [<!ENTITY a SYSTEM "note.txt">]><rss><item><title>&a;</title></item></rss>',
            "entity",
        ),
        ('<!DOCTYPE rss [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><rss><item>&b;</item></rss>', "entity"),
        ('<!DOCTYPE rss SYSTEM "note.txt"><rss><item><title>&a;</title></item></rss>', "entity"),
        ("<rss>\n<item><title>Nuts & bolts</title></item></rss>", "line 2: not valid XML"),
        ("<rss><item><title>Tent</title></item><item>", "not valid XML"),
        ("<rss><item>" + "<a>" * 99, "nested levels"),
        ("<catalogue><product/></catalogue>", "other than RSS and Atom"),
    ],
)
def test_xml_that_is_unsafe_broken_or_no_feed_is_refused(tmp_path, text, message):
    (tmp_path / "note.txt").write_text("private")
    (tmp_path / "feed.xml").write_text(text)
    with pytest.raises(SearchfitError, match=message):
        read(tmp_path / "feed.xml")
