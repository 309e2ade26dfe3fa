"""The columns and front matter that documents keep, for filters."""

import datetime

import pandas as pd
import pytest

from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import write_archive
from searchfit_core.corpus import kept_fields
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.pairs import QUERY_COLUMNS, Pairs


def kept(source, known=None, **settings):
    """The kinds, and each document without its id, title and text."""
    corpus = read_corpus(source, CorpusSettings(**settings), known)
    return corpus.summary.kept_fields, [dict(list(one.items())[3:]) for one in documents(corpus.passages)]


def column(name, cells, known=None):
    kinds, found = kept([{"text": f"row {n}", name: cell} for n, cell in enumerate(cells)], known)
    return kinds[name], [one.get(name) for one in found]


@pytest.mark.parametrize(
    ("name", "cells", "kind", "values"),
    [
        ("version", ["2.10", "2.11", 3], "keyword", ["2.10", "2.11", "3"]),
        ("apiVersion", ["1", "2"], "keyword", None),
        ("sdk", ["2.9", "2.10"], "keyword", None),
        ("sdk", ["2.10", "2.11"], "decimal", None),
        ("price", ["180.00", "9.5", "", "N/A", "1,204.50"], "number", [180, 9.5, None, "N/A", 1204.5]),
        ("Preis", ["24,50", "1.204,5"], "number", [24.5, 1204.5]),
        ("price", ["1,204", "17"], "keyword", None),
        ("price", ["on request", "1.8E+02", "２４"], "number", ["on request", 180, 24]),
        ("day", ["2024/02/01"], "date", ["2024-02-01"]),
        ("sizes", ["4,5", "6,7"], "keyword", None),
        ("year", ["1999", 2024.0, None], "number", [1999, 2024, None]),
        ("room", ["007", "12"], "keyword", None),
        ("serial", [2**63, 1], "keyword", [str(2**63), "1"]),
        ("size", [40, "XL", True], "keyword", ["40", "XL", "true"]),
        ("draft", ["TRUE", False], "boolean", [True, False]),
        ("lang", ["no", "NA"], "keyword", None),
        ("tags", ["camping, rain", ["a, b"], "x;y"], "keyword", [["camping", "rain"], ["a, b"], ["x", "y"]]),
        ("scores", [[1, 2.5], [], 3], "number", [[1, 2.5], None, 3]),
        (
            "day",
            [datetime.date(2024, 2, 1), "2024-02-01 10:30:00 +0100"],
            "date",
            ["2024-02-01", "2024-02-01T10:30:00+0100"],
        ),
        ("day", ["01/02/2024", "03/02/2024"], "keyword", None),
        ("day", ["2024-02-01", "2024-02-31"], "keyword", None),
        ("review", ["a word " * 40 + "more"], "text", None),
    ],
)
def test_a_column_gets_the_type_that_all_its_values_fit(name, cells, kind, values):
    assert column(name, cells) == (kind, values or cells)


def test_a_price_is_parted_from_its_currency():
    assert kept([{"text": "a", "price": "180.00 EUR"}, {"text": "b", "price": "$9"}]) == (
        {"price": "price", "price_currency": "keyword"},
        [{"price": 180, "price_currency": "EUR"}, {"price": 9, "price_currency": "$"}],
    )


def test_the_id_title_and_description_are_not_kept_twice():
    row = {"id": 1, "name": "Tent", "brand": "B", "description": "Dry", "post_password": "x", "url": "/t"}
    assert kept([row])[1] == [{"brand": "B", "url": "/t"}]
    assert "fields" not in read_corpus([{"id": 1, "title": "T", "text": "t"}]).passages


