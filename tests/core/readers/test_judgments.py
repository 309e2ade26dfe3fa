import pandas as pd
import pytest

from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.judgments import Judgments, read_judgments
from searchfit_core.readers.queries import read_queries

EXPECTED = Judgments({"01": "wing lift", "NA": "heat, flow"}, {"01": {"007": 2, "d2": 1}, "NA": {"null": 1}})
GRADES = [("01", "007", 2), ("01", "d2", 1), ("01", "d3", 0), ("NA", "null", 1), ("q3", "d2", 0)]
TEXTS = {"01": "wing lift", "NA": "heat, flow", "q3": "nothing relevant", "q4": "never judged"}


def each(form, rows):
    return "".join(form.format(*row) + "\n" for row in rows)


QUERIES = {
    "queries.jsonl": each('{{"_id": "{}", "text": "{}"}}', TEXTS.items()),
    "queries.tsv": each("{}\t{}", TEXTS.items()),
    "trailing.tsv": each("{}\t{}\t", TEXTS.items()),
    "queries.csv": "Our queries\nQuery ID;Query\n" + each("{};{}", TEXTS.items()),
    "topics.txt": each(
        "<top>\n<num> Number: {}\n<title> {}\n\n<desc> Description:\nMore\n</top>", TEXTS.items()
    ),
}
QRELS = {
    "test.tsv": "query-id\tcorpus-id\tscore\n" + each("{}\t{}\t{}", GRADES),
    "bare.tsv": each("{}\t{}\t{}", GRADES),
    "qrels.txt": each("{} 0  {} {}", GRADES),
    "trec.tsv": each("{}\tQ0\t{}\t{}", GRADES),
    "qrels.csv": "Doc ID,Query ID,Relevance\n" + each("{1},{0},{2}.0", GRADES),
}


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8-sig")
    return folder / name


@pytest.mark.parametrize("name", QUERIES)
def test_each_form_of_queries(tmp_path, name):
    path = write(tmp_path, name, QUERIES[name])
    assert read_judgments(path, GRADES) == EXPECTED
    assert read_queries(path) == list(TEXTS.values())


@pytest.mark.parametrize("name", QRELS)
def test_each_form_of_judgments(tmp_path, name):
    assert read_judgments(TEXTS, write(tmp_path, name, QRELS[name])) == EXPECTED


def test_a_beir_folder_or_its_dicts(tmp_path):
    write(tmp_path, "queries.jsonl", QUERIES["queries.jsonl"])
    write(tmp_path, "qrels/test.tsv", QRELS["test.tsv"])
    assert read_judgments(tmp_path, None) == read_judgments(tmp_path, tmp_path) == EXPECTED
    assert read_judgments(TEXTS, EXPECTED.qrels) == EXPECTED


def test_one_table_of_query_and_document_as_either_argument():
    table = pd.DataFrame({"Query": ["wing lift", "wing lift", "heat"], "Document": [3, 4, None]})
    expected = Judgments({"wing lift": "wing lift"}, {"wing lift": {"3": 1, "4": 1}})
    assert read_judgments(table, None) == read_judgments(None, table) == expected


def test_judgments_of_unknown_queries_are_counted(caplog):
    assert read_judgments(TEXTS, [*GRADES, ("q9", "d1", 1)]) == EXPECTED
    assert "Skipped 1 (its query id is not among the queries), such as item 6" in caplog.text


@pytest.mark.parametrize(
    ("queries", "qrels", "message"),
    [
        (TEXTS, [("01", "d1", "high")], "item 1: 'relevance' is 'high'"),
        (TEXTS, [("2", "d1", 1)], "same query ids"),
        (None, GRADES, "both --queries and"),
        ([{"_id": "1", "text": "a"}], None, "both --queries and"),
        ([("1", "a"), ("1", "b")], GRADES, "item 2: the id '1'"),
        ([{"a": "1", "b": "x"}], GRADES, "Rename one of: 'a', 'b'"),
    ],
)
def test_judgments_that_cannot_be_used_are_refused(queries, qrels, message):
    with pytest.raises(SearchfitError, match=message):
        read_judgments(queries, qrels)


@pytest.mark.parametrize("column", ["clicked", "Relevance", "label", "match", "rel", "judgment"])
@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "no"), ("relevant", "0,0")])
def test_a_grade_means_the_same_in_judgments_pairs_and_labels(column, yes, no):
    rows = [
        {"query": "tent", "doc_id": key, "passage": key, column: grade}
        for key, grade in [("a", yes), ("b", no)]
    ]
    assert read_judgments(None, rows).qrels == {"tent": {"a": 1}}
    assert load_pairs(rows).queries["passage_id"].tolist() == ["0"]
    assert [row.label for row in read_labelled(rows, LabelSettings()).table.rows] == [1, 0]


def test_plain_lines_are_queries(tmp_path):
    path = write(tmp_path, "examples.txt", 'wing, lift\r\n\r\n"heat" flow\r\nwing, lift\r\n')
    assert read_queries(path) == ["wing, lift", '"heat" flow']
    with pytest.raises(SearchfitError, match="holds no queries"):
        read_queries([" "])
