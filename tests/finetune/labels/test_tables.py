import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finetune.labels.data import draw_partners, split
from finetune.labels.settings import LabelSettings
from finetune.labels.tables import read_labelled
from searchfit_core.errors import SearchfitError


@pytest.fixture
def read(tmp_path):
    def run(text, **settings):
        (tmp_path / "t.csv").write_text(text.replace(" / ", "\n"))
        return read_labelled(tmp_path / "t.csv", LabelSettings(**settings))

    return run


@pytest.mark.parametrize(
    ("text", "settings", "kind", "labels"),
    [
        ("question1,question2 / a,b / c,d", {}, "pairs", [1, 1]),
        ("question1,question2,is_duplicate / a,b,0 / c,d,1", {}, "binary", [0, 1]),
        ("Text A,Text B,Label / a,b,TRUE / c,d,no", {}, "binary", [1, 0]),
        ("query,passage,clicked / a,b,1 / c,d,0", {}, "binary", [1, 0]),
        ("sentence1,sentence2,score / a,b,5 / c,d,1", {}, "scored", [1, 0.2]),
        ("sentence1,sentence2,label / a,b,0.5 / c,d,1", {}, "scored", [0.5, 1]),
        ("sentence1;sentence2;score / a;b;2,5 / c;d;5", {}, "scored", [0.5, 1]),
        ("sentence1,sentence2,score / a,b,10 / c,d,1", {"score_min": 1, "score_max": 10}, "scored", [1, 0]),
        ("text,category / a,007 / b,7 / c,7", {}, "classes", ["007", "7", "7"]),
        ("x,y,z / a,b,0 / c,d,1", {"text_columns": ("x", "y"), "label_column": "z"}, "binary", [0, 1]),
        ("query,passage / a,b / c,d", {"label_kind": "pairs"}, "pairs", [1, 1]),
    ],
)
def test_the_kind_is_told_from_the_table(read, text, settings, kind, labels):
    data = read(text, **settings)
    assert (data.kind, [row.label for row in data.table.rows]) == (kind, labels)


def test_plain_pairs_archives_and_folders_are_left_to_the_retrieval_recipe(read, tmp_path):
    assert read("query,passage,category / a,b,x / c,d,y") is None
    assert read_labelled(tmp_path, LabelSettings()) is None
    assert read_labelled(tmp_path / "pairs.zip", LabelSettings()) is None


def test_search_is_among_all_texts_or_only_the_passages(read):
    assert read("text1,text2 / a,b / b,c").texts == ["a", "b", "c"]
    assert read("query,passage,label / a,b,1 / a,c,0").texts == ["b", "c"]
    assert read("text,label / a,x / b,x / c,y").texts == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("text,label / a,x / b,x", {}, "one class"),
        ("text1,text2,label / a,b,1 / c,d,1", {}, "--label-kind pairs"),
        ("text1,text2,label / a,b,1 / c,d,2", {}, "line 3: 'label' is 2, which is not 0 or 1"),
        ("text1,text2,score / a,b,3 / c,d,7.5", {}, "line 3: 'score' is 7.5, which is outside 0 to 5"),
        ("text1,text2,score / a,b,nan / c,d,1", {}, "line 2: 'score' is 'nan'"),
        ("text1,text2,score / a,b,3 / c,d,2", {"score_max": -1}, "Raise --score-max"),
        ("text1,text2,label / a,b,1 / c,,0", {}, "line 3: 'text2' is empty"),
        ("text,label / a,x / b,", {}, "line 3: 'label' is empty"),
        ("text,label / a,x / b,y", {}, "holds no classes"),
        ("text,label / a,x / b,y", {"label_column": "kind"}, "no 'kind' for --label-column.*'text', 'label'"),
        ("text,label / a,x / b,y", {"label_kind": "scored"}, "name 2 in --text-columns"),
        ("text1,text2 / a,b / c,d", {"label_kind": "binary"}, "--label-column"),
        ("text1,text2 / a,b / c,d", {"text_columns": ("text1", "text1")}, "twice"),
    ],
)
def test_a_bad_table_is_refused_by_its_row_or_cause(read, text, settings, message):
    with pytest.raises(SearchfitError, match=message):
        read(text, **settings)


def test_no_row_is_in_two_parts_even_when_repeated_or_swapped():
    rows = [{"text1": f"a{n}", "text2": f"b{n}", "label": n % 5 == 0} for n in range(100)]
    rows += [{**row, "text1": row["text2"].upper(), "text2": row["text1"]} for row in rows]
    parts = split(read_labelled(rows, LabelSettings()), seed=0)
    tables = parts.train, parts.validation, parts.test
    assert [len(table.rows) for table in tables] == [160, 20, 20]
    assert sum(len({row.key for row in table.rows}) for table in tables) == 100
    assert [sum(row.label for row in table.rows) for table in tables] == [32, 4, 4]


def test_a_named_test_table_may_be_of_another_kind_and_is_not_trained_on(read, tmp_path):
    (tmp_path / "test.csv").write_text("sentence1,sentence2,score\na0,b0,5\nx,y,1\n")
    data = read("q1,q2 / " + " / ".join(f"a{n},b{n}" for n in range(10)), test_table=tmp_path / "test.csv")
    parts = split(data, seed=0)
    assert parts.test.kind == "scored"
    assert {row.first for row in parts.train.rows + parts.validation.rows} == {f"a{n}" for n in range(1, 10)}


def test_too_few_rows_to_judge_on_are_refused(read):
    with pytest.raises(SearchfitError, match="too few"):
        split(read("text1,text2,label / a,b,1 / c,d,0 / e,f,1"), seed=0)


@given(st.lists(st.sampled_from("abcd"), min_size=2).filter(lambda labels: len(set(labels)) > 1))
def test_partners_are_drawn_within_and_across_classes(labels):
    classes = np.array(labels)
    same, other = draw_partners(classes, 2, 3, np.random.default_rng(0))
    assert (classes[same] == classes[:, None]).all()
    assert (classes[other] != classes[:, None]).all()
    assert [n in same[n] for n in range(len(labels))] == [labels.count(label) == 1 for label in labels]
