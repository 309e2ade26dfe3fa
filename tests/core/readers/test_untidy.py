"""Files as spreadsheets, scripts and browsers leave them: the right value, or a message with the cause."""

import csv
import io

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pypdf
import pytest
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError

PRODUCTS = {"p1": "A tent", "p2": "A kettle"}
FRAME = pd.DataFrame({"id": list(PRODUCTS), "text": list(PRODUCTS.values())})


def by_id(source, **settings):
    return dict(read_corpus(source, CorpusSettings(**settings)).passages[["id", "text"]].values.tolist())


@pytest.fixture
def read(tmp_path):
    def saved(name, content, **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return by_id(tmp_path / name, **settings)

    return saved


def workbook(*rows, hidden=()):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for sheet, content in ((book.active, rows), (book.create_sheet("Old", 0), hidden)):
        for row in content:
            sheet.append(row)
    book.active, book["Old"].sheet_state = 1, "hidden"
    book.save(data)
    return data.getvalue()


def pdf(*pages):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = named(BaseFont=NameObject("/Helvetica"), Encoding=NameObject("/WinAnsiEncoding"))
    font.update(named(Subtype=NameObject("/Type1")))
    writer, data = pypdf.PdfWriter(), io.BytesIO()
    for lines in pages:
        page, content = writer.add_blank_page(400, 100), StreamObject()
        page.update(named(Resources=named(Font=named(F=font))))
        content.set_data(
            b"BT /F 12 Tf 10 80 Td %s ET" % b"".join(b"(%s) Tj 0 -14 Td " % one for one in lines)
        )
        page.replace_contents(content)
    writer.write(data)
    return data.getvalue()


SAME = {
    "offset.xlsx": workbook([], [None, "p1", "A tent"], [None, "p2", "A kettle"]),
    "joined.csv": '\ufeff"id","text"\np1,A tent\n\ufeff"id","text"\np2,A kettle\n',
    "header.json": '{"range": "A1:B3", "values": [["id", "text"], ["p1", "A tent"], ["p2", "A kettle"]]}',
    "hidden.xlsx": workbook(["id", "text"], *PRODUCTS.items(), hidden=[["id", "text"], ["p1", "Stale"]]),
    "parquet-with-no-ending": FRAME.to_parquet(),
    "a.parquet.gzip": FRAME.to_parquet(compression="gzip"),
    "json.csv": FRAME.to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAME)
def test_each_gives_the_same_documents(read, name):
    assert read(name, SAME[name]) == PRODUCTS


def test_a_footer_does_not_turn_the_first_row_into_a_header(read):
    assert read("a.csv", "```csv\np1,A tent\np2,A kettle\np3,A lamp\n```\n") == PRODUCTS | {"p3": "A lamp"}


def test_the_first_of_some_lists_may_be_their_header():
    assert by_id(csv.reader(FRAME.to_csv(index=False).splitlines())) == PRODUCTS


def test_joining_columns_that_have_no_names_is_warned_of(read, caplog):
    table = "p1,A tent,checked\np2,A kettle,checked\n"
    assert read("a.csv", table, fields=("column 2",)) == read("b.csv", "p1,A tent\np2,A kettle\n") == PRODUCTS
    assert not caplog.text
    read("a.csv", table)
    assert "no header, so its text is made of every column with words: 'column 2', 'column 3'" in caplog.text


def test_a_tsv_with_every_cell_in_quotes_has_no_stray_ones(read):
    assert read("a.tsv", '"id"\t"text"\n"1"\t"Sizes\nS\t36"\n') == {"1": "Sizes\nS\t36"}


def test_a_parquet_file_keeps_ids_that_pandas_saved_as_a_range(read):
    frame = pd.DataFrame({"text": ["one", "two"] * 50}, index=pd.RangeIndex(5, 205, 2, name="id"))
    assert list(read("a.parquet", frame.to_parquet())) == [str(number) for number in frame.index]


def test_what_cannot_be_read_as_it_is_says_why(read):
    twice = io.BytesIO()
    pq.write_table(pa.table([["a"], ["b"]], names=["text", "text"]), twice)
    for name, content, message in [
        ("a.parquet", twice.getvalue(), "2 columns are named 'text'"),
        ("a.csv", workbook(["text"], ["A tent"]), "is a workbook or a zip"),
        ("a.feather", b"ARROW1\0\0", "does not read .feather"),
        ("a.json", '```json\n{"text": "A tent"}\n```', "not valid JSON .*, at '```json'"),
        ("scan.pdf", pdf([]), "a scan needs OCR"),
    ]:
        with pytest.raises(SearchfitError, match=message):
            read(name, content)


def test_errors_and_formulas_with_no_value_in_a_sheet_are_counted_and_are_no_text(read, caplog):
    book = workbook(["id", "title", "text"], [1, "#N/A", "A_x0009_tent"], [2, "Kettle", '=B3&"s"'])
    assert read("a.xlsx", book) == {"1": "A\ttent", "2": "Kettle"}
    assert "1 (a cell with an error such as #N/A), such as a.xlsx sheet 'Sheet' cell B2" in caplog.text
    assert "no value; open and save the workbook), such as a.xlsx sheet 'Sheet' cell C3" in caplog.text


@pytest.mark.parametrize("name", ["a.pdf", "download"])
def test_a_pdf_has_its_broken_words_joined_and_its_scanned_pages_counted(read, caplog, name):
    assert read(name, pdf([b"A water fil\\255", b"ter"], [])) == {name: "A water filter"}
    assert f"such as {name} page 2" in caplog.text


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("a.html", "<svg><title>Cart</title></svg><nav><h1>Shop</h1></nav><h1>Ridge tent</h1>Stays dry"),
        ("a.html", "<title></title><h1>Ridge<br>tent</h1>Stays dry"),
        (
            "a.html",
            "<xml><o:Author>Ann</o:Author></xml><title>Ridge tent</title><![if !x]>Stays<![endif]> dry",
        ),
        ("a.html", "<!--[if IE]>Old<![endif]--><h1>Ridge tent</h1>Stays <![odd one]>dry<!-- end -->"),
        ("a.html", "<h1>Ridge tent</h1>Sta&shy;ys dry<iframe>No frames</iframe>"),
        ("a.xhtml", '<?xml version="1.0"?><h1>Ridge tent</h1><p><![CDATA[Stays dry]]></p>'),
        ("a.aspx", "<!DOCTYPE html>\n<title>Ridge tent</title>\n<p>Stays dry</p>"),
    ],
)
def test_a_page_gives_what_a_reader_sees(tmp_path, name, page):
    (tmp_path / name).write_text(page)
    assert read_corpus(tmp_path / name).passages[["title", "text"]].values.tolist() == [
        ["Ridge tent", "Ridge tent Stays dry"]
    ]


def test_a_shops_article_number_is_the_id_and_another_unique_column_is_pointed_out(read, caplog):
    table = "%s;Name;Description\nA-1;Tent;Sleeps two\nA-2;Lamp;Lasts a night\n"
    for name in ("Article No", "Item No.", "product_number"):
        assert read("a.csv", table % name) == {"A-1": "Tent A-1 Sleeps two", "A-2": "Lamp A-2 Lasts a night"}
    assert list(read("a.csv", table % "SKU" + ";Stool;Has no number yet\n")) == ["A-1", "A-2", "row-2"]
    assert "--id-field" not in caplog.text
    assert list(read("a.csv", table % "Ref")) == ["0", "1"]
    assert "If 'Ref' is the id, give it as --id-field" in caplog.text
