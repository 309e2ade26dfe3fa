"""Files in the forms that other tools and public sets use, each with its right value."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pypdf
import pytest
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NumberObject, StreamObject

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.splitter import sections
from searchfit_core.readers import limits

SAMPLES = Path(__file__).parents[2] / "samples"
PRODUCTS = {
    "p1": "Ridge tent Sleeps two and stays dry in heavy rain.",
    "p2": "Camp kettle Boils a litre of water on a gas burner in four minutes.",
    "p3": "Head lamp Lights the path for nine hours on one charge.",
}
RECORDS = [{"id": key, "text": text} for key, text in PRODUCTS.items()]


def read(source):
    return dict(read_corpus(source).passages[["id", "text"]].values.tolist())


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", ["with-name.json", "two-lists.json", "nested.json"])
def test_records_are_found_inside_a_wrapper(name, caplog):
    assert read(SAMPLES / "wrapped" / name) == PRODUCTS
    assert not caplog.text


@pytest.mark.parametrize(
    "value",
    [
        {"name": "Spring", "description": "All of it", "tags": ["new"], "items": RECORDS},
        {"id": "export-7", "facets": [{"id": n, "name": "x"} for n in range(9)], "hits": RECORDS},
        {"tents": RECORDS[:1], "others": RECORDS[1:]},
        {"data": {"products": {key: {"text": text} for key, text in PRODUCTS.items()}}},
        {"queries": [{"id": f"q{n}", "text": "tent"} for n in range(5)], "documents": RECORDS},
        PRODUCTS,
        pd.DataFrame(RECORDS).to_dict("list"),
        *(pd.DataFrame(RECORDS).to_json(orient=form) for form in ("columns", "split", "table")),
    ],
    ids=range(10),
)
def test_other_wrappers_give_the_same(saved, value):
    assert read(saved("a.json", value)) == PRODUCTS


def test_a_list_that_is_passed_over_is_named(saved, caplog):
    read(saved("a.json", {"brands": [{"name": "Fellwick"}], "products": RECORDS}))
    assert "Skipped 1 (another list beside 'products'), such as a.json 'brands'" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", {"id": "c1", "text": "Spring", "products": RECORDS}), ("a.txt", "one\ntwo\nthree\n")],
)
def test_a_file_that_becomes_one_document_is_warned_of(saved, caplog, name, content):
    assert len(read(saved(name, content))) == 1
    assert "was read as one document" in caplog.text


def test_squads_contexts_and_llamaindexs_corpus_are_the_documents():
    assert list(read(SAMPLES / "squad.json").values()) == [
        "Tents The ridge tent sleeps two and stays dry in heavy rain.",
        "Tents The dome tent goes up in five minutes and needs no pegs.",
        "Kettles The camp kettle is made of steel and holds one litre.",
    ]
    assert (
        read(SAMPLES / "llamaindex.json") == json.loads((SAMPLES / "llamaindex.json").read_text())["corpus"]
    )


def test_stray_quotes_swallow_no_rows_of_a_tsv_and_are_warned_of_in_a_csv(saved, caplog):
    lines = (SAMPLES / "stray-quotes.tsv").read_text().splitlines()
    assert read(SAMPLES / "stray-quotes.tsv") == dict(line.split("\t") for line in lines)
    read(saved("a.csv", 'id,text\n1,"Best kettle\n2,A lamp\n3,Stands at 14"\n4,A bag\n'))
    assert "a.csv line 2: a quoted cell holds what look like more rows" in caplog.text


def test_a_first_row_like_the_others_is_no_header(saved):
    assert read(SAMPLES / "no-header.tsv") == {
        "p1": "A tent that sleeps two",
        "p2": "A kettle for a gas burner",
        "p3": "A lamp for night walks",
    }
    assert read_corpus(SAMPLES / "no-header.csv").passages.values.tolist()[0][:4] == (
        ["p1", "p1", "Ridge tent", "Ridge tent Sleeps two in heavy rain"]
    )
    assert read(saved("a.csv", "TN-200,A tent\nKT-110,A kettle\n")) == {
        "TN-200": "A tent",
        "KT-110": "A kettle",
    }


@pytest.mark.parametrize("text", ["Our stock,\n\np1,A tent\np2,A kettle\n", "A tent,p1\nA kettle,p2\n"])
def test_a_table_with_no_header_may_have_a_title_or_its_ids_last(saved, text):
    assert read(saved("a.csv", text)) == {"p1": "A tent", "p2": "A kettle"}


def test_a_page_is_read_in_the_encoding_that_it_declares(saved, caplog):
    assert read(SAMPLES / "charset.html") == {
        "charset.html": "Палатка Лёгкая палатка для двоих не промокает под дождём."
    }
    assert not caplog.text
    for label, encoding in [
        ("iso-8859-1", "cp1252"),
        ("iso-8859-1", "utf-8"),
        ("utf-8", "cp1252"),
        ("?", "cp1252"),
    ]:
        assert read(saved("a.html", f'<meta charset="{label}">“Café”'.encode(encoding))) == {
            "a.html": "“Café”"
        }


def test_front_matter_gives_the_title_and_is_no_text():
    assert read(SAMPLES / "site") == {
        "kettle.mdx": "Descaling the kettle Fill it with vinegar and water.\n\nRinse it twice afterwards.",
        "lamp.md": "Charging the lamp Plug it in until the light turns green.",
        "tent.md": "Pitching the tent Peg the corners first, then raise the poles.",
    }
    assert list(read(SAMPLES / "site/kettle.mdx")) == ["kettle.mdx"]
    assert read(SAMPLES / "front-matter") == {
        "capital-key.md": "Cleaning the filter Flush it backwards with clean water.",
        "comment-first.md": "Waxing the boots Rub the wax in with a cloth.",
        "folded.md": "Washing the quilt Use cool water and dry it flat.",
    }


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.md", "---\ntitle: Care: boots\ntags: [wax]\n---\nRub.", "Care: boots Rub."),
        ("a.md", "---\ntitle: No\ntags: [wax]\n...\nRub.", "No Rub."),
        ("a.md", "---\n---\nCare\n====\nRub.", "Care Rub."),
        ("a.md", "---\nJust prose\n---\nRub.", "---\nJust prose\n---\nRub."),
        ("a.mdx", "import {\n A\n} from 'a'\n\n# T\n<A b={1 > 0} />{/* c */}Use `<A>`.", "T Use `<A>`."),
        (
            "a.mdx",
            "import duty is high.\n\n```\nimport x from 'x'\n```",
            "import duty is high.\n\n```\nimport x from 'x'\n```",
        ),
    ],
)
def test_other_markdown(saved, name, content, text):
    assert read(saved(name, content)) == {name: text}


def test_ligatures_in_a_pdf_become_plain_letters(tmp_path):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    differences = ArrayObject([NumberObject(1), NameObject("/fi"), NameObject("/fl")])
    kind = {
        "Type": NameObject("/Font"),
        "Subtype": NameObject("/Type1"),
        "BaseFont": NameObject("/Helvetica"),
    }
    writer, content = pypdf.PdfWriter(), StreamObject()
    page = writer.add_blank_page(400, 100)
    page.update(named(Resources=named(Font=named(F=named(**kind, Encoding=named(Differences=differences))))))
    content.set_data(b"BT /F 12 Tf 10 50 Td (The water \\001lter \\001ts a \\002at bottle.) Tj ET")
    page.replace_contents(content)
    writer.write(tmp_path / "a.pdf")
    assert read(tmp_path / "a.pdf") == {"a.pdf": "The water filter fits a flat bottle."}


def test_a_parquet_files_categories_count_only_where_they_are_used(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 500_000)
    makers = pd.Categorical(f"{number:050}" for number in range(2_000))
    pd.DataFrame({"text": "A tent", "maker": makers}).to_parquet(tmp_path / "a.parquet")
    assert len(read(tmp_path / "a.parquet")) == 2_000


@pytest.mark.parametrize("out", [".", "guides"])
def test_what_a_run_wrote_among_the_documents_is_not_read(tmp_path, out):
    shutil.copytree(SAMPLES / "own-output", tmp_path / "guides")
    before = read(tmp_path)
    (tmp_path / out / "model").mkdir()
    for name in ("pairs.zip", "report.html", "model/README.md"):
        (tmp_path / out / name).write_text("Written by the run")
    (tmp_path / out / "run.json").write_text(json.dumps({"written": {"model": []}}))
    assert len(before) == 4
    assert read(tmp_path) == before


def test_a_page_keeps_its_sections_and_their_anchors(saved):
    page = (
        "<title>Tents</title><h1>Tents</h1><p>Ours are light.</p>"
        '<section id="pitching"><h2>Pitching<a href="#pitching">¶</a></h2><pre># peg first</pre>'
        '<h3 id="s-2">In <b>wind</b></h3><pre>```</pre></section><h2></h2><h2>Care</h2>Dry it.'
    )
    (text,) = read(saved("a.html", page)).values()
    assert [(one.headings, text[one.body : one.end].strip()) for one in sections(text, "Tents")] == [
        ((), "Ours are light."),
        (("Pitching",), r"\# peg first"),
        (("Pitching", "In wind {#s-2}"), r"\```"),
        (("Care",), "Dry it."),
    ]