def test_odd_names_are_changed_only_where_they_must_be():
    row = {"body": "b", "text": "1a", "_index": "2a", "searchfit_vectors": "3a", "source_text": "4a"}
    row |= {
        "a": "5a",
        "a.b": "6a",
        "a_b": "7a",
        "m": {"n": "8a"},
        "Weight (lb.)": "9a",
        ".": "0a",
        "x*": "xa",
    }
    assert kept([row], fields=("body",))[1] == [
        {"source_text_2": "1a", "source_index": "2a", "source_searchfit_vectors": "3a", "source_text": "4a"}
        | {"a": "5a", "a_b_2": "6a", "a_b": "7a", "m": {"n": "8a"}, "Weight (lb_)": "9a"}
        | {"field": "0a", "x_": "xa"}
    ]


def test_the_rarest_of_very_many_columns_are_stored_together(monkeypatch):
    monkeypatch.setattr(kept_fields, "MOST_FIELDS", 1)
    kinds, found = kept([{"text": "a", "rare": "x", "usual": "y"}, {"text": "b", "usual": "z"}])
    assert kinds == {"usual": "keyword", "other_fields": "stored"}
    assert found[0] == {"other_fields": [{"name": "rare", "value": "x"}], "usual": "y"}


def test_front_matter_keeps_its_names_and_spelling(tmp_path):
    (tmp_path / "a.md").write_text("---\nversion: 2.10\ndraft: false\nseo:\n  lang: no\ntext: t\n---\nOne")
    (tmp_path / "b.md").write_text('+++\nversion = 2.20\ndate = 2024-02-01\ntags = ["x"]\n+++\nTwo')
    (tmp_path / "c.md").write_text("---\ntitle: A: b\ntags: [y, z]\nversion: 3\n---\nThree")
    (tmp_path / "d.html").write_text('<link rel="canonical" href="https://example.com/d">Four')
    assert kept(tmp_path)[1] == [
        {"version": "2.10", "draft": False, "seo": {"lang": "no"}, "source_text": "t"},
        {"version": "2.20", "date": "2024-02-01", "tags": ["x"]},
        {"tags": ["y", "z"], "version": "3"},
        {"url": "https://example.com/d"},
    ]


def test_fields_can_be_dropped_and_a_slip_in_their_name_is_refused():
    rows = [{"text": "t", "Unit Cost": 1, "seo": {"a": "x"}, "note_1": "n", "lang": "en"}]
    assert kept(rows, drop_fields=("unit_cost,seo", "note*"))[1] == [{"lang": "en"}]
    with pytest.raises(SearchfitError, match="no 'cots' for --drop-fields"):
        kept(rows, drop_fields=("cots",))


def test_what_was_left_out_of_an_index_stays_out_even_if_the_files_lose_some_of_it():
    settings = CorpusSettings(drop_fields=("owner", "stock"))
    layout = read_corpus([{"text": "t", "owner": "o", "stock": 1}], settings).layout(settings)
    known = dict.fromkeys(layout["dropped_fields"], kept_fields.DROPPED)
    assert kept([{"text": "t", "owner": "o", "lang": "en"}], known)[1] == [{"lang": "en"}]


def test_the_fields_of_a_live_index_keep_their_kinds():
    assert column("size", ["40", "XL"], {"size": "number"}) == ("number", [40, "XL"])
    assert column("size", ["40"], {"size": "keyword"}) == ("keyword", ["40"])
    assert kept([{"text": "t", "a": "x"}], {"a.b": "keyword"})[1] == [{"a_2": "x"}]
    with pytest.raises(SearchfitError, match="item 1: 'draft' is 'soon'"):
        column("draft", ["soon"], {"draft": "boolean"})


def test_fields_travel_in_the_archive_once_for_each_document(tmp_path):
    rows = [{"text": "bare"}, {"text": "one two three four", "version": "2.10", "price": 0.0005}]
    passages = read_corpus(rows, CorpusSettings(passage_tokens=2)).passages
    write_archive(Pairs(passages, pd.DataFrame(columns=QUERY_COLUMNS)), tmp_path / "pairs.zip")
    loaded = load_pairs(tmp_path / "pairs.zip").passages
    assert [bool(fields) for fields in loaded["fields"]] == [False, True, False]
    assert list(documents(loaded)) == [{"_id": str(n), "title": "", **row} for n, row in enumerate(rows)]
