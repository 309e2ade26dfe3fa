"""Judgments and queries as other tools export them."""

import json
from pathlib import Path

import pytest

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import own_documents
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.judgments import Judgments, read_judgments
from searchfit_core.readers.queries import read_queries

SAMPLES = Path(__file__).parents[2] / "samples"
TENT, KETTLE, LAMP = "shelter for two campers", "boil water outdoors", "light for night walks"
RATED = {TENT: {"p1": 3}, KETTLE: {"p2": 2, "p6": 1}}
TOPICS = {TENT: {"p1": 1}, KETTLE: {"p2": 2}}


def by_text(queries, qrels):
    found = read_judgments(queries, qrels)
    return {found.queries[key]: grades for key, grades in found.qrels.items()}


@pytest.mark.parametrize(
    ("queries", "qrels", "expected"),
    [
        (None, "grade-unknown-name.csv", {TENT: {"p1": 2}, KETTLE: {"p2": 1}}),
        (None, "clicked-zero.csv", {TENT: {"p1": 1}, KETTLE: {"p2": 1}}),
        (None, "grades-fractional.csv", {TENT: {"p1": 2.5, "p8": 0.5}, KETTLE: {"p2": 3}}),
        (None, "quepid/snapshot.csv", {TENT: {"p1": 3}, KETTLE: {"p2": 2}}),
        (None, "quepid/book.csv", {TENT: {"p1": 3}, KETTLE: {"p2": 2}}),
        (None, "quepid/ratings.json", RATED),
        (None, "workbench/judgments.json", RATED),
        ("workbench/query-set.json", "workbench/judgments.json", RATED),
        ("ubi/ubi_queries.jsonl", "ubi/ubi_events.jsonl", {TENT: {"p1": 1}, KETTLE: {"p2": 1}}),
        ("trec/topics.xml", "trec/qrels.txt", TOPICS),
        ("trec/topics-with-domain.txt", "trec/qrels.txt", TOPICS),
        ("trec/topics-padded.txt", "trec/qrels.txt", TOPICS),
        (None, "llamaindex.json", {TENT: {"p1": 1}, KETTLE: {"p2": 1}, LAMP: {"p3": 1}}),
        (None, "dpr.json", {TENT: {"p1": 1}, KETTLE: {"p2": 1}, LAMP: {"p3": 1}}),
    ],
)
def test_each_export_gives_its_grades(queries, qrels, expected):
    assert by_text(queries and SAMPLES / queries, SAMPLES / qrels) == expected


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("workbench/query-set.json", 3),
        ("ubi/ubi_queries.jsonl", 3),
        ("llamaindex.json", 3),
        ("dpr.json", 3),
        ("trec/topics.xml", 2),
        ("trec/topics-with-domain.txt", 2),
        ("workbench/judgments.json", 2),
    ],
)
def test_each_export_gives_its_queries(name, count):
    assert read_queries(SAMPLES / name) == [TENT, KETTLE, LAMP][:count]


@pytest.mark.parametrize(
    "text",
    [
        "<?xml version='1.0'?>\n<topic><number>1</number><title>nuts &amp; bolts</title></topic>",
        "<TOP><NUM>1</NUM><EN-title><![CDATA[nuts & bolts]]></EN-title></TOP>",
        "<top>\n<num> Number: 01\n<title>\n<desc> Description:\nnuts &\nbolts\n</top>",
    ],
)
def test_other_forms_of_topics(tmp_path, text):
    (tmp_path / "topics").write_text(text)
    assert by_text(tmp_path / "topics", [("1", "p1", 1)]) == {"nuts & bolts": {"p1": 1}}


def test_rows_with_no_rating_or_no_document_are_counted(caplog):
    read_judgments(None, SAMPLES / "quepid/snapshot.csv")
    assert "Skipped 1 (not rated), such as snapshot.csv line 4" in caplog.text
    assert "Skipped 1 (no query or no document), such as snapshot.csv line 6" in caplog.text


def test_a_workbench_list_is_read_from_its_index_once_it_is_complete():
    stored = json.loads((SAMPLES / "workbench/judgments.json").read_text())
    assert by_text(None, {"hits": {"hits": [{"_id": "j", "_source": stored}]}}) == RATED
    with pytest.raises(SearchfitError, match="status PROCESSING"):
        read_judgments(None, [stored | {"status": "PROCESSING"}])


def test_grades_keyed_by_query_and_document_in_a_file(tmp_path):
    (tmp_path / "qrels.json").write_text('{"1": {"p1": 1, "p2": 0}, "2": {"p2": 2}}')
    assert by_text({"1": TENT, "2": KETTLE}, tmp_path / "qrels.json") == TOPICS


def test_squads_questions_are_judged_by_the_ids_of_its_corpus():
    ids = read_corpus(SAMPLES / "squad.json").passages["doc_id"].tolist()
    qrels = read_judgments(None, SAMPLES / "squad.json").qrels
    assert qrels == {f"q{n}": {ids[index]: 1} for n, index in enumerate([0, 1, 2, 2], 1)}


def rows(**columns):
    return [
        {"query": TENT, "doc_id": f"p{n}", **dict(zip(columns, values, strict=True))}
        for n, values in enumerate(zip(*columns.values(), strict=True), 1)
    ]


def test_columns_that_may_be_grades_are_asked_about_and_other_unused_ones_are_named(caplog):
    with pytest.raises(SearchfitError, match=r"grades in 'Ann', 'Bo'\. Rename .* 'relevance'"):
        read_judgments(None, rows(Ann=[2, 0], Bo=["yes", "no"]))
    assert by_text(None, rows(position=[0, 1], price=[0, 250])) == {TENT: {"p1": 1, "p2": 1}}
    assert "every row counts as relevant, and these columns are not used: 'price'" in caplog.text


def test_a_slip_in_a_column_of_grades_is_an_error_and_na_is_no_rating():
    with pytest.raises(SearchfitError, match="item 3: 'Rater 1' is 'about 2'"):
        read_judgments(None, rows(**{"Rater 1": [2, 0, "about 2"]}))
    with pytest.raises(SearchfitError, match="item 1: 'human_grade' is 'great'"):
        read_judgments(None, rows(human_grade=["great", "poor"]))
    assert by_text(None, rows(human_grade=["２", "N/A", 0])) == {TENT: {"p1": 2}}


def test_the_letters_of_esci_are_grades_and_its_irrelevant_rows_are_known():
    found = read_judgments(None, SAMPLES / "exports/letter-grades.csv")
    assert found.qrels == {"0": {"B001": 1, "B003": 0.1, "B004": 0.01}, "1": {"B002": 1}}
    assert found.irrelevant == {"0": ["B002"], "1": ["B001"]}
    assert read_judgments(None, rows(clicks=[3, 0])).irrelevant == {}


@pytest.mark.parametrize(
    ("column", "cells", "grades"),
    [
        ("label", ["Exact", "Substitute", "Irrelevant"], [1, 0.1]),
        ("esci_label", ["e", "c"], [1, 0.01]),
        ("rating", ["Perfect", "fair", "Bad"], [4, 1]),
        ("grade", ["E", "G", "B"], [3, 2]),
        ("human_verdict", ["Highly relevant", "somewhat_relevant", "Non-relevant"], [2, 0.5]),
        ("match_quality", ["High", "Low", "None"], [3, 1]),
        ("relevance", ["3 - Perfect", "1 (weak)", "0: wrong"], [3, 1]),
    ],
)
def test_grades_in_letters_or_words(column, cells, grades):
    assert list(by_text(None, rows(**{column: cells}))[TENT].values()) == grades


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("my_label", "ACE"),
        ("my_rating", ["high", "low"]),
        ("Urteil", "ESI"),
        ("Urteil", ["relevant", "nicht relevant"]),
        ("grade", ["exact", "good"]),
    ],
)
def test_letters_and_words_that_leave_doubt_are_refused_by_the_columns_name(column, cells):
    with pytest.raises(SearchfitError, match=column):
        read_judgments(None, rows(**{column: cells}))


def test_raters_are_averaged_and_a_count_of_clicks_is_a_grade():
    assert by_text(None, rows(rating_1=[3, 0], rating_2=[2, None])) == {TENT: {"p1": 2.5}}
    assert by_text(None, rows(clicks=[1200, 0])) == {TENT: {"p1": 1200}}


def test_a_click_far_down_counts_for_more_than_one_on_top():
    shown = [(f"other {n}", 1, 50) for n in range(9)] + [(f"other {n}", 9, 5) for n in range(9)]
    log = [
        {"query": query, "doc_id": f"at {place}", "position": place, "clicks": clicks, "impressions": 100}
        for query, place, clicks in [*shown, (TENT, 1, 30), (TENT, 9, 15)]
    ]
    assert by_text(None, log)[TENT] == pytest.approx({"at 1": 30 / 48, "at 9": 15 / 6}, rel=0.1)


def test_a_query_is_its_own_document_only_with_the_same_id_and_words(caplog):
    documents = dict(read_corpus(SAMPLES / "catalog.jsonl").passages[["doc_id", "text"]].values.tolist())
    judged = read_judgments(SAMPLES / "own-hit/queries.jsonl", SAMPLES / "own-hit/qrels.tsv")
    assert own_documents(judged, documents) == {"p1": "p1", "p2": "p2"}
    assert "2 queries are themselves documents" in caplog.text
    queries = {"p1": TENT, "p2": "water", "p3": documents["p3"]}
    assert own_documents(Judgments(queries, {key: {"p3": 1} for key in queries}), documents) == {}


@pytest.mark.parametrize(
    ("column", "cells", "grades"),
    [
        ("clicks", ["1,234", "17", "2,000,000"], [1234, 17, 2_000_000]),
        ("clicks", ["1.234", "17"], [1234, 17]),
        ("Total clicks", ["1\u202f234", "17"], [1234, 17]),
        ("clicks", ["1.234", "0,5"], [1.234, 0.5]),
        ("relevance", ["1,234", "17"], [1.234, 17]),
    ],
)
def test_a_count_of_clicks_may_separate_its_thousands(column, cells, grades):
    rows = [{"query": "tent", "doc_id": f"d{number}", column: cell} for number, cell in enumerate(cells)]
    (found,) = read_judgments(None, rows).qrels.values()
    assert list(found.values()) == grades


def test_a_count_of_impressions_may_too():
    def grades(shown):
        cells = [("a", 90, 1, shown), ("b", 30, 2, "500"), ("c", 10, 1, "400")]
        names = ("doc_id", "clicks", "position", "impressions")
        return read_judgments(None, [dict(zip(names, row, strict=True), query="tent") for row in cells]).qrels

    assert grades("12,000") == grades("12000") != grades("12")
